import { GrainmillError, type Runtime, start } from 'grainmill';
import { byId, log, showFailure } from '../ui/dom.js';
import { showSources } from '../ui/source.js';
import type app from './grains.js';
// biome-ignore lint/correctness/useImportExtensions: this is the file's text, not its module
import source from './grains.ts?raw';

const COUNTERS = ['Counter', 'SavedCounter'] as const;
const TURN_LIMIT_MS = 1500;

type Action = (runtime: Runtime<typeof app>, key: string) => Promise<unknown>;

/** The returned function starts the view's own runtime if need be, and reads the counters. */
export function mountFaults(): () => void {
  const output = byId('fault-log');
  const keyInput = byId<HTMLInputElement>('key');
  keyInput.value =
    new URLSearchParams(location.search).get('key')?.slice(0, keyInput.maxLength) ?? 'visitors';
  showSources(byId('faults-source'), [['grains.ts', source]]);
  let starting: Promise<Runtime<typeof app>> | undefined;
  const homes = new Map<string, number>();

  const startRuntime = () =>
    start<typeof app>({
      worker: () => new Worker(new URL('./grains.ts', import.meta.url), { type: 'module' }),
      name: 'grainmill-demo-faults',
      // One worker, so that the saboteur takes both counters with it.
      schedulers: { default: { maxConcurrency: 1, turnLimitMs: TURN_LIMIT_MS } },
      onDiagnostic({ kind, message }) {
        if (kind !== 'not-isolated') log(output, 'batch', kind, message);
      },
    });

  const read: Action = async (runtime, key) => {
    for (const type of COUNTERS) {
      const { count, workerId } = await runtime.grain(type, key).read();
      const grain = `${type}/${key}`;
      byId(`${type}-name`).textContent = grain;
      byId(`${type}-count`).textContent = String(count);
      byId(`${type}-worker`).textContent = `on worker ${workerId}`;
      if (homes.get(grain) === workerId) continue;
      homes.set(grain, workerId);
      log(output, 'good', 'active', `${grain} is on worker ${workerId}, with a count of ${count}`);
    }
  };

  function report(error: unknown): void {
    if (error instanceof GrainmillError) log(output, 'bad', error.code, error.message);
    else showFailure(error);
  }

  async function perform(action?: Action): Promise<void> {
    starting ??= startRuntime();
    const runtime = await starting;
    await action?.(runtime, keyInput.value).catch(report);
    await read(runtime, keyInput.value);
  }

  const actions: Record<string, Action> = {
    'add-one': (runtime, key) => Promise.all(COUNTERS.map((type) => runtime.grain(type, key).add())),
    'close-worker': (runtime, key) => runtime.grain('Saboteur', key).close(),
    'hang-worker': (runtime, key) => {
      log(output, 'batch', 'hang', `An endless loop begins. The limit for a turn is ${TURN_LIMIT_MS} ms.`);
      return runtime.grain('Saboteur', key).hang();
    },
  };
  for (const [id, action] of Object.entries(actions)) {
    byId(id).addEventListener('click', () => perform(action).catch(report));
  }
  byId('reload').addEventListener('click', () => location.reload());
  const refresh = () => void perform().catch(report);
  keyInput.addEventListener('input', () =>
    history.replaceState(null, '', `?${new URLSearchParams({ key: keyInput.value })}${location.hash}`),
  );
  keyInput.addEventListener('change', refresh);
  return refresh;
}
