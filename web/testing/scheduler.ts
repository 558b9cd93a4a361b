// Decides, from a seed, which simulated thread does what next.
//
// It runs on microtasks, which no test runner fakes. So calls go on while fake timers stand still, and all
// that one fake timer sets off has run before the next one fires.

import { Fifo } from '../base/fifo.js';
import { nextRealTask } from '../platform/ambient.js';
import type { ClockTimer } from '../platform/clock.js';
import { Random } from './random.js';

/** Tasks that keep their order among themselves, such as the messages of one port. */
export type TaskQueue = Fifo<() => void>;

/** Microtasks to let run after a task. An event loop that is still running reads its clock within these. */
const SETTLING_TICKS = 8;
/** Real timers and I/O get their turn after this many tasks, or a grain that never rests would starve them. */
const TASKS_PER_REAL_TASK = 2000;
/** Pauses that lead to nothing are cut short this many times, each by twice as much: 8 s in the end. */
const MOST_SKIPS = 14;

const FROZEN_STEP_MS = 10;

interface Pause {
  at: number;
  run(): void;
}

interface Waiter {
  isWoken(): boolean;
  resume(): void;
}

export class Scheduler {
  readonly random: Random;
  /** Simulated milliseconds. They pass when an event loop takes a step, and when all threads pause. */
  now = 0;
  /** No task runs. */
  isFrozen = false;
  #tasksRun = 0;
  readonly #ready: TaskQueue[] = [];
  readonly #pauses = new Set<Pause>();
  readonly #waiters = new Set<Waiter>();
  readonly #watchers = new Set<(isIdle: boolean) => void>();
  /** The longest that a step takes. Short steps give long batches, and long ones a switch at every turn. */
  readonly #stepMs: number;
  #isRunning = false;
  #hasStepped = false;
  #skips = 0;

  constructor(seed: number) {
    this.random = new Random(seed);
    this.#stepMs = 2 ** (this.random.below(5) - 3);
  }

  get isRunning(): boolean {
    return this.#isRunning;
  }

  /** An event loop has taken a step. Returns the time after it. */
  step(): number {
    this.#hasStepped = true;
    this.#skips = 0;
    // A loop that a promise wakes in a frozen tab finds its slice over.
    this.now += this.isFrozen ? FROZEN_STEP_MS : this.random.fraction() * this.#stepMs;
    return this.now;
  }

  /** Without a `queue`, the task may overtake any other. */
  post(task: () => void, queue: TaskQueue = new Fifo()): void {
    if (queue.length === 0) this.#ready.push(queue);
    queue.push(task);
    this.wake();
  }

  /** Runs a task after `ms` of simulated time. */
  pause(run: () => void, ms: number): ClockTimer {
    const pause = { at: this.now + ms, run };
    this.#pauses.add(pause);
    this.wake();
    return { clear: () => this.#pauses.delete(pause) };
  }

  /** Returns the function that ends the wait without resuming. */
  wait(isWoken: () => boolean, resume: () => void): () => void {
    const waiter = { isWoken, resume };
    this.#waiters.add(waiter);
    return () => this.#waiters.delete(waiter);
  }

  /** Resolves when `isMet` holds between two tasks, or when no thread has anything left to do. */
  until(isMet: (tasksRun: number) => boolean): Promise<void> {
    const before = this.#tasksRun;
    return new Promise((resolve) => {
      const watcher = (isIdle: boolean) => {
        if (!isIdle && !isMet(this.#tasksRun - before)) return;
        this.#watchers.delete(watcher);
        resolve();
      };
      this.#watchers.add(watcher);
      this.wake();
    });
  }

  /** Something may have become ready. */
  wake(): void {
    if (!this.#isRunning) void this.#run();
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    for (let tasks = 1; ; tasks++) {
      do {
        this.#hasStepped = false;
        for (let tick = 0; tick < SETTLING_TICKS; tick++) await undefined;
      } while (this.#hasStepped);
      const task = this.isFrozen ? undefined : (this.#next() ?? this.#skipAhead());
      for (const watcher of this.#watchers) watcher(!task);
      if (!task) break;
      this.#tasksRun++;
      task();
      if (tasks % TASKS_PER_REAL_TASK === 0) await nextRealTask();
    }
    this.#isRunning = false;
  }

  #next(): (() => void) | undefined {
    for (const waiter of this.#waiters)
      if (waiter.isWoken() && this.#waiters.delete(waiter)) this.post(waiter.resume);
    for (const pause of this.#pauses) {
      // It stays in the set until it runs, so that clearing it still works.
      if (pause.at > this.now) continue;
      pause.at = Infinity;
      this.post(() => this.#pauses.delete(pause) && pause.run());
    }
    const ready = this.#ready;
    if (ready.length === 0) return undefined;
    const index = this.random.below(ready.length);
    const queue = ready[index] as TaskQueue;
    const task = queue.shift();
    if (queue.length === 0) {
      ready[index] = ready.at(-1) as TaskQueue;
      ready.pop();
    }
    return task;
  }

  /** A thread that polls would keep this going for ever, so it ends when it has long made no loop step. */
  #skipAhead(): (() => void) | undefined {
    if (this.#pauses.size === 0 || this.#skips >= MOST_SKIPS) return undefined;
    const earliest = Math.min(...[...this.#pauses].map(({ at }) => at));
    this.now = Math.max(earliest, this.now + 2 ** this.#skips++);
    return this.#next();
  }
}
