import { Timer } from '../platform/timer-queue.js';
import { FREE, type MethodInfo, ORDINARY } from '../protocol/manifest.js';
import type { TimerOptions } from './grain.js';
import { callMethod, methodNamed } from './invoke.js';
import type { ActivationView, Request } from './request.js';

export type SavedTimer = [method: string, options: TimerOptions];

interface GrainTimer extends TimerOptions {
  method: MethodInfo;
  timer: Timer;
}

/** An activation's timers. A tick is a request, and the next is timed from its end. */
export class GrainTimers {
  readonly #activation: ActivationView;
  readonly #timers = new Map<string, GrainTimer>();

  constructor(activation: ActivationView) {
    this.#activation = activation;
  }

  set(name: string, options: TimerOptions): void {
    const { host } = this.#activation;
    const method = methodNamed(this.#activation, name);
    this.clear(name);
    const timer = new Timer(host.platform.timers, () => this.#ring(entry));
    const entry: GrainTimer = { ...options, method, timer };
    this.#timers.set(name, entry);
    timer.set(options.dueMs);
  }

  get hasOneShot(): boolean {
    return [...this.#timers.values()].some(({ periodMs = Infinity }) => periodMs === Infinity);
  }

  clear(name: string): void {
    this.#timers.get(name)?.timer.clear();
    this.#timers.delete(name);
  }

  clearAll(): void {
    for (const name of this.#timers.keys()) this.clear(name);
  }

  save(): SavedTimer[] {
    const now = this.#activation.host.platform.timers.now();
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

  #isCurrent(entry: GrainTimer): boolean {
    return this.#timers.get(entry.method.name) === entry && !this.#activation.host.stage;
  }

  #ring(entry: GrainTimer): void {
    const { method } = entry;
    let { access } = method;
    try {
      if (access !== FREE && this.#activation.behaviour.mayInterleave?.(method.name, [])) access = FREE;
    } catch (error) {
      this.#ended(entry, true, error);
      return;
    }
    let hasRun = false;
    const tick: Request = {
      kind: 'tick',
      context: undefined,
      isReadOnly: method.isReadOnly,
      method,
      access: method.isTransaction ? ORDINARY : access,
      ticket: method.isTransaction ? {} : undefined,
      place: 0,
      awaits: 0,
      turns: 0,
      get isUse() {
        return hasRun && entry.keepAlive === true;
      },
      perform: (activation) => {
        hasRun = this.#isCurrent(entry);
        return hasRun ? callMethod(activation, tick, []) : undefined;
      },
      settle: (_scope, hasFailed, value) => this.#ended(entry, hasFailed, value),
    };
    this.#activation.requests.submit(tick);
  }

  #ended(entry: GrainTimer, hasFailed: boolean, error: unknown): void {
    const { host, label } = this.#activation;
    const { name } = entry.method;
    if (hasFailed) host.reportError(`The timer ${label}.${name} threw`, [label], error);
    if (!this.#isCurrent(entry)) return;
    if (entry.periodMs === undefined || entry.periodMs === Infinity) this.#timers.delete(name);
    else entry.timer.set(entry.periodMs);
  }
}
