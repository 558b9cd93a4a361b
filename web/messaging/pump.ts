// A thread's loop: work, spin briefly, park. It runs as microtasks, so that code which it resumes runs
// in between, and it returns to the event loop after every slice.

import { Alarm } from './alarms.js';

/** What a step did. RESUMED: it settled a promise or began an async function, so microtasks are due. */
export const NOTHING = 0;
export const WORKED = 1;
export const RESUMED = 2;
export type Progress = typeof NOTHING | typeof WORKED | typeof RESUMED;

export interface Work {
  /** `now` was read after the previous step. */
  step(now: number): Progress;
  /** The pump leaves for the event loop. */
  pause?(now: number): void;
  /** Whether more is likely to come soon. */
  expectsMore(): boolean;
}

export interface Parking {
  hasWork(): boolean;
  maySpin(): boolean;
  /** False if there is work after all. Otherwise calls `resume`, from a task, when there may be some. */
  park(resume: () => void): boolean;
  unpark(): void;
}

/** Longer than waking a thread takes, or two threads that answer each other would never both be awake. */
const LONGEST_SPIN_MS = 0.25;
const SHORTEST_SPIN_MS = 0.01;
/** Work that comes this soon after parking was worth spinning for. */
const SOON_MS = 0.4;
const FALLBACK_MS = 1;
const POLLS = 32;
/** Microtasks to let run before parking: the code just resumed may be about to call again. */
const GRACE_TICKS = 3;

export class Pump {
  readonly #work: Work;
  readonly #parking: Parking;
  readonly #sliceMs: number;
  readonly #isWorker = !('document' in globalThis);
  readonly #channel = new MessageChannel();
  #state: 'parked' | 'running' | 'yielded' | 'stopped' = 'parked';
  /** WebKit routes a worker's channel through the page, so a blocked page would stop the worker too. */
  readonly #fallback = new Alarm(() => this.#afterYield());
  /** Only a new task starts a new slice. Else a chain of microtasks could park and kick for ever. */
  #sliceStart = -Infinity;
  #spinMs = LONGEST_SPIN_MS;
  #idleSince = 0;

  constructor(work: Work, parking: Parking, sliceMs: number) {
    this.#work = work;
    this.#parking = parking;
    this.#sliceMs = sliceMs;
    this.#channel.port1.onmessage = () => this.#afterYield();
  }

  /** Has the loop run soon, never within the caller. */
  kick(): void {
    if (this.#leaveParking()) void this.#run(false);
  }

  /** As `kick`, for a caller that is at the start of a task. */
  readonly resume = (): void => {
    if (this.#leaveParking()) void this.#run(true);
  };

  /** As `kick`, but tasks that are already queued go first. */
  kickLater(): void {
    if (this.#leaveParking()) this.#yield();
  }

  #yield(): void {
    this.#state = 'yielded';
    this.#channel.port2.postMessage(0);
    if (this.#isWorker) this.#fallback.set(FALLBACK_MS);
  }

  #afterYield(): void {
    if (this.#state !== 'yielded') return;
    this.#state = 'running';
    this.#fallback.clear();
    void this.#run(true);
  }

  stop(): void {
    this.#state = 'stopped';
    this.#fallback.clear();
    this.#channel.port1.close();
  }

  #leaveParking(): boolean {
    if (this.#state !== 'parked') return false;
    this.#state = 'running';
    this.#parking.unpark();
    return true;
  }

  #adaptSpin(idleMs: number): void {
    if (idleMs < SOON_MS) this.#spinMs = LONGEST_SPIN_MS;
    else this.#spinMs = this.#spinMs > SHORTEST_SPIN_MS ? this.#spinMs / 2 : 0;
  }

  async #run(isNewTask: boolean): Promise<void> {
    await undefined;
    const work = this.#work;
    const parking = this.#parking;
    let now = performance.now();
    if (isNewTask) this.#sliceStart = now;
    let wasParked = this.#idleSince > 0;
    let idleTicks = 0;
    let spinStart = now;
    try {
      while (this.#state === 'running') {
        if (now - this.#sliceStart >= this.#sliceMs) break;
        const progress = work.step(now);
        if (progress !== NOTHING) {
          if (wasParked) this.#adaptSpin(now - this.#idleSince);
          wasParked = false;
          this.#idleSince = idleTicks = 0;
          if (progress === RESUMED) {
            // One tick for the code after the await, one for whoever awaits that code.
            await undefined;
            await undefined;
          }
        } else {
          if (idleTicks++ === 0) spinStart = now;
          const maySpin = now - spinStart < this.#spinMs && work.expectsMore() && parking.maySpin();
          if (maySpin) {
            for (let poll = 0; poll < POLLS && !parking.hasWork(); poll++);
          } else if (idleTicks > GRACE_TICKS) {
            work.pause?.(now);
            if (parking.park(this.resume)) {
              this.#idleSince ||= spinStart;
              this.#state = 'parked';
              return;
            }
          }
          if (!maySpin || !parking.hasWork()) await undefined;
        }
        now = performance.now();
      }
      if (this.#state === 'running') work.pause?.(now);
    } catch (error) {
      reportError(error);
    }
    if (this.#state === 'running') this.#yield();
  }
}
