// A socket to one grain's object, for the calls of another grain or of the app's own Worker. It is opened for the
// first call, and closed when it has been idle for a while.

import type { RuntimeSender } from '../../calls/runtime-sender.js';
import { Timer, type TimerQueue } from '../../platform/timer-queue.js';
import type { Forwardable, RemoteGrain } from '../../remote/forwarder.js';
import type { Handlers } from '../../remote/frames.js';
import { Line } from '../../remote/line.js';
import type { LinkThread } from '../../remote/link.js';
import { MOST_SERVER_FRAME_BYTES, type Socket } from '../../remote/socket.js';
import type { FromHome, Objects } from './engine.js';

export interface Dialer {
  readonly thread: LinkThread;
  readonly timers: TimerQueue;
  readonly objects: Objects;
  readonly lingerMs: number;
  /** The name of the object that calls, which can be woken. The app's own Worker has none. */
  readonly name?: string | undefined;
  /** By grain. Each takes itself out when it ends. */
  readonly lines: Map<string, OutgoingLine>;
  /** A call has had its answer, or has gone to sleep. */
  onChange?(grain: string): void;
}

export class OutgoingLine {
  readonly grain: RemoteGrain;
  readonly #dialer: Dialer;
  readonly #line: Line;
  readonly #lingering: Timer;
  /** By id, the calls that have been asked to sleep, and whether they do. */
  readonly #sleeping = new Map<number, boolean>();
  #socket: Socket | undefined;

  constructor(dialer: Dialer, name: string, sender?: RuntimeSender) {
    const onIdle = () => {
      this.#sleeping.clear();
      if (dialer.lines.get(name) === this) this.#lingering.set(dialer.lingerMs);
      dialer.onChange?.(name);
    };
    const handlers: Handlers<FromHome> = {
      asleep: (id) => {
        this.#sleeping.set(id, true);
        dialer.onChange?.(name);
      },
    };
    this.grain = { offer: name, sender, out: new Set(), parked: 0, bounced: [], onIdle };
    this.#dialer = dialer;
    this.#line = new Line(dialer.thread, MOST_SERVER_FRAME_BYTES, handlers);
    this.#line.forwarder.onUnobserved = () => this.grain.out.size === 0 && onIdle();
    this.#lingering = new Timer(dialer.timers, () => this.#isIdle && this.end());
    dialer.lines.set(name, this);
    this.#line.send('hello', name, dialer.name);
    void this.#open(name);
  }

  get #isIdle(): boolean {
    return this.grain.out.size === 0 && !this.#line.forwarder.hasObservers;
  }

  async #open(name: string): Promise<void> {
    try {
      const onMessage = (data: unknown) => this.#line.receive(data);
      this.#socket = await this.#dialer.objects.dialerOf(name)({ onMessage, onClosed: () => this.end() });
      if (this.#dialer.lines.get(name) === this) this.#line.open(this.#socket);
      else this.#socket.close();
    } catch (error) {
      this.#dialer.thread.reportError(`The object of ${name} could not be reached`, [], error);
      this.end();
    }
  }

  forward(call: Forwardable): void {
    this.#line.forwarder.forward(call, this.grain);
    if (this.grain.out.size === 0) this.grain.onIdle();
  }

  forget(id: string): void {
    this.#line.send('forget', id);
  }

  /** For a grain that is idle. True once all its calls sleep, which only those can that wait for a change. */
  putToSleep(): boolean {
    if (this.grain.parked < this.grain.out.size) return false;
    for (const { id } of this.grain.out) {
      if (this.#sleeping.has(id)) continue;
      this.#sleeping.set(id, false);
      this.#line.send('sleep', id);
    }
    return [...this.grain.out].every(({ id }) => this.#sleeping.get(id));
  }

  /** The other grain may have changed. A wake may overtake the news that a call sleeps, so all that watch it end. */
  wake(): void {
    for (const { id, call } of [...this.grain.out])
      if (call.digest !== undefined) this.#line.forwarder.abandon(id, false, undefined);
  }

  end(errorOf?: () => Error): void {
    const { lines } = this.#dialer;
    if (lines.get(this.grain.offer as string) === this) lines.delete(this.grain.offer as string);
    this.#lingering.clear();
    this.#socket?.close();
    this.#line.end(errorOf);
  }
}
