// The caller's side. A transaction may have to run again, and must then still come before its sender's later calls.
// So while one is out, those wait here, in a line for each sender and grain. That costs little, since the grain could
// run nothing beside the transaction anyway.

import { GrainmillError } from '../base/error.js';
import { Fifo } from '../base/fifo.js';
import type { Call } from '../calls/call.js';
import type { Caller } from '../calls/caller.js';
import type { Detour } from '../calls/detour.js';
import type { Endpoint } from '../calls/endpoint.js';
import { MOST_HELD_BYTES, overloaded, refused } from '../calls/refused.js';
import { keep } from '../calls/transport.js';
import type { Encoded } from '../codec/index.js';
import { Timer } from '../platform/timer-queue.js';
import { FOR_PEER, MAILBOX_FULL } from '../protocol/header.js';
import { FREE, SHARED, SYSTEM, unlisted } from '../protocol/manifest.js';
import { type ReceiptDesk, ReceiptSlot, Runs } from './runs.js';

/** A line that has been empty for one to two of these is dropped, and its receipt is deleted. */
const LINGERING_MS = 250;

interface Line {
  readonly slot: ReceiptSlot;
  readonly held: Fifo<[Call, Encoded]>;
  /** The transaction that is out. */
  front: Call | undefined;
  movedAt: number;
  /** Takes it out of `Lines`. */
  drop(): void;
}

const sizeOf = ({ length, foreignBytes }: Encoded) => length + foreignBytes;

function isRoot({ method, extras }: Call): boolean {
  const { ticket, digest, reading } = extras?.envelope ?? {};
  return method.isTransaction === true && (ticket ?? digest ?? reading) === undefined;
}

export class Lines implements Detour {
  readonly #caller: Caller;
  readonly #desk: ReceiptDesk;
  /** By sender, and then by the grain's label. */
  readonly #lines = new Map<unknown, Map<unknown, Line>>();
  readonly #all = new Set<Line>();
  readonly #sweep: Timer;
  #heldBytes = 0;

  constructor(caller: Caller, desk: ReceiptDesk) {
    this.#caller = caller;
    this.#desk = desk;
    this.#sweep = new Timer(caller.thread.platform.timers, () => this.flush(LINGERING_MS), true);
    caller.filtered.add((error) => {
      for (const { held, front } of this.#all) {
        for (const [call] of held.remove(() => true)) caller.abandon(call, error);
        if (front) caller.abandon(front, error);
      }
    });
  }

  take(call: Call, encoded: Encoded): boolean {
    if (!call.method.isTransaction && this.#all.size === 0) return false;
    const { target, method } = call;
    const begins = isRoot(call);
    const sender = target.from?.label || target.from;
    // A stateless grain's calls have no order, so each has a line to itself.
    const name = target.type.placement === SHARED ? call : target.label;
    let line = this.#lines.get(sender)?.get(name);
    // A peer that sends a ticket has kept a line itself.
    const isPassing = call.flags & FOR_PEER && call.extras?.envelope?.ticket;
    const overtakes = method.access === FREE && target.type.access !== FREE;
    if (!begins && (!line?.front || overtakes || isPassing)) return false;
    line ??= this.#open(sender, name, call);
    if (line.held.length >= target.type.maxQueuedCalls) throw refused(call.label, target.type, MAILBOX_FULL);
    if (this.#heldBytes > 0 && this.#heldBytes + sizeOf(encoded) > MOST_HELD_BYTES)
      throw overloaded(
        call.label,
        `${MOST_HELD_BYTES} bytes would wait behind transactions. Await those first`,
      );
    this.#heldBytes += sizeOf(encoded);
    line.held.push([call, { ...encoded, ...keep(encoded) }]);
    call.extend().stillMs = () => this.#stillMs(line);
    if (line.front) return true;
    // A sender that moved meanwhile would begin another line.
    target.from?.retain(undefined);
    this.#advance(line);
    return true;
  }

  #stillMs({ front, movedAt }: Line): number {
    const { queues, thread } = this.#caller;
    return Math.min(thread.platform.timers.now() - movedAt, front ? queues.stillMs(front) : Infinity);
  }

  #open(sender: unknown, name: unknown, { target }: Call): Line {
    const lines = this.#lines.get(sender) ?? new Map<unknown, Line>();
    const drop = () => {
      this.#all.delete(line);
      if (lines.delete(name) && lines.size === 0) this.#lines.delete(sender);
    };
    const slot = new ReceiptSlot(this.#caller.thread.platform, this.#desk, target);
    const line: Line = { slot, held: new Fifo(), front: undefined, movedAt: 0, drop };
    this.#lines.set(sender, lines.set(name, line));
    this.#all.add(line);
    return line;
  }

  /** Sends the held calls, up to and with the next transaction. */
  #advance(line: Line): void {
    const caller = this.#caller;
    const ended = line.front;
    line.front = undefined;
    line.movedAt = caller.thread.platform.timers.now();
    for (let next = line.held.shift(); next; next = line.held.shift()) {
      const [call, encoded] = next;
      this.#heldBytes -= sizeOf(encoded);
      call.extend().stillMs = undefined;
      if (call.isSettled || !isRoot(call)) {
        caller.resume(call, encoded);
        continue;
      }
      line.front = call;
      // A microtask, since no call may be made while a reply is being read.
      new Runs(caller, line.slot, call, encoded, () => queueMicrotask(() => this.#advance(line))).send();
      return;
    }
    ended?.target.from?.release(undefined);
    if (caller.isStopping) this.flush();
    else if (!this.#sweep.isSet) this.#sweep.set(LINGERING_MS);
  }

  /** Drops the lines that have been empty for this long. */
  flush(emptyMs = 0): void {
    const now = this.#caller.thread.platform.timers.now();
    const empty = [...this.#all].filter(({ front }) => !front);
    const old = empty.filter(({ movedAt }) => now - movedAt >= emptyMs);
    for (const line of old) line.drop();
    if (old.length < empty.length) this.#sweep.set(LINGERING_MS);
    const receipts = old.flatMap(({ slot }) => slot.takeWritten());
    if (receipts.length > 0) this.#desk.forget(receipts);
  }
}

/** For a thread of a runtime, any of whose workers can reach the storage. */
export function linesOf(thread: Endpoint): Lines {
  const ask = (...args: unknown[]) => {
    if (thread.ending.signal.aborted) return Promise.reject(new GrainmillError('STOPPED', 'It has stopped.'));
    const target = thread.tasksOf('default');
    const options = { timeoutMs: Infinity, outlastsStop: true };
    return thread.caller.send(target, unlisted(SYSTEM, FREE), args, options) as Promise<never>;
  };
  // A receipt that is not deleted now is when it has grown old.
  const forget: ReceiptDesk['forget'] = (receipts) =>
    void ask(
      'forget',
      receipts.map(([, line]) => line),
    ).catch(() => {});
  return new Lines(thread.caller, { bar: (_target, line, serial) => ask('bar', line, serial), forget });
}
