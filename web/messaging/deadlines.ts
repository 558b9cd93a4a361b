// Timeouts with no timer and no clock reading per call. Calls with the same timeout that are made
// close together form a cohort, and its one countdown starts when it closes. So a call may time out
// a little late, and never early.

import { Alarm } from './alarms.js';
import { Countdown } from './countdown.js';

const LONGEST_OPEN_MS = 250;
/** Each expiry builds an error, which takes microseconds. */
const EXPIRIES_AT_ONCE = 64;

export interface Timed {
  cohort: Cohort | undefined;
  earlier: Timed | undefined;
  later: Timed | undefined;
  /** Must leave its cohort. */
  expire(timeoutMs: number): void;
}

export class Cohort {
  readonly timeoutMs: number;
  isOpen = true;
  #first: Timed | undefined;
  #last: Timed | undefined;
  #countdown: Countdown | undefined;
  readonly #alarm: Alarm;

  constructor(timeoutMs: number, onClose: () => void) {
    this.timeoutMs = timeoutMs;
    this.#alarm = new Alarm(() => {
      if (this.isOpen) {
        this.isOpen = false;
        onClose();
        if (this.#first) this.#countdown = new Countdown(timeoutMs, () => this.#expire());
      } else {
        this.#expire();
      }
    });
    this.#alarm.set(Math.min(timeoutMs / 16, LONGEST_OPEN_MS));
  }

  /** Its calls are at least this old. */
  get ageMs(): number {
    return this.#countdown?.elapsedMs ?? 0;
  }

  add(item: Timed): void {
    item.cohort = this;
    item.earlier = this.#last;
    if (this.#last) this.#last.later = item;
    else this.#first = item;
    this.#last = item;
  }

  remove(item: Timed): void {
    const { earlier, later } = item;
    if (earlier) earlier.later = later;
    else this.#first = later;
    if (later) later.earlier = earlier;
    else this.#last = earlier;
    item.cohort = item.earlier = item.later = undefined;
    if (!this.isOpen && !this.#first) this.cancel();
  }

  cancel(): void {
    this.#countdown?.cancel();
    this.#alarm.clear();
  }

  #expire(): void {
    for (let count = 0; count < EXPIRIES_AT_ONCE; count++) this.#first?.expire(this.timeoutMs);
    if (this.#first) this.#alarm.set(0);
  }
}

export class Deadlines {
  readonly #open = new Map<number, Cohort>();
  #latest: Cohort | undefined;

  add(item: Timed, timeoutMs: number): void {
    let cohort = this.#latest;
    if (!cohort?.isOpen || cohort.timeoutMs !== timeoutMs) {
      cohort = this.#open.get(timeoutMs) ?? new Cohort(timeoutMs, () => this.#open.delete(timeoutMs));
      this.#open.set(timeoutMs, cohort);
      this.#latest = cohort;
    }
    cohort.add(item);
  }

  /** Once every item has left. */
  close(): void {
    for (const cohort of this.#open.values()) cohort.cancel();
  }
}
