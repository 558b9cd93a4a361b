import { anInteger, checkValue } from '../../base/options.js';
import { Timer } from '../../platform/timer-queue.js';
import { PAGE_ID } from '../../protocol/header.js';
import { SHARED } from '../../protocol/manifest.js';
import type { SchedulerSettings } from '../../protocol/settings.js';
import { createRegion, PageView } from '../../region/index.js';
import { compileCore } from '../../region/load.js';
import { RegionTransport } from '../../region/region-transport.js';
import type { SchedulerPolicy } from '../../resource-manager/index.js';
import { TraceReader } from '../../trace/reader.js';
import type { Region } from '../control.js';
import { policyOf } from '../settings.js';
import type { Cluster, ClusterSnapshot } from './cluster.js';
import { GrainScheduler } from './grain-scheduler.js';
import { PageEndpoint, type RuntimeSetup } from './page-endpoint.js';
import type { PoolWorker } from './pool-worker.js';
import { type Suspect, Watchdog, type Watched } from './watchdog.js';
import { WorkerPool } from './worker-pool.js';

const TRACE_MS = 10;
/** With the batch that may be under way then, this stays within the page's 4 ms. */
const READING_MS = 2;
const RECLAIM_MS = 4;
const MOST_RECORDS_AT_ONCE = 1000;

export { compileCore };

export async function prepareRegion(memoryBytes: number): Promise<Region> {
  const compiling = compileCore();
  const memory = createRegion(memoryBytes);
  return { module: await compiling, memory };
}

/** A scheduler's policy, within what the region has room for and what its grains need. */
function effectivePolicy(
  { options, manifest, manager }: RuntimeSetup,
  name: string,
  most: number,
): SchedulerPolicy {
  const policy = policyOf(name, options.schedulers?.[name], manager.hardwareThreads);
  checkValue(
    `With these memoryBytes, schedulers.${name}.minConcurrency`,
    policy.minConcurrency,
    anInteger(0, most),
  );
  const needsProcessor = manifest.grains.some(
    (type) => type.schedulerName === name && type.placement !== SHARED,
  );
  return {
    ...policy,
    minConcurrency: Math.max(policy.minConcurrency, needsProcessor ? 1 : 0),
    maxConcurrency: Math.min(policy.maxConcurrency, most),
  };
}

/** The workers of an isolated page, over one region. */
export class SharedCluster implements Cluster, Watched {
  readonly endpoint: PageEndpoint;
  readonly #view: PageView;
  readonly #pool: WorkerPool;
  readonly #schedulers: GrainScheduler[];
  readonly #watchdog: Watchdog;
  #trace: TraceReader | undefined;
  readonly #traceTimer: Timer;
  readonly #reclaimTimer: Timer;

