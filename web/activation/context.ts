import { watchAbort } from '../base/abort-listeners.js';
import { GrainmillError } from '../base/error.js';
import { aBoolean, aDuration, aString, checkOptions, checkValue } from '../base/options.js';
import { aSignal } from '../calls/reference.js';
import type { Ref, TaskOptions } from '../calls/types.js';
import { Timer } from '../platform/timer-queue.js';
import type { TimerOptions } from './grain.js';
import type { GrainState } from './grain-state.js';
import type { Scope } from './request.js';
import type { GrainTimers } from './timers.js';

/** An activation, as its `ctx` sees it. */
interface Controlled extends Scope {
  readonly isDisposed: boolean;
  readonly timers: GrainTimers;
  readonly grainState: GrainState;
  requestDeactivation(): void;
}

/** A grain's `ctx`. `GrainContext` is its public type, and has the comments. */
export class Context {
  readonly #activation: Controlled;

  constructor(activation: Controlled) {
    this.#activation = activation;
  }

  get type(): string {
    return this.#activation.type.name;
  }

  get key(): string {
    return this.#activation.key;
  }

  get workerId(): number {
    return this.#activation.host.workerId;
  }

  #live(): Controlled {
    const activation = this.#activation;
    if (!activation.isDisposed) return activation;
    throw new GrainmillError(
      'INVALID_OPERATION',
      `${activation.label} used its ctx after it was deactivated. Await the work in a method, or use setTimer.`,
    );
  }

  grain(type: unknown, key: unknown): Ref {
    const activation = this.#live();
    const { host } = activation;
    return host.reference(host.nameOf(type, 'grains'), key, activation);
  }

  self(): Ref {
    const activation = this.#live();
    return activation.host.reference(activation.type.name, activation.key, activation);
  }

  run(task: unknown, args: unknown, options?: TaskOptions): unknown {
    const activation = this.#live();
    const { host } = activation;
    return host.runTask(host.nameOf(task, 'tasks'), args, options, activation);
  }

  /** Keeps the activation where it is, until the returned function has had code run as its next turn. */
  #suspend(): (resume: () => void) => void {
    const activation = this.#activation;
    const { during, cause } = activation;
    activation.retain(cause);
    return (resume) => {
      const run = () => {
        resume();
        activation.release(cause);
      };
      activation.enqueue({ during, cause, run });
    };
  }

  delay(ms: number, signal?: AbortSignal): Promise<void> {
    const { group, host } = this.#live();
    return new Promise((resolve, reject) => {
      checkValue("ctx.delay's time", ms, aDuration);
      if (signal !== undefined) checkValue("ctx.delay's signal", signal, aSignal);
      signal?.throwIfAborted();
      const inTurn = this.#suspend();
      const resume = () => (signal?.aborted ? reject(signal.reason) : resolve());
      if (ms === 0) {
        group.yield();
        inTurn(resume);
        return;
      }
      const end = () => {
        timer.clear();
        unwatch?.();
        inTurn(resume);
      };
      const timer = new Timer(host.platform.timers, end);
      const unwatch = signal && watchAbort(signal, end);
      timer.set(ms);
    });
  }

  setTimer(method: string, options: TimerOptions): void {
    checkValue("ctx.setTimer's method", method, aString);
    checkOptions('options', options, { dueMs: aDuration, periodMs: aDuration, keepAlive: aBoolean });
    checkValue('options.dueMs', options.dueMs, aDuration);
    this.#live().timers.set(method, options);
  }

  clearTimer(method: string): void {
    this.#live().timers.clear(method);
  }

  #withState(use: (state: GrainState) => Promise<void>): Promise<void> {
    const activation = this.#live();
    const operation = async () => {
      if (!activation.behaviour.persistence) {
        throw new GrainmillError(
          'INVALID_OPERATION',
          `${activation.type.name} has no stored state. Add persistent: true to its options.`,
        );
      }
      await use(activation.grainState);
    };
    const inTurn = this.#suspend();
    return new Promise((resolve, reject) => {
      operation().then(
        () => inTurn(resolve),
        (error) => inTurn(() => reject(error)),
      );
    });
  }

  writeState(): Promise<void> {
    return this.#withState((state) => state.write());
  }

  readState(): Promise<void> {
    return this.#withState((state) => state.read());
  }

  clearState(): Promise<void> {
    return this.#withState((state) => state.clear());
  }

  requestDeactivation(): void {
    this.#live().requestDeactivation();
  }
}
