import { transfer } from 'comlink';
import { MAX_THREADS, type PageView } from '../core/index.js';
import { sleep } from '../messaging/alarms.js';
import { type Blueprint, checkManifest } from './cluster.js';
import type { PageEndpoint } from './page-endpoint.js';
import { BackOff, PoolWorker } from './pool-worker.js';

/** A worker leaves the core in microseconds, unless it was ended by someone else. */
const MOST_WAITS_FOR_CORE = 1000;
const INCARNATIONS = 2 ** 20;

/** A scheduler, for the worker that it was given. */
export interface Employer {
  /** Its grains' calls wait, and its thread's index is still taken. */
  workerLost(worker: PoolWorker): void;
  /** It has really ended, and the back-off is over. */
  workerEnded(worker: PoolWorker): void;
}

/** The workers of an isolated page: starts them, keeps the spare ones warm, and buries the lost. */
export class WorkerPool {
  readonly #blueprint: Blueprint;
  readonly #view: PageView;
  readonly #memory: WebAssembly.Memory;
  readonly #endpoint: PageEndpoint;
  /** By thread index. 0 is the page. */
  readonly #threads: (PoolWorker | undefined)[] = [undefined];
  readonly #incarnations: number[] = [];
  readonly #spare: PoolWorker[] = [];
  readonly #employers = new Map<PoolWorker, Employer>();
  readonly #boots = new Set<Promise<void>>();
  readonly #backOff = new BackOff();
  readonly #closing = new AbortController();
  #isLaunched = false;
  /** A worker has been put to work, or has finished booting. */
  onHired: () => void = () => {};

  constructor(blueprint: Blueprint, view: PageView, memory: WebAssembly.Memory, endpoint: PageEndpoint) {
    this.#blueprint = blueprint;
    this.#view = view;
    this.#memory = memory;
    this.#endpoint = endpoint;
  }

  /** Every worker that has not really ended. */
  get all(): PoolWorker[] {
    return this.#threads.filter((worker) => worker !== undefined);
  }

  /** Boots `count` workers, and keeps them spare. Rejects if one fails. */
  async launch(first: PoolWorker, count: number): Promise<void> {
    this.#spare.push(this.#enrol(first));
    while (this.#spare.length < count)
      this.#spare.unshift(this.#enrol(new PoolWorker(this.#blueprint.options.worker)));
    await Promise.all(this.#boots);
    this.#isLaunched = true;
  }

  /** A warm worker if there is one, or a new one. Undefined while lost ones still take every index. */
  hire(employer: Employer): PoolWorker | undefined {
    let worker = this.#spare.pop();
    if (!worker && this.all.length < this.#view.capacity - 1) {
      worker = this.#enrol(new PoolWorker(this.#blueprint.options.worker));
    }
    if (worker) this.#employers.set(worker, employer);
    this.onHired();
    return worker;
  }

  dismiss(worker: PoolWorker): void {
    this.#employers.delete(worker);
    this.#spare.push(worker);
  }

  #enrol(worker: PoolWorker): PoolWorker {
    let index = 1;
    while (this.#threads[index]) index++;
    const incarnation = this.#incarnations[index] ?? 0;
    this.#incarnations[index] = (incarnation + 1) % INCARNATIONS;
    this.#threads[index] = worker;
    worker.id = incarnation * MAX_THREADS + index;
    this.#view.openThread(worker.id);
    const boot = this.#boot(worker);
    this.#boots.add(boot);
    boot
      .then(this.onHired, (error) => {
        if (this.#isLaunched)
          void this.lose(worker, `could not be started (${(error as Error).message})`, error);
      })
      .finally(() => this.#boots.delete(boot));
    return worker;
  }

  async #boot(worker: PoolWorker): Promise<void> {
    const { settings, module } = this.#blueprint;
    checkManifest(this.#blueprint, await worker.hosted);
    const booted = worker.boot(
      { settings, module, memory: this.#memory },
      () => void this.lose(worker, 'closed itself'),
    );
    // Workers post parcels straight to each other, so that they need not wait for the page.
    for (const other of this.#endpoint.workers) {
      const { port1, port2 } = new MessageChannel();
      void other.control.connect(worker.id, transfer(port1, [port1]));
      worker.control.connect(other.id, transfer(port2, [port2])).catch(() => {});
    }
    this.#endpoint.admit(worker);
    await booted;
  }

  /** Bars the worker from the core, fails its started calls, ends it, and then lets it be replaced. */
  async lose(worker: PoolWorker, why: string, error?: unknown): Promise<void> {
    const { signal } = this.#closing;
    if (worker.isLost || signal.aborted) return;
    worker.isLost = true;
    const spare = this.#spare.indexOf(worker);
    if (spare >= 0) this.#spare.splice(spare, 1);
    const view = this.#view;
    for (let waits = 0; !view.wasm.pageCondemn(worker.id) && waits < MOST_WAITS_FOR_CORE; waits++) {
      await sleep(1);
      if (signal.aborted) return;
    }
    const { types } = this.#endpoint;
    const grains = view
      .recover(worker.id)
      .filter(({ type }) => type < this.#blueprint.manifest.grains.length);
    worker.terminate();
    this.#endpoint.lose(
      worker,
      why,
      grains.map(({ type, key }) => `${types[type]?.name}/${key}`),
      error,
    );
    const employer = this.#employers.get(worker);
    this.#employers.delete(worker);
    employer?.workerLost(worker);
    try {
      await Promise.all([worker.whenEnded(signal), sleep(this.#backOff.after(worker), signal)]);
    } catch {
      return;
    }
    this.#threads[worker.id % MAX_THREADS] = undefined;
    employer?.workerEnded(worker);
  }

  close(): void {
    this.#closing.abort();
    for (const worker of this.all) {
      worker.terminate();
      this.#view.wasm.pageCondemn(worker.id);
      this.#view.wasm.pageEndThread(worker.id);
    }
  }
}
