/** Longer than waking a thread takes, or two threads that answer each other would never both be awake. */
const SPIN_MS = 0.25;
const SHORTEST_SPIN_MS = 0.01;
const LONGEST_SPIN_MS = 2;
/** What a wait that ends during a spin saves. It pays for outlasting the other thread's next pause. */
const SAVED_MS = 0.03;
/** Work that comes this soon was worth spinning for. */
const SOON_MS = 0.4;

/**
 * How long an idle thread spins before it parks.
 *
 * Rejected: backing off after spins in vain. Two threads that take turns parking may be kept on one core
 * for good, and only get a core each if both spin.
 */
export class SpinBudget {
  ms = SPIN_MS;

  /** Work came during a spin. */
  paidOff(waitedMs: number): void {
    this.ms = Math.min(Math.max(this.ms + SAVED_MS - waitedMs, SPIN_MS), LONGEST_SPIN_MS);
  }

  /** Work came after the thread had parked. `waitedMs` includes the spin. */
  woken(waitedMs: number): void {
    if (waitedMs < SOON_MS) this.ms = Math.max(this.ms, SPIN_MS);
    else this.ms = this.ms > SHORTEST_SPIN_MS ? Math.min(this.ms / 2, SPIN_MS) : 0;
  }
}
