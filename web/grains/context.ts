import { watchAbort } from '../base/abort-listeners.js';
import { GrainmillError } from '../base/error.js';
import { aBoolean, aDuration, aString, checkOptions, checkValue } from '../base/options.js';
import { aSignal } from '../calls/reference.js';
import type { Ref, TaskOptions } from '../calls/types.js';
import { Timer } from '../platform/timer-queue.js';
import { ACTIVE, type Activation, GONE } from './activation.js';
import type { StoredState } from './stored-state.js';
import { timersOf } from './timers.js';
import type { TimerOptions } from './types.js';

/** A grain's `ctx`. `GrainContext` is its public type, and has the comments. */
export class Context {
  readonly #activation: Activation;

  constructor(activation: Activation) {
    this.#activation = activation;
  }

  get type(): string {
    return this.#activation.type.name;
  }

  get key(): string {
    return this.#activation.key;
  }

  get workerId(): number {
    return this.#activation.worker.workerId;
  }

  #live(): Activation {
    const activation = this.#activation;
    if (activation.phase !== GONE) return activation;
    throw new GrainmillError(
      'INVALID_OPERATION',
      `${activation.label} used its ctx after it was deactivated. Await the work in a method, or use setTimer.`,
    );
  }

  grain(type: unknown, key: unknown): Ref {
    const activation = this.#live();
    const { worker } = activation;
    return worker.reference(worker.nameOf(type, 'grains'), key, activation);
  }

  self(): Ref {
    const activation = this.#live();
    return activation.worker.reference(activation.type.name, activation.key, activation);
  }

  run(task: unknown, args: unknown, options?: TaskOptions): unknown {
    const activation = this.#live();
    const { worker } = activation;
    return worker.runTask(worker.nameOf(task, 'tasks'), args, options, activation);
  }

  delay(ms: number, signal?: AbortSignal): Promise<void> {
    const activation = this.#live();
    const { during } = activation;
    return new Promise((resolve, reject) => {
      checkValue("ctx.delay's time", ms, aDuration);
      if (signal !== undefined) checkValue("ctx.delay's signal", signal, aSignal);
      signal?.throwIfAborted();
      activation.retain();
      const run = () => {
        if (signal?.aborted) reject(signal.reason);
        else resolve();
        activation.release();
      };
      if (ms === 0) {
        activation.worker.dispatcher.yieldGroup(activation);
        activation.enqueue({ during, run });
        return;
      }
      const end = () => {
        timer.clear();
        unwatch?.();
        activation.enqueue({ during, run });
      };
      const timer = new Timer(activation.worker.platform.timers, end);
      const unwatch = signal && watchAbort(signal, end);
      timer.set(ms);
    });
  }

  setTimer(method: string, options: TimerOptions): void {
    checkValue("ctx.setTimer's method", method, aString);
    checkOptions('options', options, { dueMs: aDuration, periodMs: aDuration, keepAlive: aBoolean });
    checkValue('options.dueMs', options.dueMs, aDuration);
    timersOf(this.#live()).set(method, options);
  }

  clearTimer(method: string): void {
    this.#live().extras?.timers?.clear(method);
  }

  #withState(use: (stored: StoredState) => Promise<unknown>): Promise<void> {
    const activation = this.#live();
    const stored = activation.extras?.stored;
    const operation = async () => {
      if (!stored) {
        throw new GrainmillError(
          'INVALID_OPERATION',
          `${activation.type.name} has no stored state. Add persistent: true to its options.`,
        );
      }
      await use(stored);
    };
    return activation.resumeAfter(operation());
  }

  writeState(): Promise<void> {
    return this.#withState((stored) => stored.write());
  }

  readState(): Promise<void> {
    return this.#withState((stored) => stored.reload());
  }

  clearState(): Promise<void> {
    return this.#withState((stored) => stored.clear());
  }

  requestDeactivation(): void {
    requestDeactivation(this.#live());
  }
}

export function requestDeactivation(activation: Activation): void {
  if (activation.phase > ACTIVE) return;
  activation.leaving = 'requested';
  activation.wake();
}
