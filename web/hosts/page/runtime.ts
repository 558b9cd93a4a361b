import { aDuration, aFunction, checkOptions, checkValue } from '../../base/options.js';
import { stopped } from '../../calls/call-errors.js';
import type { TaskOptions } from '../../calls/types.js';
import type { TraceEvent } from '../../trace/types.js';
import type { Cluster } from '../pool/cluster.js';
import type { HostedApp, Runtime } from '../types.js';
import type { Features } from './features.js';
import type { Origins } from './origins.js';
import { catchUp, close, shutDown } from './shutdown.js';
import { Unsaved } from './unsaved.js';

const DEFAULT_GRACE_MS = 5000;

/** The runtimes of one page that are stopping, by name. */
export type Stopping = Map<string, Promise<void>>;

/** The object that `start` gives, whose methods do not depend on `this`, and a way to end it unannounced. */
export function createRuntime(
  cluster: Cluster,
  { stopping, features }: { stopping: Stopping; features: Features },
  storage: Runtime<HostedApp>['storage'],
  origins: Origins | undefined,
) {
  const { endpoint } = cluster;
  const { manager } = endpoint.setup;
  const { listeners } = endpoint.tracing;
  const { name, isolated } = endpoint.settings;
  const unsaved = new Unsaved(endpoint);
  let stop: Promise<void> | undefined;

  function setTracing(isOn: boolean): void {
    if (endpoint.isClosed) return;
    cluster.setTracing?.(isOn);
    endpoint.announceTracing(isOn);
  }

  /** The tasks go through `through.run`, which under a dev server follows a hot reload. */
  function map(through: Runtime<HostedApp>, ...[task, inputs, options]: Parameters<typeof runtime.map>) {
    const run = (args: unknown, taskOptions: TaskOptions) => through.run(task, args as never, taskOptions);
    let results: AsyncGenerator | undefined;
    // Not a generator with `yield*`, which would double the cost of each result.
    const step = (name: 'next' | 'return') => (): Promise<IteratorResult<unknown>> =>
      results?.[name](undefined) ??
      features.map().then((loaded) => {
        results ??= loaded.map(endpoint, task, run, inputs, options);
        return results[name](undefined);
      });
    const iterator = { next: step('next'), return: step('return'), [Symbol.asyncIterator]: () => iterator };
    return iterator;
  }

  const runtime: Runtime<HostedApp> = {
    isolated,
    resourceManager: manager,
    grain: (type, key) => endpoint.reference(type, key, undefined) as never,
    run: (task, args, options) => endpoint.runTask(task, args, options, undefined) as never,
    map: (task, inputs, options) => map(runtime, task, inputs, options) as never,
    storage,
    unsaved: unsaved.count.live,

    async inspect() {
      if (endpoint.isClosed) throw stopped();
      const [snapshot, originGrains = []] = await Promise.all([cluster.inspect(), origins?.labels()]);
      return { hardwareThreads: manager.hardwareThreads, ...snapshot, originGrains };
    },

    trace(listener) {
      checkValue("trace's listener", listener, aFunction);
      // Its own function, so that one listener can be added twice.
      const subscription = (events: TraceEvent[]) => listener(events);
      listeners.add(subscription);
      if (listeners.size === 1) setTracing(true);
      return async () => {
        if (!endpoint.isClosed) await catchUp(cluster);
        if (listeners.delete(subscription) && listeners.size === 0) setTracing(false);
      };
    },

    async stop(options = {}) {
      checkOptions('options', options, { graceMs: aDuration });
      if (!stop) {
        stop = shutDown(cluster, options.graceMs ?? DEFAULT_GRACE_MS);
        const all = Promise.all([stopping.get(name), stop]).then(() => {
          if (stopping.get(name) === all) stopping.delete(name);
        });
        stopping.set(name, all);
      }
      await stop;
    },
  };
  const crash = () => {
    stop ??= Promise.resolve();
    endpoint.caller.isStopping = true;
    endpoint.caller.abandonAll();
    close(cluster);
  };
  return { runtime, endpoint, unsaved, crash, map };
}
