import type { Clock, ClockTimer } from './clock.js';

interface Pending {
  readonly at: number;
  readonly run: () => void;
  keepsAlive: boolean;
  /** In a browser it is a number. */
  handle?: ReturnType<typeof setTimeout>;
}

/** The fake timers of Vitest, Jest and Sinon bring a time that setting the date does not move. */
type MaybeFake = { clock?: { performance?: { now(): number } } };

function currentGlobals() {
  const time = (setTimeout as MaybeFake).clock?.performance ?? Date;
  return { set: setTimeout, clear: clearTimeout, Date, time };
}

/**
 * Follows `Date` and the global timers, which every test runner can fake. It never goes back, and a timer
 * that fires has taken its time, whatever a test has done to the date. When it finds that a test has
 * exchanged the globals, it moves its timers to the new ones.
 */
export class DateClock implements Clock {
  readonly #pending = new Set<Pending>();
  #globals = currentGlobals();
  #read = this.#globals.time.now();
  #now = 0;

  now(): number {
    if (this.#globals.set !== setTimeout || this.#globals.Date !== Date) this.#changeGlobals();
    const read = this.#globals.time.now();
    this.#now += Math.max(read - this.#read, 0);
    this.#read = read;
    return this.#now;
  }

  setTimer(run: () => void, ms: number): ClockTimer {
    const timer: Pending = { at: this.now() + ms, run, keepsAlive: true };
    this.#pending.add(timer);
    this.#arm(timer, ms);
    return {
      clear: () => this.#disarm(timer),
      keepAlive(isWanted) {
        timer.keepsAlive = isWanted;
        timer.handle?.[isWanted ? 'ref' : 'unref']?.();
      },
    };
  }

  #arm(timer: Pending, ms: number): void {
    timer.handle = setTimeout(() => {
      this.#pending.delete(timer);
      this.#now = Math.max(this.now(), timer.at);
      timer.run();
    }, ms);
    if (!timer.keepsAlive) timer.handle.unref?.();
  }

  #disarm(timer: Pending): void {
    const { clear } = this.#globals;
    if (this.#pending.delete(timer)) clear(timer.handle);
  }

  #changeGlobals(): void {
    const timers = [...this.#pending];
    for (const timer of timers) this.#disarm(timer);
    this.#globals = currentGlobals();
    this.#read = this.#globals.time.now();
    for (const timer of timers) {
      this.#pending.add(timer);
      this.#arm(timer, Math.max(Math.ceil(timer.at - this.#now), 0));
    }
  }
}
