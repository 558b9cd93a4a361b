import { Timer, type TimerQueue } from '../platform/timer-queue.js';

const FIRST_HOLD_MS = 20;
const LONGEST_HOLD_MS = 1000;

/**
 * Times the holding back of new requests while an activation drains. A running request may be waiting for
 * one of those, so each hold ends, and is followed by a longer time without.
 */
export class Hold {
  isOn = true;
  readonly #timer: Timer;

  /** `isBrief` where the held calls would be served by the same state anyway, so that a try costs little. */
  constructor(timers: TimerQueue, isBrief: boolean, onChange: () => void) {
    let holdMs = isBrief ? FIRST_HOLD_MS : LONGEST_HOLD_MS;
    this.#timer = new Timer(timers, () => {
      this.isOn = !this.isOn;
      if (this.isOn) holdMs = Math.min(holdMs * 2, LONGEST_HOLD_MS);
      this.#timer.set(this.isOn ? holdMs : holdMs * 4);
      onChange();
    });
    this.#timer.set(holdMs);
  }

  end(): void {
    this.#timer.clear();
  }
}
