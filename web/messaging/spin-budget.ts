/** Longer than waking a thread takes, or two threads that answer each other would never both be awake. */
const SPIN_MS = 0.25;
/** What a wait that ends during a spin saves. It pays for outlasting the other thread's next pause. */
const SAVED_MS = 0.03;
const LONGEST_SPIN_MS = 2;
const MOST_SKIPPED = 31;

/**
 * How long an idle thread spins before it parks. A spin is in vain when calls are far apart, and worse than
 * that when the thread that should answer is waiting for this very core. So each one in a row is followed
 * by twice as many waits without.
 */
export class SpinBudget {
  ms = SPIN_MS;
  #penalty = 0;
  #skips = 0;

  /** Work came during a spin. */
  paidOff(waitedMs: number): void {
    this.#penalty = 0;
    this.ms = Math.min(Math.max(this.ms + SAVED_MS - waitedMs, SPIN_MS), LONGEST_SPIN_MS);
  }

  parked(waitedMs: number): void {
    // It gave up early because it expected nothing, which says nothing about spinning.
    if (waitedMs < this.ms) return;
    if (this.ms === 0) {
      this.#skips--;
    } else {
      this.#skips = this.#penalty;
      this.#penalty = Math.min(this.#penalty * 2 + 1, MOST_SKIPPED);
    }
    this.ms = this.#skips > 0 ? 0 : SPIN_MS;
  }
}
