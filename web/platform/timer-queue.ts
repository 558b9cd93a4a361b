import type { Clock, ClockTimer } from './clock.js';

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const RINGING_MS = 2;

interface Entry {
  at: number;
  order: number;
  /** In the heap, or -1. */
  index: number;
  readonly isBackground: boolean;
  readonly ring: () => void;
}

const isBefore = (a: Entry, b: Entry) => a.at < b.at || (a.at === b.at && a.order < b.order);

/** What is due on one thread of a runtime: a heap, behind one timer of the clock for the earliest. */
export class TimerQueue {
  readonly #clock: Clock;
  readonly #reportError: (error: unknown) => void;
  readonly #heap: Entry[] = [];
  #armed: ClockTimer | undefined;
  #armedAt = Infinity;
  #added = 0;
  #foreground = 0;

  constructor(clock: Clock, reportError: (error: unknown) => void) {
    this.#clock = clock;
    this.#reportError = reportError;
  }

  now(): number {
    return this.#clock.now();
  }

  isThrottled(): boolean {
    return this.#clock.isThrottled?.() === true;
  }

  /** A busy thread calls this between turns, and so does not depend on the browser's timers. */
  ringDue(now: number): void {
    for (let entry = this.#heap[0]; entry && entry.at <= now; entry = this.#heap[0]) {
      this.remove(entry);
      try {
        entry.ring();
      } catch (error) {
        this.#reportError(error);
      }
      if (this.now() - now > RINGING_MS) return;
    }
  }

  /** Rejects, and leaves no timer, if `signal` aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const end = () => {
        timer.clear();
        signal?.removeEventListener('abort', end);
        if (signal?.aborted) reject(signal.reason);
        else resolve();
      };
      const timer = new Timer(this, end);
      signal?.addEventListener('abort', end);
      timer.set(ms);
    });
  }

  /** For `Timer`. */
  add(entry: Entry, ms: number): void {
    const isNew = entry.index < 0;
    entry.at = this.now() + ms;
    entry.order = this.#added++;
    if (isNew && !entry.isBackground) this.#foreground++;
    this.#settle(entry, isNew ? this.#heap.length : entry.index);
    this.#arm();
  }

  /** For `Timer`. */
  remove(entry: Entry): void {
    if (entry.index < 0) return;
    const last = this.#heap.pop() as Entry;
    if (last !== entry) this.#settle(last, entry.index);
    entry.index = -1;
    if (!entry.isBackground) this.#foreground--;
    if (this.#foreground === 0) this.#arm();
  }

  /** Puts `entry` in the hole at `start`, or wherever above or below it belongs. */
  #settle(entry: Entry, start: number): void {
    const heap = this.#heap;
    let index = start;
    const fillFrom = (other: Entry) => {
      const hole = index;
      index = other.index;
      heap[hole] = other;
      other.index = hole;
    };
    while (index > 0 && isBefore(entry, heap[(index - 1) >> 1] as Entry))
      fillFrom(heap[(index - 1) >> 1] as Entry);
    for (;;) {
      const left = heap[index * 2 + 1];
      const right = heap[index * 2 + 2];
      const child = left && right && isBefore(right, left) ? right : left;
      if (!child || !isBefore(child, entry)) break;
      fillFrom(child);
    }
    heap[index] = entry;
    entry.index = index;
  }

  #arm(): void {
    const at = this.#heap[0]?.at ?? Infinity;
    // A timer that is too early only sets itself again; one with nothing to wait for must go.
    if (at < this.#armedAt || at === Infinity) {
      this.#armed?.clear();
      this.#armedAt = at;
      const ms = Math.min(Math.ceil(at - this.now()), LONGEST_TIMER_MS);
      this.#armed = at === Infinity ? undefined : this.#clock.setTimer(this.#onTime, ms);
    }
    this.#armed?.keepAlive?.(this.#foreground > 0);
  }

  readonly #onTime = (): void => {
    this.#armedAt = Infinity;
    this.ringDue(this.now());
    this.#arm();
  };
}

export class Timer implements Entry {
  at = 0;
  order = 0;
  index = -1;
  readonly queue: TimerQueue;
  readonly ring: () => void;
  /** Nobody waits for it, so it does not keep a process alive. */
  readonly isBackground: boolean;

  constructor(queue: TimerQueue, ring: () => void, isBackground = false) {
    this.queue = queue;
    this.ring = ring;
    this.isBackground = isBackground;
  }

  get isSet(): boolean {
    return this.index >= 0;
  }

  /** Replaces the earlier time, if there is one. */
  set(ms: number): void {
    if (ms === Infinity) this.clear();
    else this.queue.add(this, ms);
  }

  clear(): void {
    this.queue.remove(this);
  }
}
