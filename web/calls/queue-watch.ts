// `callTimeoutMs` is for calls that are stuck, and not for those that wait their turn. A caller cannot see a queue, which
// may hold other threads' calls. So workers that are starting calls say so now and then, in a `Pulse`, and name the
// grains where something holds the queue. A worker that says nothing excuses nothing, so every stuck call times out.

import type { TimerQueue } from '../platform/timer-queue.js';
import type { Pulse } from '../protocol/diagnostic.js';
import type { Call } from './call.js';
import type { Transport } from './transport.js';

/** What one thread has heard about the runtime's queues. Times are on the clock of `timers`. */
export class QueueWatch {
  /** Each is called after every pulse. */
  readonly listeners = new Set<() => void>();
  /** The latest of each worker. */
  readonly #pulses = new Map<number, Pulse & { at: number }>();
  readonly #timers: TimerQueue;
  readonly #transport: Transport;

  constructor(timers: TimerQueue, transport: Transport) {
    this.#timers = timers;
    this.#transport = transport;
  }

  hear(pulse: Pulse): void {
    this.#pulses.set(pulse.workerId, { ...pulse, at: this.#timers.now() });
    for (const listener of this.listeners) listener();
  }

  forget(lostWorkerId: number): void {
    this.#pulses.delete(lostWorkerId);
  }

  /** The worker that serves the call says that it has been running for this long. */
  noteStarted(call: Call, ageMs: number): void {
    call.extend().startedAt = this.#timers.now() - ageMs;
    call.options?.onStarted?.(ageMs);
  }

  /** How long ago the call started or, if it waits, its queue last moved. Infinity if neither is known. */
  stillMs(call: Call): number {
    const { target, extras, handle } = call;
    const now = this.#timers.now();
    if (extras?.stillMs) return extras.stillMs();
    if (extras?.startedAt !== undefined) return now - extras.startedAt;
    const server = this.#pulses.size > 0 && this.#transport.serverOf?.(handle, target);
    let stillMs = Infinity;
    for (const { workerId, scheduler, held, at } of this.#pulses.values())
      if (server ? workerId === server : scheduler === target.type.scheduler)
        stillMs = Math.min(stillMs, now - at + (held.get(target.label) ?? 0));
    return stillMs;
  }
}
