// How cases get their runtimes and their rivals' workers.

import { ResourceManager, type Runtime, type StartOptions, start } from 'grainmill';
import { pool } from 'workerpool';
import { type Call, type PeerName, peerNames, peers } from './peers.js';
import { check } from './timing.js';
import type { Case, Contender, Setting } from './types.js';
import type featuresApp from './workers/features.js';
import type app from './workers/grains.js';
import type { Role } from './workers/peer.js';
import poolUrl from './workers/pool.js?worker&url';

export type BenchRuntime = Runtime<typeof app>;
type Options = Omit<StartOptions, 'worker'>;
type Sample = Contender['sample'];

export const threads = navigator.hardwareConcurrency || 1;

export const needsTwoWorkers = () =>
  crossOriginIsolated && threads > 1 ? undefined : 'it needs an isolated page and two hardware threads';

export const startRuntime = (options?: Options) =>
  start<typeof app>({
    worker: () => new Worker(new URL('./workers/grains.ts', import.meta.url), { type: 'module' }),
    onDiagnostic: ({ kind, message }) => kind === 'not-isolated' || console.warn(message),
    ...options,
  });

export type FeaturesRuntime = Runtime<typeof featuresApp>;

export const newFeaturesWorker = () =>
  new Worker(new URL('./workers/features.ts', import.meta.url), { type: 'module' });

export const startFeatures = (options?: Partial<StartOptions>) =>
  start<typeof featuresApp>({
    worker: newFeaturesWorker,
    name: 'bench',
    onDiagnostic() {},
    ...alone(),
    ...options,
  });

/** On the worker whose grains save themselves, or span tabs. */
export const withFeatures =
  (prepare: (runtime: FeaturesRuntime, setting: Setting) => Sample | Promise<Sample>, options?: Options) =>
  async (setting: Setting): Promise<Contender> => {
    const runtime = await startFeatures(options);
    return { sample: await prepare(runtime, setting), close: () => runtime.stop() };
  };

/** For a case with two runtimes, which would otherwise divide the cores between them. */
export const alone = (): Options => ({ resourceManager: new ResourceManager() });

export async function withRuntime(
  prepare: (runtime: BenchRuntime) => Sample | Promise<Sample>,
  options?: Options,
): Promise<Contender> {
  const runtime = await startRuntime(options);
  try {
    return { sample: await prepare(runtime), close: () => runtime.stop() };
  } catch (error) {
    await runtime.stop({ graceMs: 0 });
    throw error;
  }
}

/** Activates grains until two are on different workers, and returns their keys. */
export async function keysApart(runtime: BenchRuntime, type: 'Plain' | 'Link'): Promise<[string, string]> {
  const first = await runtime.grain(type, '0').where();
  for (let key = 1; ; key++) {
    check(key < 100, 'a hundred grains are all on one worker');
    if ((await runtime.grain(type, `${key}`).where()) !== first) return ['0', `${key}`];
  }
}

export const newPeerWorker = () =>
  new Worker(new URL('./workers/peer.ts', import.meta.url), { type: 'module' });

export function startPeer(role: Role): Worker {
  const worker = newPeerWorker();
  worker.postMessage(role, role.port ? [role.port] : role.next ? [role.next] : []);
  return worker;
}

export const withWorkers = (workers: Worker[], sample: Sample): Contender => ({
  sample,
  close() {
    for (const worker of workers) worker.terminate();
  },
});

export const eachPeer = (
  open: (peer: PeerName, setting: Setting) => Contender,
  names = peerNames,
): Case['contenders'] =>
  Object.fromEntries(names.map((peer) => [peer, async (setting: Setting) => open(peer, setting)]));

/** grainmill and its rivals, each with one worker that returns what it is given. */
export function echoContenders(
  measure: (echo: Call, boxMs: number, setting: Setting) => ReturnType<Sample>,
  names = peerNames,
): Case['contenders'] {
  return {
    grainmill: (setting) =>
      withRuntime((runtime) => {
        const grain = runtime.grain('Plain', 'echo');
        return (boxMs) => measure((value) => grain.echo(value), boxMs, setting);
      }),
    ...eachPeer((peer, setting) => {
      const worker = startPeer({ peer, handler: 'echo' });
      const echo = peers[peer].connect(worker);
      return withWorkers([worker], (boxMs) => measure(echo, boxMs, setting));
    }, names),
  };
}

export type RunTask = (task: 'churn' | 'queens', args: [number, number]) => PromiseLike<number>;

/** grainmill's tasks and workerpool's, each on all hardware threads. */
export function taskContenders(prepare: (run: RunTask, setting: Setting) => Sample): Case['contenders'] {
  return {
    grainmill: (setting) =>
      withRuntime((runtime) => prepare((task, args) => runtime.run(task, args), setting)),
    async workerpool(setting) {
      const workers = pool(poolUrl, {
        minWorkers: 'max',
        maxWorkers: threads,
        workerOpts: { type: 'module' },
      });
      const run = (task: string, args: unknown[]) =>
        workers.exec(task, args) as unknown as PromiseLike<number>;
      return { sample: prepare(run, setting), close: () => workers.terminate(true) };
    },
  };
}
