import { Timer, type TimerQueue } from './timer-queue.js';

const STEP_MS = 500;
const LATE_MS = 500;
/** A hidden page's timers ring once a second, and after some minutes once a minute. */
const THROTTLED_LATE_MS = 1500;

/**
 * Rings after so much time awake. It counts in short steps, and leaves out a step that ends very late:
 * the page was frozen or the machine asleep, and the others need a moment to catch up. If steps keep
 * ending late, they count: in full if timers are throttled.
 */
export class Countdown {
  elapsedMs = 0;
  readonly #totalMs: number;
  readonly #timer: Timer;
  #stepMs = 0;
  #wasLate = false;

  constructor(timers: TimerQueue, totalMs: number, ring: () => void) {
    this.#totalMs = totalMs;
    this.#timer = new Timer(timers, () => {
      const lateMs = timers.now() - this.#timer.at;
      const isThrottled = timers.isThrottled();
      const isLate = lateMs > (isThrottled ? THROTTLED_LATE_MS : LATE_MS);
      if (!isLate || this.#wasLate)
        this.elapsedMs += this.#stepMs + (isThrottled ? lateMs : Math.min(lateMs, LATE_MS));
      this.#wasLate = isLate;
      if (this.elapsedMs >= totalMs) ring();
      else this.#step();
    });
    this.#step();
  }

  #step(): void {
    this.#stepMs = Math.min(STEP_MS, this.#totalMs - this.elapsedMs);
    this.#timer.set(this.#stepMs);
  }

  cancel(): void {
    this.#timer.clear();
  }
}

/** Settles as `promise` does, or else with what `expire` returns or throws after `ms` awake. */
export async function within<T>(
  timers: TimerQueue,
  ms: number,
  promise: PromiseLike<T>,
  expire: () => T,
): Promise<T> {
  let countdown: Countdown | undefined;
  const expired = new Promise<void>((resolve) => {
    countdown = new Countdown(timers, ms, resolve);
  });
  try {
    return await Promise.race([promise, expired.then(expire)]);
  } finally {
    countdown?.cancel();
  }
}
