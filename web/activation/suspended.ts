import { GrainmillError } from '../base/error.js';
import { List, type Listed } from '../base/list.js';
import { Countdown } from '../platform/countdown.js';
import { Timer } from '../platform/timer-queue.js';
import { FREE, type MethodInfo } from '../protocol/manifest.js';
import type { ActivationView, Awaiting } from './request.js';

/** A request is not called stuck before it has lasted this long, however impatient the others were. */
const STUCK_MS = 1000;

type Supervised = Pick<ActivationView, 'host' | 'behaviour' | 'label'> & {
  abandon(error: GrainmillError): void;
};

/** A request, or `onActivate`, that has not ended in its first turn. */
export interface Suspended extends Listed<Suspended> {
  readonly request: Awaiting;
  /** On the clock of `timers`. */
  readonly beganAt: number;
  readonly clears: number;
  /** Ends it with this error. */
  fail(error: unknown): void;
  /** False if it has ended before. */
  end(): boolean;
  /** Set once it has been found to keep calls waiting. */
  report: Timer | undefined;
}

/** All that is suspended in one activation. It notices what takes too long. */
export class SuspendedList extends List<Suspended> {
  readonly #activation: Supervised;

  constructor(activation: Supervised) {
    super();
    this.#activation = activation;
  }

  /** Without `fail` it has a time limit of its own, and is here only so that its context is known. */
  watch(request: Awaiting, fail?: (error: unknown) => void): Suspended {
    const { host, behaviour } = this.#activation;
    const { requestLimitMs } = behaviour;
    const limit =
      fail && requestLimitMs < Infinity
        ? new Countdown(host.platform.timers, requestLimitMs, () => this.#overran(request.method))
        : undefined;
    let hasEnded = false;
    const end = () => {
      if (hasEnded) return false;
      hasEnded = true;
      this.remove(suspended);
      limit?.cancel();
      suspended.report?.clear();
      return true;
    };
    // The turn's time saves reading the clock, but on a simulated platform it is from another.
    const { timers, pacing } = host.platform;
    const beganAt = timers === pacing ? host.dispatcher.turns.now : timers.now();
    const suspended: Suspended = {
      request,
      beganAt,
      clears: request.clears ?? host.settings.clears,
      fail: fail ?? end,
      end,
      report: undefined,
      earlier: undefined,
      later: undefined,
    };
    this.add(suspended);
    return suspended;
  }

  #overran({ name }: MethodInfo): void {
    const { host, behaviour, label } = this.#activation;
    const message =
      `${label}.${name} ran past requestLimitMs (${behaviour.requestLimitMs}), so its activation was abandoned ` +
      'with whatever it had not saved. If it needs longer, raise the limit.';
    host.report({ kind: 'stuck-request', message, grains: [label] });
    this.#activation.abandon(new GrainmillError('TIMEOUT', message));
  }

  /** The one request that is suspended. Undefined if there are none, or several. */
  get only(): Awaiting | undefined {
    let only: Awaiting | undefined;
    for (let each = this.last; each; each = each.earlier) {
      if (each.request.isHeldBack) continue;
      // A stream that a deactivation closes during a step is in the list twice.
      if (only && only !== each.request) return undefined;
      only = each.request;
    }
    return only;
  }

  /** The lowest count of clears that any of them works under. */
  get clears(): number | undefined {
    let lowest = this.last?.clears;
    if (this.#activation.host.settings.clears === 0) return lowest;
    for (let each = this.last; each; each = each.earlier) lowest = Math.min(lowest as number, each.clears);
    return lowest;
  }

  failAll(error: unknown): void {
    while (this.last) this.last.fail(error);
  }

  /** A call has timed out before it could start. Reports what kept it waiting, if that was one request. */
  noteTimeout(timeoutMs: number): void {
    const { host, label } = this.#activation;
    let oldest: Suspended | undefined;
    for (let each = this.last; each; each = each.earlier) if (each.request.access !== FREE) oldest = each;
    if (!oldest || oldest.report || host.isInCycle(label)) return;
    const ageMs = host.platform.timers.now() - oldest.beganAt;
    if (ageMs < timeoutMs / 2) return;
    const who = `${label}.${oldest.request.method.name}`;
    const message =
      `${who} has not ended, and calls have timed out behind it. If it waits for one of them, let that one ` +
      'interleave. Otherwise give the grain a requestLimitMs.';
    const report = () => host.report({ kind: 'stuck-request', message, grains: [label] }, who);
    oldest.report = new Timer(host.platform.timers, report, true);
    if (ageMs >= STUCK_MS) report();
    else oldest.report.set(STUCK_MS - ageMs);
  }
}
