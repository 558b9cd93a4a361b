import { PageView, SHARED } from '../core/index.js';
import { Alarm } from '../messaging/alarms.js';
import { catalogOf } from '../messaging/catalog.js';
import { PAGE_ID, type SchedulerSettings } from '../messaging/protocol.js';
import { SharedTransport } from '../messaging/shared-transport.js';
import { anInteger, checkValue } from '../options.js';
import type { SchedulerPolicy } from '../resource-manager/index.js';
import { TraceReader } from '../trace/reader.js';
import type { Blueprint, Cluster } from './cluster.js';
import { GrainScheduler } from './grain-scheduler.js';
import { nameSuspects, PageEndpoint, type Suspect } from './page-endpoint.js';
import type { PoolWorker } from './pool-worker.js';
import { policyOf } from './settings.js';
import type { Snapshot } from './types.js';
import { Watchdog, type Watched } from './watchdog.js';
import { WorkerPool } from './worker-pool.js';

const TRACE_MS = 10;
const MOST_RECORDS_AT_ONCE = 1000;

/** A scheduler's policy, within what the region has room for and what its grains need. */
function effectivePolicy(
  { options, manifest, manager }: Blueprint,
  name: string,
  most: number,
): SchedulerPolicy {
  const policy = policyOf(name, options.schedulers?.[name], manager.hardwareThreads);
  checkValue(
    `With these memoryBytes, schedulers.${name}.minConcurrency`,
    policy.minConcurrency,
    anInteger(0, most),
  );
  const needsHome = manifest.grains.some((type) => type.schedulerName === name && type.trait !== SHARED);
  return {
    ...policy,
    minConcurrency: Math.max(policy.minConcurrency, needsHome ? 1 : 0),
    maxConcurrency: Math.min(policy.maxConcurrency, most),
  };
}

/** The workers of an isolated page, over one region. */
export class SharedCluster implements Cluster, Watched {
  readonly endpoint: PageEndpoint;
  readonly #blueprint: Blueprint;
  readonly #view: PageView;
  readonly #pool: WorkerPool;
  readonly #schedulers: GrainScheduler[];
  readonly #watchdog: Watchdog;
  #trace: TraceReader | undefined;
  readonly #traceAlarm = new Alarm(() => this.#readSomeTrace());

  constructor(blueprint: Blueprint, memory: WebAssembly.Memory) {
    const { options, settings, manifest, module } = blueprint;
    const view = new PageView(module, memory, PAGE_ID);
    const cores = navigator.hardwareConcurrency || 1;
    const transport = new SharedTransport(view, cores);
    const types = catalogOf(manifest, settings);
    const endpointOptions = { workerId: PAGE_ID, settings, types, errors: options.errors ?? {}, transport };
    const most = Math.floor((view.capacity - 1) / settings.schedulers.length);
    const policies = settings.schedulers.map(({ name }) => effectivePolicy(blueprint, name, most));
    this.endpoint = new PageEndpoint(endpointOptions, options.onDiagnostic);
    this.#blueprint = blueprint;
    this.#view = view;
    this.#pool = new WorkerPool(blueprint, view, memory, this.endpoint);
    this.#watchdog = new Watchdog(this, settings.schedulers);
    const freeIndexes = Array.from({ length: view.capacity }, (_, index) => view.capacity - 1 - index);
    const workplace = { view, pool: this.#pool, tracing: this.endpoint.tracing, freeIndexes };
    this.#schedulers = settings.schedulers.map(
      (each, index) => new GrainScheduler(index, each, policies[index] as SchedulerPolicy, workplace),
    );
    view.openThread(PAGE_ID);
    this.#pool.onHired = () => this.#watch();
    this.endpoint.noteFlood = (isFlood) =>
      isFlood ? view.wasm.pageDeferWakes(cores) : view.wasm.pageWakeDeferred();
    this.endpoint.attend = () => {
      if (!view.takeAlert()) return false;
      for (const scheduler of this.#schedulers) scheduler.review(true);
      this.#watch();
      return true;
    };
  }

  async launch(first: PoolWorker): Promise<void> {
    const schedulers = this.#schedulers;
    await this.#pool.launch(first, schedulers.length);
    for (const scheduler of schedulers)
      scheduler.proxy = this.#blueprint.manager.registerScheduler(scheduler);
    for (const scheduler of schedulers) scheduler.proxy?.requestInitialVirtualProcessors();
    for (const scheduler of schedulers) scheduler.staffFirst();
    this.endpoint.kick();
  }

  #watch(): void {
    this.#watchdog.watch();
    if (this.#trace && !this.#traceAlarm.isSet) this.#traceAlarm.set(TRACE_MS);
  }

  busyWorkers(): [PoolWorker, SchedulerSettings][] {
    return this.#schedulers.flatMap((scheduler) =>
      scheduler.busyWorkers().map((worker): [PoolWorker, SchedulerSettings] => [worker, scheduler.settings]),
    );
  }

  beatOf(worker: PoolWorker): number {
    return this.#view.beatOf(worker.id);
  }

  ping(worker: PoolWorker): void {
    this.#view.wasm.pageAlert(worker.id);
  }

  #suspects(worker: PoolWorker): Suspect[] {
    return (this.#view.suspects(worker.id) ?? []).map(({ type, key, method = -1 }) => {
      const { name, methods = [] } = this.endpoint.types[type] ?? {};
      return { grain: `${name}/${key}`, method: methods[method]?.name ?? '(hook or field)' };
    });
  }

  onLongTurn(worker: PoolWorker, stalledMs: number, longTurnMs: number): void {
    this.endpoint.reportLongTurn(this.#suspects(worker), stalledMs, longTurnMs);
  }

  onTurnLimit(worker: PoolWorker, turnLimitMs: number): void {
    const who = nameSuspects(this.#suspects(worker));
    void this.#pool.lose(worker, `was ended because a turn of ${who} ran past turnLimitMs (${turnLimitMs})`);
  }

  async inspect(): Promise<Snapshot> {
    return {
      hardwareThreads: this.#blueprint.manager.hardwareThreads,
      memory: { usedBytes: this.#view.wasm.pageUsedBytes(), totalBytes: this.#view.bytes.length },
      schedulers: this.#schedulers.map((scheduler) => scheduler.inspect()),
    };
  }

  setTracing(tracing: boolean): void {
    this.#view.setTracing(tracing);
    this.#trace = tracing ? new TraceReader(this.#view) : undefined;
    // What was written after the last listener left.
    this.#read(Infinity);
    if (tracing) this.#watch();
  }

  #read(most: number) {
    const workerIds = this.#pool.all.map(({ id }) => id);
    return this.#trace?.read(workerIds, most) ?? { records: [], dropped: 0, hasMore: false };
  }

  #readSomeTrace(): void {
    const isBusy = this.busyWorkers().length > 0;
    const { records, dropped, hasMore } = this.#read(MOST_RECORDS_AT_ONCE);
    if (this.#trace && (hasMore || isBusy)) this.#traceAlarm.set(hasMore ? 0 : TRACE_MS);
    this.endpoint.tracing.recorded(records, dropped);
  }

  readTrace(): void {
    // Bounded, since workers may write as fast as this reads.
    const { records, dropped } = this.#read(this.#pool.all.length * (this.#view.bytes.length >> 12));
    this.endpoint.tracing.recorded(records, dropped);
  }

  close(): void {
    this.#pool.close();
    for (const scheduler of this.#schedulers) scheduler.close();
    this.#watchdog.stop();
    this.#traceAlarm.clear();
    this.#view.wasm.pageEndThread(PAGE_ID);
  }
}
