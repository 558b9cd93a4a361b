// All that a thread takes from its surroundings. The browser is one implementation, and web/testing,
// where every thread is simulated in one, the other.

import type { Engine } from './engine.js';
import type { TimerQueue } from './timer-queue.js';

export interface Port {
  postMessage(message: unknown, transfer?: Transferable[]): void;
  addEventListener(
    type: string,
    listener: EventListenerOrEventListenerObject,
    options?: AddEventListenerOptions,
  ): void;
  removeEventListener(type: string, listener: EventListenerOrEventListenerObject): void;
  start?(): void;
  close?(): void;
}

/** The page's end of a worker. */
export interface WorkerPort extends Port {
  terminate(): void;
  onerror: ((event: ErrorEvent) => unknown) | null;
}

/** Reaches every other channel of its name in the origin. */
export interface Channel {
  postMessage(message: unknown): void;
  onmessage: ((event: MessageEvent) => unknown) | null;
  close(): void;
}

export interface Locks {
  request(name: string, options: LockOptions, callback: (lock: object | null) => unknown): Promise<unknown>;
}

/** Runs one function as a task of its own, after the tasks that are already queued. */
export interface TaskSource {
  request(): void;
  close(): void;
}

export interface Platform {
  /** For times that the app chose or can see: timeouts, delays, grain timers, idle collection. */
  readonly timers: TimerQueue;
  /**
   * For pauses that only pace the runtime, such as a retry or a back-off. In a browser it is `timers`.
   * In one thread it goes on while a test's fake timers stand still.
   */
  readonly pacing: TimerQueue;
  /** Times turns and slices, on the clock of `pacing`. Only an event loop reads it. */
  readonly stopwatch: { now(): number };
  /** Where `stopwatch` has its zero, on a scale that all threads share. */
  readonly timeOrigin: number;
  /** The same by the wall clock, which is coarser but never stands still. */
  wallOrigin(): number;
  readonly hardwareThreads: number;
  /** Whether an idle thread may spin, which is of no use unless the others run meanwhile. */
  readonly isParallel: boolean;
  readonly engine: Engine;
  /** Milliseconds since 1970. */
  wallClock(): number;
  randomId(): string;
  taskSource(run: () => void): TaskSource;
  /** Whether the code that runs now is part of the dispatch of an event in a document. */
  isInEvent?(): boolean;
  openChannel(name: string): Channel;
  /** For an error that has nobody to go to. */
  reportError(error: unknown): void;
}

export interface PagePlatform extends Platform {
  /** Why one worker must run everything, where the page cannot share memory with it: perhaps what it lacks. */
  readonly singleWorkerCause: 'not isolated' | 'SharedArrayBuffer' | 'Atomics.waitAsync' | undefined;
  /** Whether its workers' channels and locks stand still while it is blocked, as in WebKit. */
  readonly silencesWorkers: boolean;
  isVisible(): boolean;
  createWorker(): WorkerPort;
  createChannel(): [Port, Port];
  /** `listener` is called before the page is frozen or cached. It says whether the workers need a moment. */
  onSuspend(listener: (isCached: boolean) => boolean, signal: AbortSignal): void;
  /** False also where there are no locks. */
  isLocked(name: string): Promise<boolean>;
  /** Resolves when nobody holds the lock, and rejects if `signal` aborts first. */
  whenUnlocked(name: string, signal: AbortSignal): Promise<unknown>;
}

export interface WorkerPlatform extends Platform {
  readonly page: Port;
  readonly locks: Locks | undefined;
  hasDatabase(name: string): Promise<boolean>;
  /** Takes a lock for as long as this worker lives, if it can. */
  holdLock(name: string, onHeld: () => void): void;
  /** Errors that nothing caught go to `listener`, and no further. */
  onUncaught(listener: (what: string, error: unknown) => void): void;
  /** `listener` is called as this worker ends, if it gets the chance. */
  onClose(listener: () => void): void;
}
