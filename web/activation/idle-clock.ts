import { Timer, type TimerQueue } from '../platform/timer-queue.js';

/** Rings once an activation has not been used for some time. A use costs only a reading of the clock. */
export class IdleClock {
  readonly #timer: Timer;
  readonly #idleMs: number;
  #usedAt = 0;

  constructor(timers: TimerQueue, idleMs: number, ring: () => void) {
    const check = () => {
      const leftMs = this.#usedAt + idleMs - timers.now();
      if (leftMs > 0) this.#timer.set(leftMs);
      else ring();
    };
    this.#timer = new Timer(timers, check, true);
    this.#idleMs = idleMs;
  }

  restart(): void {
    this.#usedAt = this.#timer.queue.now();
    if (!this.#timer.isSet) this.#timer.set(this.#idleMs);
  }

  stop(): void {
    this.#timer.clear();
  }
}
