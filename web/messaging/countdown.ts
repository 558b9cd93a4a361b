import { Alarm } from './alarms.js';

const STEP_MS = 500;
const LATE_MS = 500;

/**
 * Rings after so much time awake. It counts in short steps, and leaves out a step that ends very late:
 * the page was frozen or the machine asleep, and the others need a moment to catch up. If steps keep
 * ending late, timers are merely throttled, so they count.
 */
export class Countdown {
  elapsedMs = 0;
  readonly #totalMs: number;
  readonly #alarm: Alarm;
  #stepMs = 0;
  #wasLate = false;

  constructor(totalMs: number, ring: () => void) {
    this.#totalMs = totalMs;
    this.#alarm = new Alarm(() => {
      const lateMs = performance.now() - this.#alarm.at;
      const isLate = lateMs > LATE_MS;
      if (!isLate || this.#wasLate) this.elapsedMs += this.#stepMs + Math.min(lateMs, LATE_MS);
      this.#wasLate = isLate;
      if (this.elapsedMs >= totalMs) ring();
      else this.#step();
    });
    this.#step();
  }

  #step(): void {
    this.#stepMs = Math.min(STEP_MS, this.#totalMs - this.elapsedMs);
    this.#alarm.set(this.#stepMs);
  }

  cancel(): void {
    this.#alarm.clear();
  }
}

/** Settles as `promise` does, or else with what `expire` returns or throws after `ms` awake. */
export async function within<T>(ms: number, promise: PromiseLike<T>, expire: () => T): Promise<T> {
  let countdown: Countdown | undefined;
  const expired = new Promise<void>((resolve) => {
    countdown = new Countdown(ms, resolve);
  });
  try {
    return await Promise.race([promise, expired.then(expire)]);
  } finally {
    countdown?.cancel();
  }
}
