// The serving side of calls/queue-watch.ts. A call that starts only sets a flag here. All else is found out by a
// timer, which runs only while calls keep starting.

import type { Caller } from '../calls/caller.js';
import { Timer } from '../platform/timer-queue.js';
import type { Pulse } from '../protocol/diagnostic.js';
import { FREE, type TypeInfo } from '../protocol/manifest.js';
import type { Group } from './group.js';
import type { Awaiting } from './request.js';

const PULSES_PER_TIMEOUT = 16;

type Inactive = Map<string, [since: number, requests?: { hasServed: boolean }]>;
type Running = Pick<Awaiting, 'noteRunning'>;

/** Tells every thread that this silo's queues move, and each caller how long its call has been running. */
export class PulseSender {
  /** Calls whose replies wait for an output gate, and since when. */
  readonly gated = new Map<Running, number>();
  /** The groups that may be holding their queue. Most grains are at rest, and a survey must not visit them all. */
  readonly surveyed = new Set<Group>();
  readonly #caller: Caller;
  readonly #send: (pulse: Pulse) => void;
  readonly #isFenced: () => boolean;
  readonly #periodMs: number;
  readonly #timer: Timer;
  /** The start that each call's caller was last told of. */
  readonly #told = new WeakMap<Running, number>();
  /** By label, since when a grain that is not active here has made no progress, and its activation's requests then. */
  #inactive: Inactive = new Map();
  /** The scheduler of the latest call to start. Undefined if none has since the last pulse. */
  #scheduler: number | undefined;
  /** Whether the latest survey found a queue held. */
  #wasHeld = false;

  constructor(caller: Caller, send: (pulse: Pulse) => void, isFenced: () => boolean) {
    const { platform, settings } = caller.thread;
    this.#caller = caller;
    this.#send = send;
    this.#isFenced = isFenced;
    this.#periodMs = settings.callTimeoutMs / PULSES_PER_TIMEOUT;
    this.#timer = new Timer(platform.timers, () => this.#ring(), true);
    // A grain here may await calls that are queued on another worker.
    caller.queues.listeners.add(() => caller.awaited > 0 && this.#arm());
  }

  noteStart({ scheduler }: TypeInfo): void {
    if (this.#scheduler === undefined && !this.#timer.isSet) {
      this.#scheduler = scheduler;
      // The callers behind a request that took long have little time left, and this turn may be long too.
      if (this.#wasHeld) this.#ring();
      this.#arm();
    }
    // Also after that pulse, so that another follows the turn.
    this.#scheduler = scheduler;
  }

  /** For a grain whose calls are forwarded: its queue at the other host moved this long ago. */
  noteMoved(type: TypeInfo, key: string, stillMs: number): void {
    this.#inactive.set(`${type.name}/${key}`, [this.#caller.thread.platform.timers.now() - stillMs]);
    this.noteStart(type);
  }

  #arm(): void {
    if (!this.#timer.isSet && this.#periodMs < Infinity) this.#timer.set(this.#periodMs);
  }

  #ring(): void {
    if (this.#isFenced()) return;
    const { workerId, platform } = this.#caller.thread;
    const now = platform.timers.now();
    const scheduler = this.#scheduler;
    const held = this.#survey(now);
    this.#wasHeld = held.size > 0;
    if (scheduler !== undefined) {
      this.#scheduler = undefined;
      this.#arm();
      const pulse = { workerId, scheduler, held };
      this.#caller.queues.hear(pulse);
      this.#send(pulse);
    }
  }

  /** Tells the callers of running calls, and gives for each grain whose queue is held how long it has been. */
  #survey(now: number): Pulse['held'] {
    const tell = (call: Running, since: number) => {
      if (since < (this.#told.get(call) ?? -Infinity) + this.#periodMs / 2) return;
      this.#told.set(call, since);
      call.noteRunning?.(now - since);
    };
    const excused = this.#awaitingQueues(now);
    const held = new Map<string, number>();
    const inactive: Inactive = new Map();
    for (const group of this.surveyed) {
      const { activation, isDue } = group;
      if (activation.isActive && !activation.requests.hasSuspended) group.setSurveyed(false);
      let heldSince: number | undefined;
      for (let each = activation.requests.oldestSuspended; each; each = each.later) {
        const { beganAt } = each;
        tell(each.request, Math.max(beganAt, excused.get(activation.requests) ?? beganAt));
        if (each.request.access !== FREE) heldSince = beganAt;
      }
      // One that is due waits only for this worker.
      if (!activation.isActive && !(isDue && heldSince === undefined)) {
        const [since, earlier] = this.#inactive.get(activation.label) ?? [];
        // A grain that is waiting to leave still serves its queue, and so does one that leaves after each call.
        const hasMoved =
          earlier === activation.requests
            ? activation.phase === 'draining' && heldSince !== undefined
            : earlier?.hasServed;
        heldSince = (hasMoved ? undefined : since) ?? heldSince ?? now - this.#periodMs;
        inactive.set(activation.label, [heldSince, activation.requests]);
      }
      if (heldSince !== undefined) held.set(activation.label, now - heldSince);
    }
    this.#inactive = inactive;
    for (const [call, since] of this.gated) tell(call, since);
    return held;
  }

  /** The grains with a call out whose queue has moved since it was made, and when it last did. */
  #awaitingQueues(now: number): Map<unknown, number> {
    const { sent, queues, thread } = this.#caller;
    const movedAt = new Map<unknown, number>();
    for (const call of sent.values()) {
      const { bucket, target, handle } = call;
      const requests = target.from?.requests;
      if (!bucket?.ageMs || movedAt.has(requests) || thread.transport.stageOf(handle) === 'answered')
        continue;
      const stillMs = queues.stillMs(call);
      if (stillMs < bucket.ageMs) movedAt.set(requests, now - stillMs);
    }
    return movedAt;
  }
}
