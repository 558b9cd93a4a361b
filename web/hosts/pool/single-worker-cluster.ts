import { LOST, MAX_THREADS, UNSERVED } from '../../protocol/header.js';
import type { SchedulerSettings } from '../../protocol/settings.js';
import {
  getSchedulerId,
  type SchedulerProxy,
  type VirtualProcessorRoot,
} from '../../resource-manager/index.js';
import type { TraceRecord } from '../../trace/types.js';
import { type Batch, detach } from '../batch.js';
import { listen, post } from '../control.js';
import { type Cluster, type ClusterSnapshot, RunningTotals } from './cluster.js';
import { PageEndpoint, type RuntimeSetup } from './page-endpoint.js';
import { PoolWorker } from './pool-worker.js';
import { PostedTransport } from './posted-transport.js';
import { type Suspect, Watchdog, type Watched } from './watchdog.js';

const POLICY = {
  minConcurrency: 1,
  maxConcurrency: 1,
  targetOversubscriptionFactor: 1,
  dynamicProgressFeedback: false,
};

/** The one worker of a page that is not isolated. It has the mailboxes, and takes them with it if it is lost. */
export class SingleWorkerCluster implements Cluster, Watched {
  readonly endpoint: PageEndpoint;
  readonly #settings: SchedulerSettings;
  readonly #transport: PostedTransport;
  readonly #watchdog: Watchdog;
  readonly #counted = new RunningTotals();
  #proxy: SchedulerProxy | undefined;
  #root: VirtualProcessorRoot | undefined;
  /** Undefined between a loss and the next boot, when batches wait here. */
  #worker: PoolWorker | undefined;
  #booting: PoolWorker | undefined;
  #unposted: [Batch, Transferable[] | undefined][] = [];
  /** Resolves when the worker that was lost last may be replaced. Undefined while that is under way. */
  #vacancy: Promise<unknown> | undefined;
  /** The active grains, which the page must name after the worker is lost. */
  readonly #active = new Set<string>();
  #incarnation = 0;
  #beat = 0;
  /** Since the watchdog last looked. That counts as busy, or each rare call would activate the root anew. */
  #hasPosted = false;

  constructor(setup: RuntimeSetup) {
    this.#transport = new PostedTransport(this.#post.bind(this), setup.platform.wallClock);
    this.endpoint = new PageEndpoint(setup, this.#transport);
    this.endpoint.outOfBand.attach = this.#transport.writer.attach;
    this.#settings = setup.settings.schedulers[0] as SchedulerSettings;
    this.#watchdog = new Watchdog(this);
  }

  async launch(first: PoolWorker): Promise<void> {
    await this.#boot(first);
    const id = getSchedulerId();
    this.#proxy = this.endpoint.setup.manager.registerScheduler({
      getId: () => id,
      getPolicy: () => POLICY,
      addVirtualProcessors: ([root]) => {
        this.#root = root;
      },
      // A scheduler is never asked for its minimum.
      removeVirtualProcessors() {},
    });
    this.#proxy.requestInitialVirtualProcessors();
  }

  async #boot(worker: PoolWorker): Promise<void> {
    worker.id = this.#incarnation++ * MAX_THREADS + 1;
    this.#booting = worker;
    const handlers = {
      activations: (changes: Map<string, boolean>) => {
        for (const [grain, isActive] of changes) this.#active[isActive ? 'add' : 'delete'](grain);
      },
      batch: (batch: Batch) => {
        this.#beat++;
        if (batch[2]) detach(batch, this.endpoint.outOfBand);
        this.#transport.accept(batch);
        this.endpoint.loop.resume();
      },
      traced: (records: TraceRecord[]) => this.endpoint.tracing.recorded(records, 0),
    };
    listen(worker.port, handlers, { signal: worker.signal });
    await worker.loadPlainSilo();
    await this.endpoint.boot(worker, undefined, () => this.lose(worker, 'closed itself'));
    this.#worker = worker;
    if (this.endpoint.tracing.isOn) this.endpoint.announceTracing(true);
    for (const [batch, transfers] of this.#unposted.splice(0)) this.#post(batch, transfers);
  }

  #post(batch: Batch, transfers?: Transferable[]): void {
    if (this.endpoint.isClosed) return;
    if (this.#worker) post(this.#worker.port, 'batch', batch, transfers);
    else this.#unposted.push([batch, transfers]);
    if (this.#vacancy) void this.#replace(this.#vacancy);
    if (this.#hasPosted) return;
    this.#hasPosted = true;
    this.#root?.activate();
    this.#watchdog.watch();
  }

  async #replace(vacancy: Promise<unknown>): Promise<void> {
    this.#vacancy = undefined;
    await vacancy;
    if (this.endpoint.isClosed) return;
    const worker = new PoolWorker(this.endpoint.platform);
    await this.#boot(worker).catch((error) =>
      this.lose(worker, `could not be started (${error.message})`, error),
    );
  }

  lose(worker: PoolWorker, why: string, error?: unknown): void {
    if (worker.isLost || this.endpoint.isClosed) return;
    worker.isLost = true;
    worker.terminate();
    this.#worker = undefined;
    this.#transport.answerAll(worker.isBooted ? LOST : UNSERVED);
    this.#unposted = [];
    this.#counted.restart();
    this.endpoint.announceLoss(worker, why, [...this.#active], error);
    this.#active.clear();
    if (worker.isBooted) this.endpoint.observers.disposeOwned();
    this.#vacancy = this.endpoint.whenReplaceable(worker).catch(() => {});
  }

  busyWorkers(): [PoolWorker, SchedulerSettings][] {
    const isBusy = this.#hasPosted || this.endpoint.caller.awaited > 0;
    this.#hasPosted = false;
    if (this.#worker && isBusy) return [[this.#worker, this.#settings]];
    this.#root?.deactivate();
    return [];
  }

  beatOf(worker: PoolWorker): number {
    return this.#beat + worker.pongs;
  }

  ping(worker: PoolWorker): void {
    worker.ask('nothing').catch(() => {});
  }

  suspects(): Suspect[] {
    const calls = this.endpoint.caller.sent.values().slice(0, 5);
    return calls.map(({ target, method }) => ({ grain: target.label, method: method.name }));
  }

  async inspect(): Promise<ClusterSnapshot> {
    // Behind the calls made so far, which are posted in a microtask.
    await undefined;
    const worker = this.#worker;
    const report = await worker?.ask('report').catch(() => undefined);
    const totals = report
      ? this.#counted.update({ ...report, migrations: 0 })
      : { ...this.#counted.totals, enqueued: 0 };
    const processor = {
      id: this.#root?.id ?? 0,
      hardwareThread: this.#root?.hardwareThread ?? 0,
      borrowed: false,
      active: this.endpoint.caller.awaited > 0,
      workerId: this.#worker?.id ?? null,
      activations: report?.activations ?? 0,
    };
    return {
      memory: { usedBytes: report?.usedBytes ?? 0, totalBytes: this.endpoint.settings.memoryBytes },
      schedulers: [{ name: this.#settings.name, policy: { ...POLICY }, ...totals, processors: [processor] }],
    };
  }

  close(): void {
    this.#booting?.terminate();
    this.#root = undefined;
    this.#proxy?.shutdown();
  }
}
