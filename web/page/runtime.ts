import { aDuration, aFunction, checkOptions, checkValue } from '../base/options.js';
import { stopped } from '../calls/call-errors.js';
import { within } from '../platform/countdown.js';
import type { ResourceManager } from '../resource-manager/index.js';
import type { TraceEvent } from '../trace/types.js';
import type { Cluster } from './cluster.js';
import type { HostedApp, Runtime, Snapshot } from './types.js';

const DEFAULT_GRACE_MS = 5000;
/** `onDeactivate` gets what is left of the grace period, and at least this. */
const SHORTEST_DEACTIVATION_MS = 500;
const STOP_POLL_MS = 2;
/** The longest that the end of a trace waits for a worker that is in a long turn. */
const TRACE_FLUSH_MS = 100;

/** The runtimes of one page that are stopping, by name. */
export type Stopping = Map<string, Promise<void>>;

/** Resolves when a snapshot passes the test, or after `ms`. */
async function until(cluster: Cluster, ms: number, test: (snapshot: Snapshot) => boolean): Promise<void> {
  const { timers, pacing } = cluster.endpoint.platform;
  const ending = new AbortController();
  const poll = async () => {
    while (!cluster.endpoint.isClosed && !test(await cluster.inspect()))
      await pacing.sleep(STOP_POLL_MS, ending.signal);
  };
  await within(
    timers,
    ms,
    poll().catch(() => {}),
    () => ending.abort(),
  );
}

export function close(cluster: Cluster): void {
  const { caller, observers, loop, transport } = cluster.endpoint;
  if (cluster.endpoint.isClosed) return;
  cluster.endpoint.isClosed = true;
  caller.isStopping = true;
  observers.disposeOwned();
  cluster.close();
  caller.close();
  transport.close();
  loop.stop();
}

async function shutDown(cluster: Cluster, graceMs: number): Promise<void> {
  const { endpoint } = cluster;
  const { timers } = endpoint.platform;
  const deadline = timers.now() + graceMs;
  endpoint.caller.isStopping = true;
  endpoint.setStage('draining');
  await until(
    cluster,
    graceMs,
    ({ schedulers }) =>
      endpoint.caller.unsettled === 0 && schedulers.every((each) => each.arrived === each.completed),
  );
  endpoint.caller.abandonAll();
  // Behind the cancellations, where those are posted.
  await undefined;
  endpoint.setStage('deactivating');
  await until(cluster, Math.max(deadline - timers.now(), SHORTEST_DEACTIVATION_MS), ({ schedulers }) =>
    schedulers.every(({ processors }) => processors.every(({ activations }) => activations === 0)),
  );
  await catchUp(cluster);
  close(cluster);
}

/** A worker answers only between turns, so by then it has recorded and reported the turns before. */
async function catchUp(cluster: Cluster): Promise<void> {
  const answers = [...cluster.endpoint.workers].map((worker) => worker.unlessEnded(worker.control.inspect()));
  await within(cluster.endpoint.platform.timers, TRACE_FLUSH_MS, Promise.allSettled(answers), () => []);
  cluster.readTrace();
}

/** The object that `start` gives, whose methods do not depend on `this`, and a way to end it unannounced. */
export function createRuntime(cluster: Cluster, resourceManager: ResourceManager, stopping: Stopping) {
  const { endpoint } = cluster;
  const { listeners } = endpoint.tracing;
  const { name, isolated } = endpoint.settings;
  let stop: Promise<void> | undefined;

  const runtime: Runtime<HostedApp> = {
    isolated,
    resourceManager,
    grain: (type, key) => endpoint.reference(type, key, undefined) as never,
    run: (task, args, options) => endpoint.runTask(task, args, options, undefined) as never,
    inspect: () => (endpoint.isClosed ? Promise.reject(stopped()) : cluster.inspect()),

    trace(listener) {
      checkValue("trace's listener", listener, aFunction);
      // Its own function, so that one listener can be added twice.
      const subscription = (events: TraceEvent[]) => listener(events);
      if (listeners.size === 0 && !endpoint.isClosed) cluster.setTracing(true);
      listeners.add(subscription);
      return async () => {
        if (!endpoint.isClosed) await catchUp(cluster);
        if (listeners.delete(subscription) && listeners.size === 0 && !endpoint.isClosed)
          cluster.setTracing(false);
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
    endpoint.caller.abandonAll();
    close(cluster);
  };
  return { runtime, crash };
}
