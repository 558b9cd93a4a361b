import type { Silo } from '../activation/silo.js';
import type { App } from '../activation/types.js';
import { GrainmillError } from '../base/error.js';
import { grainId } from '../calls/reference.js';
import type { GrainRef } from '../calls/types.js';
import type { Features } from '../hosts/page/features.js';
import { launch } from '../hosts/page/launch.js';
import * as mapping from '../hosts/page/map.js';
import * as origins from '../hosts/page/origins.js';
import type { Stopping } from '../hosts/page/runtime.js';
import * as saving from '../hosts/page/saving.js';
import * as sharedCluster from '../hosts/pool/shared-cluster.js';
import * as singleWorkerCluster from '../hosts/pool/single-worker-cluster.js';
import { allModules } from '../hosts/worker/all-modules.js';
import { hostedOf } from '../hosts/worker/host.js';
import { neededBy } from '../hosts/worker/modules.js';
import { serve } from '../hosts/worker/serve.js';
import { NEXT_ROOT_ID, ResourceManager } from '../resource-manager/manager.js';
import type { StorageProvider } from '../storage/provider.js';
import { noteErased, type StorageHost } from '../storage/records.js';
import { Store } from '../storage/store.js';
import * as lines from '../transactions/lines.js';
import { PageThread } from './page-thread.js';
import { SimulatedStorage } from './realm.js';
import { Site } from './site.js';
import { Machine } from './thread.js';
import type { InProcessOptions, InProcessRuntime } from './types.js';
import type { WorkerThread } from './worker-thread.js';

/** What only the project's own tests can choose. */
export interface Conditions {
  /** Default true. False is a page without cross-origin isolation. */
  isolated?: boolean;
  /** Default: that of the runtime's name. */
  site?: Site;
  /** The runtimes of its page that are stopping, which it waits for. Default: all of the site. */
  stopping?: Stopping;
  /** Stands between each worker and the storage, to make that fail or wait. */
  wrapStorage?(
    storage: StorageProvider,
    worker: { post(task: () => void): void; onErased(): void },
  ): StorageProvider;
}

/** A grain that never rests would keep `loseWorkerOf` waiting for a quiet moment. */
const MOST_TASKS_BEFORE_LOSS = 10_000;

/** Stored state outlives its runtimes, as it outlives tabs. */
const sites = new Map<string, Site>();

// Loading takes real time, in which the seed would not decide what runs.
const features: Features = {
  sharedCluster: async () => sharedCluster,
  singleWorkerCluster: async () => singleWorkerCluster,
  filters: async () => allModules.filters,
  map: async () => mapping,
  saving: async () => saving,
  transactions: async () => lines,
  origins: async () => origins,
};

class SimulatedManager extends ResourceManager {
  #roots = 0;

  /** @internal */
  protected override [NEXT_ROOT_ID](): number {
    return ++this.#roots;
  }
}

export function siteOf(name: string | undefined): Site {
  const site = (name !== undefined && sites.get(name)) || new Site();
  if (name !== undefined) sites.set(name, site);
  return site;
}

/** Runs a runtime in this thread, from options that have been checked. */
export async function simulate(
  app: App,
  seed: number,
  options: InProcessOptions,
  conditions: Conditions = {},
) {
  const { isolated = true, wrapStorage = (storage) => storage } = conditions;
  const hosted = hostedOf(app);
  const site = conditions.site ?? siteOf(options.name);
  // First, since compiling takes real time, in which the seed would not decide what runs.
  if (isolated) await sharedCluster.compileCore();

  const machine = new Machine(seed, options.workers ?? options.resourceManager?.hardwareThreads ?? 2, site);
  const { scheduler } = machine;
  const booted = new Map<WorkerThread, Silo>();
  let boots = 0;
  const page = new PageThread(machine, isolated, (thread) => {
    const latency = () => new Promise<void>((resolve) => thread.post(resolve));
    const storage = {
      Store,
      defaultStorage(host: StorageHost) {
        site.wasOpened = true;
        return wrapStorage(new SimulatedStorage(site.records, latency), {
          post: (task) => thread.post(task),
          onErased: () => noteErased(host),
        });
      },
    };
    const early = Object.fromEntries(neededBy(hosted).map((name) => [name, allModules[name]]));
    const loadTables = async () => allModules.tables;
    serve(
      thread,
      hosted,
      {
        ...early,
        load: async (name) => allModules[name],
        loadStorage: async () => [storage, allModules.state],
        loadTables,
        loadPlain: async () => allModules.plain,
      },
      (silo) => {
        boots++;
        booted.set(thread, silo);
        thread.onEnd(() => booted.delete(thread));
      },
    );
  });
  const manager = new SimulatedManager({ hardwareThreads: machine.hardwareThreads });
  const { runtime, crash } = await launch(
    page,
    { manager, stopping: conditions.stopping ?? site.stopping, features },
    options,
  );

  async function loseWorkerOf(ref: GrainRef<unknown>): Promise<void> {
    const { type, key } = grainId(ref);
    // So that the calls made before it have started, whatever the seed.
    await scheduler.until((tasks) => tasks >= MOST_TASKS_BEFORE_LOSS);
    const hosts = (silo: Silo) =>
      silo.dispatcher.groups().some((each) => each.type.name === type && each.key === key);
    const threads = [...booted].flatMap(([thread, silo]) => (hosts(silo) ? [thread] : []));
    if (threads.length === 0) {
      throw new GrainmillError(
        'INVALID_OPERATION',
        `${type}/${key} is not active, so it has no worker to lose. Call it first.`,
      );
    }
    const replaced = boots + threads.length;
    for (const thread of threads) thread.close();
    await scheduler.until((tasks) => boots >= replaced && tasks >= MOST_TASKS_BEFORE_LOSS);
  }

  const inProcess: InProcessRuntime<App> = { ...runtime, seed, loseWorkerOf, crash: async () => crash() };
  return {
    runtime: inProcess,
    scheduler,
    workerIds: () => [...booted.values()].map(({ workerId }) => workerId),
    countBoots: () => boots,
    /** As the browser does before it freezes or caches a page. */
    warn: () => page.suspend?.(),
    /** Stops every thread where it is. With `isWarned`, the page first hears of it. Returns what thaws them. */
    async freeze(isWarned = false) {
      if (isWarned) page.suspend?.();
      if (isWarned) await scheduler.until((tasks) => tasks > scheduler.random.below(200));
      scheduler.isFrozen = true;
      return () => {
        machine.follow(0);
        scheduler.isFrozen = false;
        scheduler.wake();
      };
    },
    /** As `self.close()` in that worker: at once, and so also in the middle of a turn. */
    closeWorker(workerId: number): void {
      for (const [thread, silo] of booted) if (silo.workerId === workerId) thread.close();
    },
  };
}
