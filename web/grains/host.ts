import { expose } from 'comlink';
import type { ErrorClasses } from '../codec/index.js';
import { createRegion } from '../core/index.js';
import { GrainmillError } from '../error.js';
import { type Control, listen, type Port, post } from '../messaging/protocol.js';
import { describeApp, type Hosted } from './hosted.js';
import type { App, Hosting } from './types.js';
import { WorkerEndpoint } from './worker-endpoint.js';

/** Errors that nothing caught are reported, and do not cost the worker. */
function reportUncaught(worker: WorkerEndpoint): void {
  const report = (event: Event, what: string, error: unknown) => {
    event.preventDefault();
    // A condemned worker's next core operation traps, which is how its loop finds out.
    if (worker.core.isCondemned()) worker.pump.stop();
    const latest = worker.dispatcher.latest;
    const after = latest ? ` (its latest turn was ${latest.label}.${latest.during.name})` : '';
    worker.reportError(`${what} in worker ${worker.workerId}${after}`, latest ? [latest.label] : [], error);
  };
  addEventListener('error', (event) => report(event, 'Uncaught error', event.error ?? event.message));
  addEventListener('unhandledrejection', (event) => report(event, 'Unhandled rejection', event.reason));
}

/** The page learns of this worker's end from a lock, since browsers fire no event for it. */
function announceEnd(worker: WorkerEndpoint, lock: string): void {
  void navigator.locks?.request(lock, () => {
    post(worker.page, 'locked', null);
    return new Promise(() => {});
  });
  // After `close` the current task goes on, and would start calls that it can never finish.
  const { close } = globalThis;
  globalThis.close = () => {
    worker.bridge?.flush();
    worker.core.condemnSelf();
    post(worker.page, 'closing', null);
    close();
  };
}

function serve(page: Port, hosted: Hosted, errors: ErrorClasses): void {
  let worker: WorkerEndpoint;
  const control: Control = {
    boot(boot) {
      const memory = boot.memory ?? createRegion(boot.settings.memoryBytes);
      worker = new WorkerEndpoint(page, boot, memory, hosted, errors);
      reportUncaught(worker);
      announceEnd(worker, boot.lock);
      listen(page, { batch: (batch) => worker.bridge?.accept(batch), ping: () => post(page, 'pong', null) });
      worker.pump.resume();
    },
    connect(workerId, port) {
      worker.parcels.connect(workerId, port);
      port.start();
    },
    forget: (lostWorkerId) => worker.forget(lostWorkerId),
    setCycles(cycles) {
      worker.caller.cycles = cycles;
    },
    stop: (stage) => worker.stop(stage),
    inspect: () => worker.bridge?.inspect(),
    setTracing: (tracing) => worker.bridge?.setTracing(tracing),
  };
  expose(control);
  post(page, 'hosted', hosted.manifest);
}

let isHosting = false;

/**
 * Call it once, in the worker's entry, and export the result: the page takes its types from it.
 * Outside a worker it only checks and returns the app.
 */
// biome-ignore lint/complexity/noBannedTypes: an app may have no grains, or no tasks
export function host<G extends App['grains'] = {}, T extends App['tasks'] = {}>(
  app: Hosting<G, T>,
): { grains: G; tasks: T } {
  const page = 'DedicatedWorkerGlobalScope' in globalThis ? (globalThis as unknown as Port) : undefined;
  try {
    if (isHosting)
      throw new GrainmillError('INVALID_OPERATION', 'host() was called twice. Give one call everything.');
    const hosted = describeApp(app);
    isHosting = page !== undefined;
    if (page) serve(page, hosted, app.errors ?? {});
  } catch (error) {
    if (page) post(page, 'invalid', (error as Error).message);
    throw error;
  }
  return { grains: app.grains ?? ({} as G), tasks: app.tasks ?? ({} as T) };
}
