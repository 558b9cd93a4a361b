// Calls that cannot leave yet wait here, in a lane for each grain: while there is no connection, and behind a
// transaction. That may have to be sent again, and must then still come before its sender's later calls.
//
// All runs of a transaction have one id, under which its commit stores the result. Before a later run starts, the
// grain's object gives that result, or makes sure that the earlier runs never commit.

import { NOT_STARTED } from '../calls/call-errors.js';
import type { CodecOptions } from '../codec/index.js';
import type { Platform } from '../platform/platform.js';
import { Timer } from '../platform/timer-queue.js';
import { rerunCauseOf, type Ticket } from '../protocol/ticket.js';
import { disconnected } from '../remote/line.js';
import { type MethodRules, MOST_RUNS, nameOfMethod } from '../remote/socket.js';
import { lineName } from '../transactions/receipt-names.js';
import type { ClientCall, ClientTarget as Target } from './call.js';

/** A client, as its lanes see it. */
export interface LaneOwner {
  readonly platform: Pick<Platform, 'timers' | 'wallClock' | 'randomId'>;
  readonly codec: CodecOptions;
  forward(call: ClientCall): void;
  /** The stored result of this transaction is needed no more. */
  forget(target: Target, id: string): void;
}

interface Lane {
  readonly calls: Set<ClientCall>;
  /** Its first call is a transaction that is out, or is about to be sent again. */
  isHeld?: boolean;
}

export class Lanes {
  readonly #owner: LaneOwner;
  readonly #lanes = new Map<Target, Lane>();
  /** Undefined while there is no connection. */
  #rules: MethodRules | undefined;
  /** How far the server's clock is ahead. A receipt is kept for some time from when its id was made. */
  #skewMs = 0;

  constructor(owner: LaneOwner) {
    this.#owner = owner;
  }

  open(rules: MethodRules, serverTime: number): void {
    this.#rules = rules;
    this.#skewMs = serverTime - this.#owner.platform.wallClock();
    for (const target of [...this.#lanes.keys()]) this.#advance(target);
  }

  /** With an error, the calls that wait fail. */
  close(error?: Error): void {
    this.#rules = undefined;
    for (const { calls } of error ? [...this.#lanes.values()] : [])
      for (const call of [...calls].reverse()) call.answer(true, error);
  }

  #ruleOf({ target, method, digest }: ClientCall) {
    return digest === undefined ? this.#rules?.[nameOfMethod(target.type.name, method.name)] : undefined;
  }

  /** Throws NOT_COPYABLE. */
  add(call: ClientCall): void {
    const { target } = call;
    const rule = this.#ruleOf(call);
    const lane = this.#lanes.get(target);
    if (this.#rules && (rule === 'overtakes' || !(rule || lane))) {
      this.#owner.forward(call);
      return;
    }
    call.copyInput(this.#owner.codec);
    this.#lanes.set(target, lane ?? { calls: new Set() });
    this.#lanes.get(target)?.calls.add(call);
    this.#hold(call);
    this.#advance(target);
  }

  #hold(call: ClientCall): void {
    call.watch(() => call.answer(true, NOT_STARTED));
    call.onAnswer ??= () => this.#remove(call);
  }

  #remove(call: ClientCall): undefined {
    const lane = this.#lanes.get(call.target);
    if (lane?.calls.delete(call) && lane.calls.size === 0) this.#lanes.delete(call.target);
  }

  #advance(target: Target): void {
    const lane = this.#lanes.get(target);
    for (const call of lane?.calls ?? []) {
      if (!lane || lane.isHeld || !this.#rules) return;
      if (call.isSettled) continue;
      if (this.#ruleOf(call) === 'transaction') this.#run(call, lane);
      else this.#remove(call);
      this.#owner.forward(call);
    }
  }

  /** For a transaction that is about to be sent, for the first time or again. */
  #run(call: ClientCall, lane: Lane): void {
    const { platform } = this.#owner;
    const { target } = call;
    const { id = lineName(platform.wallClock() + this.#skewMs, platform.randomId()), run = 0 } =
      call.ticket ?? {};
    const release = () => {
      pause.clear();
      lane.isHeld = false;
      target.movedAt = platform.timers.now();
      this.#advance(target);
    };
    const pause = new Timer(platform.timers, release);
    call.ticket = { id, run: run + 1 } as Ticket;
    call.isCommitting = lane.isHeld = true;
    call.onAnswer = (hasFailed, value) => {
      const { code } = Object(hasFailed && value);
      const wasOut = call.isCommitting;
      const isLost = code === 'DISCONNECTED';
      call.isCommitting = false;
      if (wasOut && (isLost || rerunCauseOf(value)) && !call.isCancelled && run + 1 < MOST_RUNS) {
        this.#hold(call);
        pause.set(2 ** run * 10);
        return 'again';
      }
      if (!hasFailed && run === 0) this.#owner.forget(target, id);
      this.#remove(call);
      // A microtask, since no call may be made while a reply is being read.
      queueMicrotask(release);
      // These say that this run did not start, and nothing about an earlier one.
      const isRefused = value === NOT_STARTED || code === 'DENIED' || code === 'OVERLOADED';
      return isLost || (code !== 'STOPPED' && (!wasOut || (run > 0 && isRefused)))
        ? disconnected(call.label)
        : undefined;
    };
  }
}