  constructor(setup: RuntimeSetup, region: Region) {
    const { platform, settings } = setup;
    const view = new PageView(region.module, region.memory, PAGE_ID, platform.engine);
    const most = Math.floor((view.capacity - 1) / settings.schedulers.length);
    const policies = settings.schedulers.map(({ name }) => effectivePolicy(setup, name, most));
    this.endpoint = new PageEndpoint(setup, new RegionTransport(platform, view));
    this.#view = view;
    this.#pool = new WorkerPool(this.endpoint, view, region, () => this.#watch());
    this.#watchdog = new Watchdog(this);
    this.#traceTimer = new Timer(platform.pacing, () => this.#readSomeTrace());
    this.#reclaimTimer = new Timer(platform.pacing, () => this.#reclaim());
    view.clock = platform.pacing;
    const freeIndexes = Array.from({ length: view.capacity }, (_, index) => view.capacity - 1 - index);
    const { tracing } = this.endpoint;
    const resources = { pacing: platform.pacing, view, pool: this.#pool, tracing, freeIndexes };
    this.#schedulers = settings.schedulers.map(
      (each, index) => new GrainScheduler(index, each, policies[index] as SchedulerPolicy, resources),
    );
    view.openThread(PAGE_ID);
    this.endpoint.attend = () => {
      if (!view.takeInterrupt()) return false;
      for (const scheduler of this.#schedulers) scheduler.review(true);
      this.#watch();
      this.#reclaim();
      return true;
    };
  }

  async launch(first: PoolWorker): Promise<void> {
    const schedulers = this.#schedulers;
    const { manager } = this.endpoint.setup;
    // While the workers boot, so that they find their processors when they have.
    const booting = this.#pool.launch(first, schedulers.length);
    for (const scheduler of schedulers) scheduler.proxy = manager.registerScheduler(scheduler);
    for (const scheduler of schedulers) scheduler.proxy?.requestInitialVirtualProcessors();
    for (const scheduler of schedulers) scheduler.assignFirstWorker();
    this.endpoint.wake();
    await booting;
  }

  #reclaim(): void {
    if (!this.#view.reclaim()) this.#reclaimTimer.set(RECLAIM_MS);
  }

  #watch(): void {
    this.#watchdog.watch();
    if (this.#isTracing && !this.#traceTimer.isSet) this.#traceTimer.set(TRACE_MS);
  }

  busyWorkers(): [PoolWorker, SchedulerSettings][] {
    return this.#schedulers.flatMap((scheduler) => scheduler.busyWorkers());
  }

  beatOf(worker: PoolWorker): number {
    return this.#view.beatOf(worker.id);
  }

  ping(worker: PoolWorker, beat: number): void {
    this.#view.markStuck(worker.id, beat);
    this.#view.interrupt(worker.id);
    // WebKitGTK now and then ends a worker's wait only when its next message comes, though it was notified.
    worker.ask('nothing').catch(() => {});
  }

  suspects(worker: PoolWorker): Suspect[] {
    return (this.#view.suspects(worker.id) ?? []).map(({ type, key, method = -1 }) => {
      const { name, methods = [] } = this.endpoint.types[type] ?? {};
      return { grain: `${name}/${key}`, method: methods[method]?.name ?? '(hook or field)' };
    });
  }

  lose(worker: PoolWorker, why: string): void {
    void this.#pool.lose(worker, why);
  }

  async inspect(): Promise<ClusterSnapshot> {
    return {
      memory: { usedBytes: this.#view.usedBytes(), totalBytes: this.#view.bytes.length },
      schedulers: this.#schedulers.map((scheduler) => scheduler.inspect()),
    };
  }

  get #isTracing(): boolean {
    return this.endpoint.tracing.isOn && !this.endpoint.isClosed;
  }

  setTracing(isOn: boolean): void {
    this.#view.setTracing(isOn);
    if (!isOn) return;
    // Throws away what was written after the last listener left.
    this.#read(Infinity);
    this.#watch();
  }

  #read(most: number) {
    if (!this.#isTracing) return { records: [], dropped: 0, hasMore: false };
    const workerIds = this.#pool.all.map(({ id }) => id);
    this.#trace ??= new TraceReader(this.#view);
    return this.#trace.read(workerIds, most);
  }

  #readSomeTrace(): void {
    const { pacing } = this.endpoint.platform;
    const isBusy = this.busyWorkers().length > 0;
    const until = pacing.now() + READING_MS;
    let isFlood = false;
    do {
      const { records, dropped, hasMore } = this.#read(MOST_RECORDS_AT_ONCE);
      this.endpoint.tracing.recorded(records, dropped);
      if (!hasMore) break;
      isFlood = true;
    } while (pacing.now() < until);
    if (this.#isTracing && (isFlood || isBusy)) this.#traceTimer.set(isFlood ? 0 : TRACE_MS);
  }

  readTrace(): void {
    // Bounded, since workers may write as fast as this reads.
    const { records, dropped } = this.#read(this.#pool.all.length * (this.#view.bytes.length >> 12));
    this.endpoint.tracing.recorded(records, dropped);
  }

  close(): void {
    this.#pool.close();
    for (const scheduler of this.#schedulers) scheduler.close();
    this.#traceTimer.clear();
    this.#reclaimTimer.clear();
    this.#view.endThread(PAGE_ID);
    (this.endpoint.transport as RegionTransport).outboxes.clear();
  }
}
