import { GrainmillError, type Runtime, start } from 'grainmill';
import { byId, log } from '../ui/dom.js';
import { startOnDemand } from '../ui/failure.js';
import { plural } from '../ui/format.js';
import { showSources } from '../ui/source.js';
import type app from './grains.js';
// biome-ignore lint/correctness/useImportExtensions: this is the file's text, not its module
import source from './grains.ts?raw';

const COUNTERS = ['Counter', 'SavedCounter'] as const;
const TURN_LIMIT_MS = 1500;

type FaultsRuntime = Runtime<typeof app>;
type CounterType = (typeof COUNTERS)[number];
type Action = (runtime: FaultsRuntime, key: string) => Promise<unknown>;

const labelOf = (error: unknown) => (error instanceof GrainmillError ? error.code : 'error');

/** The address carries the key over a reload. */
function keepInAddress(input: HTMLInputElement): void {
  const read = () => new URLSearchParams(location.search).get('key') ?? input.defaultValue;
  const write = () => {
    if (read() === input.value) return;
    history.replaceState(null, '', `?${new URLSearchParams({ key: input.value })}${location.hash}`);
  };
  input.value = read().slice(0, input.maxLength);
  input.addEventListener('input', write);
  // Each entry of the history has an address of its own, with the key that it was left with.
  addEventListener('popstate', write);
}

/** The returned function starts the view's own runtime if need be, and reads the counters. */
export function mountFaults(): () => void {
  const output = byId('fault-log');
  const keyInput = byId<HTMLInputElement>('key');
  const lastWorkers = new Map<string, number>();
  /** By grain. The count lacks these for good, so their notice stays. */
  const failedAdds = new Map<string, string[]>();
  /** How many of the saboteur's calls are out. Until they have failed, there is no worker to read from. */
  let sabotages = 0;
  keepInAddress(keyInput);
  showSources(byId('faults-source'), [['grains.ts', source]]);

  const getRuntime = startOnDemand(() =>
    start<typeof app>({
      worker: () => new Worker(new URL('./grains.ts', import.meta.url), { type: 'module' }),
      name: 'grainmill-demo-faults',
      // One worker, so that the saboteur takes both counters with it.
      schedulers: { default: { maxConcurrency: 1, turnLimitMs: TURN_LIMIT_MS } },
      onDiagnostic({ kind, message }) {
        if (kind !== 'not-isolated') log(output, 'batch', kind, message);
      },
    }),
  );

  function report(error: unknown): undefined {
    log(output, 'bad', labelOf(error), error instanceof Error ? error.message : String(error));
  }

  function showCard(type: CounterType, count: number | undefined, whereabouts: string): void {
    const grain = `${type}/${keyInput.value}`;
    const failures = failedAdds.get(grain) ?? [];
    byId(`${type}-name`).textContent = grain;
    byId(`${type}-count`).textContent = String(count ?? '–');
    byId(`${type}-worker`).textContent = whereabouts;
    byId(`${type}-problem`).textContent = failures.length
      ? `${failures.length} ${plural(failures.length, 'Add')} failed: ${[...new Set(failures)].join(', ')}`
      : '';
  }

  async function read(runtime: FaultsRuntime, type: CounterType, key: string): Promise<void> {
    const reply = await runtime.grain(type, key).read().catch(report);
    if (key !== keyInput.value || sabotages > 0) return;
    const grain = `${type}/${key}`;
    showCard(type, reply?.count, reply ? `on worker ${reply.workerId}` : 'could not be read');
    const before = lastWorkers.get(grain);
    if (!reply || reply.workerId === before) return;
    lastWorkers.set(grain, reply.workerId);
    const where = `on worker ${reply.workerId}${before ? `, which replaces worker ${before}` : ''}`;
    log(output, 'good', 'active', `${grain} is ${where}, with a count of ${reply.count}`);
  }

  async function add(runtime: FaultsRuntime, type: CounterType, key: string): Promise<void> {
    try {
      await runtime.grain(type, key).add();
    } catch (error) {
      const grain = `${type}/${key}`;
      failedAdds.set(grain, [...(failedAdds.get(grain) ?? []), labelOf(error)]);
      report(error);
    }
  }

  function whileDown(sabotage: Promise<void>): Promise<void> {
    sabotages++;
    for (const type of COUNTERS) showCard(type, undefined, 'its worker is down');
    return sabotage.finally(() => sabotages--);
  }

  async function perform(action?: Action): Promise<void> {
    const runtime = await getRuntime();
    if (!runtime) return;
    await action?.(runtime, keyInput.value).catch(report);
    await Promise.all(COUNTERS.map((type) => read(runtime, type, keyInput.value)));
  }

  const actions: Record<string, Action> = {
    'add-one': (runtime, key) => Promise.all(COUNTERS.map((type) => add(runtime, type, key))),
    'close-worker': (runtime, key) => whileDown(runtime.grain('Saboteur', key).close()),
    'hang-worker': (runtime, key) => {
      log(output, 'batch', 'hang', `An endless loop is sent. The limit for a turn is ${TURN_LIMIT_MS} ms.`);
      return whileDown(runtime.grain('Saboteur', key).hang());
    },
  };
  for (const [id, action] of Object.entries(actions))
    byId(id).addEventListener('click', () => perform(action));
  byId('reload').addEventListener('click', () => location.reload());
  const refresh = () => void perform();
  keyInput.addEventListener('change', refresh);
  return refresh;
}
