import { Timer } from '../platform/timer-queue.js';
import { type Access, FREE, type MethodInfo } from '../protocol/manifest.js';
import { type Activation, type Job, unlisted } from './activation.js';
import { functionOf } from './request.js';
import type { TimerOptions } from './types.js';

export type SavedTimer = [method: string, options: TimerOptions];

interface GrainTimer extends TimerOptions {
  method: MethodInfo;
  timer: Timer;
}

export function timersOf(activation: Activation): Timers {
  const extras = activation.extend();
  extras.timers ??= new Timers(activation);
  return extras.timers;
}

/** An activation's timers. A tick is a request, and the next is timed from its end. */
export class Timers {
  readonly #activation: Activation;
  readonly #timers = new Map<string, GrainTimer>();

  constructor(activation: Activation) {
    this.#activation = activation;
  }

  set(name: string, options: TimerOptions): void {
    const { type } = this.#activation;
    const method = type.methods.find((known) => known.name === name) ?? unlisted(name, type.access);
    // In a constructor the fields are not there yet, so only a name of the class can be checked then.
    if (this.#activation.instance) functionOf(this.#activation, method);
    this.clear(name);
    const timer: GrainTimer = {
      ...options,
      method,
      timer: new Timer(this.#activation.worker.platform.timers, () => this.#ring(timer)),
    };
    this.#timers.set(name, timer);
    timer.timer.set(options.dueMs);
  }

  clear(name: string): void {
    this.#timers.get(name)?.timer.clear();
    this.#timers.delete(name);
  }

  clearAll(): void {
    for (const name of this.#timers.keys()) this.clear(name);
  }

  save(): SavedTimer[] {
    const now = this.#activation.worker.platform.timers.now();
    return [...this.#timers].map(([name, { timer, dueMs, periodMs, keepAlive }]) => [
      name,
      { dueMs: dueMs === Infinity ? dueMs : Math.max(0, timer.at - now), periodMs, keepAlive },
    ]);
  }

  /** Replaces those that the constructor set. */
  restore(saved: SavedTimer[]): void {
    this.clearAll();
    for (const [name, options] of saved) this.set(name, options);
  }

  #isCurrent(timer: GrainTimer): boolean {
    return this.#timers.get(timer.method.name) === timer && this.#activation.worker.stage === 'running';
  }

  #ring(timer: GrainTimer): void {
    const activation = this.#activation;
    const { name } = timer.method;
    let access = timer.method.access;
    try {
      if (access !== FREE && activation.behaviour.mayInterleave?.(name, [])) access = FREE;
    } catch (error) {
      this.#ended(timer, { error });
      return;
    }
    const job: Job = { access, ticket: 0, during: timer.method, run: () => void this.#tick(timer, access) };
    activation.submit(job);
  }

  async #tick(timer: GrainTimer, access: Access): Promise<void> {
    if (!this.#isCurrent(timer)) return;
    const activation = this.#activation;
    activation.beginRequest(access);
    try {
      await functionOf(activation, timer.method).call(activation.instance);
      this.#ended(timer);
    } catch (error) {
      activation.extras?.stored?.noteEscaped(error);
      this.#ended(timer, { error });
    }
    activation.endRequest(access, timer.keepAlive === true);
  }

  #ended(timer: GrainTimer, failure?: { error: unknown }): void {
    const { worker, label } = this.#activation;
    const { name } = timer.method;
    if (failure) worker.reportError(`The timer ${label}.${name} threw`, [label], failure.error);
    if (!this.#isCurrent(timer)) return;
    if (timer.periodMs === undefined || timer.periodMs === Infinity) this.#timers.delete(name);
    else timer.timer.set(timer.periodMs);
  }
}
