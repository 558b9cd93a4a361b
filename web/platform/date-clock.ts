import type { Clock, ClockTimer } from './clock.js';

/**
 * Follows `Date` and the global timers, which every test runner can fake. It never goes back, and a timer
 * that fires has taken its time, whatever a test has done to the date.
 */
export class DateClock implements Clock {
  #now = 0;
  #date = Date.now();

  now(): number {
    const date = Date.now();
    this.#now += Math.max(date - this.#date, 0);
    this.#date = date;
    return this.#now;
  }

  setTimer(run: () => void, ms: number): ClockTimer {
    const at = this.now() + ms;
    // The one that set it, since a test may put the real timers back before it stops its runtime.
    const clear = clearTimeout;
    const timer = setTimeout(() => {
      this.#now = Math.max(this.now(), at);
      run();
    }, ms);
    return {
      clear: () => clear(timer),
      // In a browser, and under jsdom, a timer is a number.
      keepAlive: (isWanted) => timer[isWanted ? 'ref' : 'unref']?.(),
    };
  }
}
