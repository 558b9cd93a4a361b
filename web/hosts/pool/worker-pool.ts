import { MAX_THREADS } from '../../protocol/header.js';
import type { PageView } from '../../region/index.js';
import type { Region } from '../control.js';
import type { PageEndpoint } from './page-endpoint.js';
import { PoolWorker } from './pool-worker.js';

/** A worker leaves the core in microseconds, unless it was ended by someone else. */
const MOST_WAITS_FOR_CORE = 1000;
const INCARNATIONS = 2 ** 20;

/** The scheduler that a worker was given to. */
export interface WorkerOwner {
  /** The calls to the worker's grains wait, and its thread's index is still taken. */
  workerLost(worker: PoolWorker): void;
  /** The lost worker has really ended, and the back-off is over. */
  workerEnded(worker: PoolWorker): void;
}

/** The workers of an isolated page: starts them, keeps the spare ones warm, and replaces the lost. */
export class WorkerPool {
  readonly #view: PageView;
  readonly #region: Region;
  readonly #endpoint: PageEndpoint;
  /** By thread index. 0 is the page. */
  readonly #threads: (PoolWorker | undefined)[] = [undefined];
  readonly #incarnations: number[] = [];
  readonly #spare: PoolWorker[] = [];
  readonly #owners = new Map<PoolWorker, WorkerOwner>();
  /** Called when a worker has been put to work, or has finished booting. */
  readonly #onBusy: () => void;

  constructor(endpoint: PageEndpoint, view: PageView, region: Region, onBusy: () => void) {
    this.#view = view;
    this.#region = region;
    this.#endpoint = endpoint;
    this.#onBusy = onBusy;
  }

  /** Every worker that has not really ended. */
  get all(): PoolWorker[] {
    return this.#threads.filter((worker) => worker !== undefined);
  }

  /** Boots `count` workers, and keeps them spare. Rejects if one fails. */
  async launch(first: PoolWorker, count: number): Promise<void> {
    const others = Array.from({ length: count - 1 }, () => new PoolWorker(this.#endpoint.platform));
    const workers = [first, ...others];
    for (const worker of workers) this.#spare.unshift(worker);
    await Promise.all(workers.map((worker) => this.#boot(worker)));
  }

  /** A warm worker if there is one, or a new one. Undefined while lost ones still take every index. */
  acquire(owner: WorkerOwner): PoolWorker | undefined {
    const worker = this.#spare.pop() ?? this.#create();
    if (worker) this.#owners.set(worker, owner);
    this.#onBusy();
    return worker;
  }

  release(worker: PoolWorker): void {
    this.#owners.delete(worker);
    this.#spare.push(worker);
  }

  #create(): PoolWorker | undefined {
    if (this.all.length >= this.#view.capacity - 1) return undefined;
    const worker = new PoolWorker(this.#endpoint.platform);
    this.#boot(worker).catch((error) => this.lose(worker, `could not be started (${error.message})`, error));
    return worker;
  }

  async #boot(worker: PoolWorker): Promise<void> {
    let index = 1;
    while (this.#threads[index]) index++;
    const incarnation = this.#incarnations[index] ?? 0;
    this.#incarnations[index] = (incarnation + 1) % INCARNATIONS;
    this.#threads[index] = worker;
    worker.id = incarnation * MAX_THREADS + index;
    this.#view.openThread(worker.id);
    await this.#endpoint.boot(worker, this.#region, () => void this.lose(worker, 'closed itself'));
    this.#onBusy();
  }

  /** Bars the worker from the core, fails its started calls, ends it, and then lets it be replaced. */
  async lose(worker: PoolWorker, why: string, error?: unknown): Promise<void> {
    const { platform, types, setup, ending } = this.#endpoint;
    const { signal } = ending;
    if (worker.isLost || signal.aborted) return;
    worker.isLost = true;
    const spare = this.#spare.indexOf(worker);
    if (spare >= 0) this.#spare.splice(spare, 1);
    const view = this.#view;
    for (let waits = 0; !view.fence(worker.id) && waits < MOST_WAITS_FOR_CORE; waits++) {
      await platform.pacing.sleep(1);
      if (signal.aborted) return;
    }
    if (!view.fence(worker.id)) {
      // Recovery must not run beside it.
      worker.terminate();
      await worker.whenEnded(signal).catch(() => {});
      if (signal.aborted) return;
    }
    const grains = view
      .recover(worker.id)
      .filter(({ type }) => type < setup.manifest.grains.length)
      .map(({ type, key }) => `${types[type]?.name}/${key}`);
    worker.terminate();
    this.#endpoint.announceLoss(worker, why, grains, error);
    const owner = this.#owners.get(worker);
    this.#owners.delete(worker);
    owner?.workerLost(worker);
    try {
      await this.#endpoint.whenReplaceable(worker);
    } catch {
      return;
    }
    this.#threads[worker.id % MAX_THREADS] = undefined;
    owner?.workerEnded(worker);
  }

  close(): void {
    for (const worker of this.all) {
      worker.terminate();
      this.#view.fence(worker.id);
      this.#view.endThread(worker.id);
    }
  }
}
