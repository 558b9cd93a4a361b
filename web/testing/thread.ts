import type { BrowserPlatform, Channel, ClockReading, Locks } from '../hosts/platform.js';
import { randomId, wallClock } from '../platform/ambient.js';
import type { Clock, ClockTimer } from '../platform/clock.js';
import { DateClock } from '../platform/date-clock.js';
import type { TaskSource } from '../platform/platform.js';
import { TimerQueue } from '../platform/timer-queue.js';
import { type Engine, nativeEngine } from '../region/engine.js';
import { Scheduler, type TaskQueue } from './scheduler.js';
import type { Site } from './site.js';

/** Real time between two steps counts only from here on, so that it shows long turns and decides nothing else. */
const NOTICED_MS = 25;

/** What the threads of one runtime share. */
export class Machine {
  readonly scheduler: Scheduler;
  readonly hardwareThreads: number;
  readonly clock = new DateClock();
  readonly site: Site;
  #seen = 0;

  constructor(seed: number, hardwareThreads: number, site: Site) {
    this.site = site;
    this.scheduler = new Scheduler(seed);
    this.hardwareThreads = hardwareThreads;
  }

  /** Adds to the simulated time what has passed on the clock, if that is at least `leastMs`. */
  follow(leastMs: number): void {
    const now = this.clock.now();
    if (now - this.#seen >= leastMs) this.scheduler.now += now - this.#seen;
    this.#seen = now;
  }
}

/**
 * The platform of one simulated thread. Promises cannot be killed, so code of a thread that has ended may
 * still resume. Nothing that it asks for then happens: no task, timer, message or core operation.
 */
export abstract class SimulatedThread implements BrowserPlatform {
  readonly machine: Machine;
  readonly timers: TimerQueue;
  readonly pacing: TimerQueue;
  readonly readClock = (): ClockReading => [0, 0];
  readonly locks: Locks;
  readonly hardwareThreads: number;
  readonly isParallel = false;
  readonly wallClock = wallClock;
  readonly randomId = randomId;
  hasEnded = false;
  /** The clocks' timers that it has set, and that have not rung. */
  readonly #armed = new Set<Clock['now']>();
  readonly #cleanUps = new Set<() => void>();

  constructor(machine: Machine) {
    const { scheduler, clock } = machine;
    const report = (error: unknown) => this.reportError(error);
    this.machine = machine;
    this.hardwareThreads = machine.hardwareThreads;
    this.locks = machine.site.locksFor(this);
    const setTimer: Clock['setTimer'] = (run, ms) =>
      clock.setTimer(() => {
        machine.follow(0);
        if (scheduler.isFrozen) this.post(run);
        else run();
      }, ms);
    this.timers = new TimerQueue(this.#untilEnd({ now: () => clock.now(), setTimer }), report);
    this.pacing = new TimerQueue(
      this.#untilEnd({ now: () => scheduler.now, setTimer: (run, ms) => scheduler.pause(run, ms) }),
      report,
    );
  }

  abstract reportError(error: unknown): void;

  get hasTimer(): boolean {
    return this.#armed.size > 0;
  }

  /** For a timer queue, which has one timer at a time. */
  #untilEnd({ now, setTimer }: Clock): Clock {
    let latest: ClockTimer | undefined;
    this.#cleanUps.add(() => latest?.clear());
    return {
      now,
      setTimer: (run, ms) => {
        if (this.hasEnded) return { clear() {} };
        const ring = () => {
          this.#armed.delete(now);
          run();
        };
        const timer = setTimer(ring, ms);
        this.#armed.add(now);
        latest = timer;
        return { ...timer, clear: () => this.#armed.delete(now) && timer.clear() };
      },
    };
  }

  readonly stopwatch = {
    now: (): number => {
      this.machine.follow(NOTICED_MS);
      return this.machine.scheduler.step();
    },
  };

  readonly engine: Engine = {
    // Any core operation may wake a thread, and only the scheduler can resume that one.
    instantiate: (module, memory) => {
      const exports = Object.entries(nativeEngine.instantiate(module, memory)).map(([name, operation]) => [
        name,
        (...args: number[]) => {
          if (this.hasEnded) return 0;
          this.machine.scheduler.wake();
          return (operation as (...args: number[]) => number)(...args);
        },
      ]);
      return Object.fromEntries(exports);
    },
    wait: (words, index, value) => {
      if (words[index] !== value) return undefined;
      return new Promise<void>((resolve) => {
        const forget = this.machine.scheduler.wait(
          () => words[index] !== value,
          () => this.#cleanUps.delete(forget) && resolve(),
        );
        this.#cleanUps.add(forget);
      });
    },
  };

  post(task: () => void, queue?: TaskQueue): void {
    this.machine.scheduler.post(() => this.hasEnded || task(), queue);
  }

  openChannel(name: string): Channel {
    return this.machine.site.openChannel(this, name);
  }

  taskSource(run: () => void): TaskSource {
    return { request: () => this.post(run), close() {} };
  }

  /** Runs `cleanUp` when this thread ends. */
  onEnd(cleanUp: () => void): void {
    if (this.hasEnded) cleanUp();
    else this.#cleanUps.add(cleanUp);
  }

  end(): void {
    this.hasEnded = true;
    for (const cleanUp of this.#cleanUps) cleanUp();
    this.#cleanUps.clear();
  }
}
