import { watchAbort } from '../base/abort-listeners.js';
import { Fifo } from '../base/fifo.js';
import type { Port } from '../platform/platform.js';
import { withGlobalClasses } from './realm.js';
import type { Scheduler, TaskQueue } from './scheduler.js';

type Listener = EventListenerOrEventListenerObject;

/** One end of a simulated channel. It copies nothing: the runtime posts only what it has copied or made. */
export class SimulatedPort implements Port {
  /** Undefined once closed. */
  #scheduler: Scheduler | undefined;
  readonly #inbox: TaskQueue = new Fifo();
  readonly #listeners = new Set<Listener>();
  #other = this as SimulatedPort;
  /** What has come before anyone listened. */
  #early: unknown[] | undefined = [];

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler;
  }

  static pair(scheduler: Scheduler): [SimulatedPort, SimulatedPort] {
    const [a, b] = [new SimulatedPort(scheduler), new SimulatedPort(scheduler)];
    a.#other = b;
    b.#other = a;
    return [a, b];
  }

  postMessage(data: unknown): void {
    if (this.#scheduler) this.#other.#receive(withGlobalClasses(data));
  }

  #receive(data: unknown): void {
    if (this.#early?.push(data)) return;
    this.#scheduler?.post(() => {
      for (const listener of [...this.#listeners]) (listener as EventListener)({ data } as MessageEvent);
    }, this.#inbox);
  }

  addEventListener(type: string, listener: Listener, options?: AddEventListenerOptions): void {
    if (type !== 'message' || !this.#scheduler || options?.signal?.aborted) return;
    this.#listeners.add(listener);
    if (options?.signal) watchAbort(options.signal, () => this.#listeners.delete(listener));
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const data of early) this.#receive(data);
  }

  removeEventListener(_type: string, listener: Listener): void {
    this.#listeners.delete(listener);
  }

  /** What it has posted still arrives. */
  close(): void {
    this.#scheduler = undefined;
    this.#other = this;
    this.#early = undefined;
    this.#listeners.clear();
  }
}
