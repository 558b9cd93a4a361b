// Where the page is not isolated, it posts its calls to the one worker in batches. This is the worker's end: it puts
// them in plain mailboxes, and decides when the replies that have gathered are posted back.

import type { Group } from '../../activation/group.js';
import type { PlainListener } from '../../activation/plain-dispatcher.js';
import type { PlainTransport, Recipient } from '../../activation/plain-transport.js';
import type { Silo } from '../../activation/silo.js';
import type { TurnTaker } from '../../activation/turns.js';
import { EMPTY } from '../../calls/transport.js';
import type { Port } from '../../platform/platform.js';
import { NOTICE, PAGE_ID, type Packet, REFUSED } from '../../protocol/header.js';
import type { Address, MethodInfo, TypeInfo } from '../../protocol/manifest.js';
import type { TraceRecord } from '../../trace/types.js';
import {
  ABORT,
  type Batch,
  BatchReader,
  BatchWriter,
  CANCEL,
  CREDIT,
  CREDIT_NOTICES,
  detach,
  NOTIFY,
  SEND,
  SEND_AGAIN,
} from '../batch.js';
import { post, type Report } from '../control.js';
import type { WorkerPlatform } from '../platform.js';
import type { WorkerClock } from './clock.js';
import { WaitReporter } from './waits.js';

/** A method with a turn this long is not trusted to keep finished replies waiting. */
const SLOW_MS = 1;
/** It is trusted again after this many quick turns. */
const PROBATION_TURNS = 64;
/** Or after this many, if it had long been quick: the pause was probably the machine's, and small batches stay small. */
const SHORT_PROBATION_TURNS = 2;
/** A batch this old may have cancellations queued behind it. */
const STALE_MS = 2;
/** No more notices than this stand before a reply. */
const MOST_UNREAD = 1024;
/** A running turn cannot hear that the page has caught up, so past MOST_UNREAD it may send this many a millisecond. */
const TRICKLE = 8;

export class PagePeer implements Recipient, PlainListener {
  readonly #silo: Silo;
  readonly #transport: PlainTransport;
  readonly #page: Port;
  readonly #clock: WorkerClock;
  readonly #waits: WaitReporter;
  readonly #reader = new BatchReader();
  readonly #writer: BatchWriter;
  /** By id, the handles of the calls that have no answer yet. Not a Map: a large one slows down as keys come and go. */
  readonly #handles = [0];
  /** By id, the arguments that came attached, which are of no use once their call has been answered. */
  readonly #attached = new Map<number, number>();
  #latest: Pick<Address, 'type' | 'key'> | undefined;
  /** By method: its quick turns in a row, and how many it needs to be trusted. */
  readonly #records = new WeakMap<MethodInfo, { quick: number; needed: number }>();
  /** Grains that have come or gone since the page was last told. It names them if this worker is lost. */
  readonly #changes = new Map<string, boolean>();
  /** A call that came alone has no other replies to wait for. */
  #loneId = 0;
  #groups = 0;
  /** Undefined while nobody traces. */
  #trace: TraceRecord[] | undefined;
  /** Notices that the page may not have read yet. */
  #unread = 0;
  #trickle = 0;
  #trickledAt = 0;

  constructor(silo: Silo, transport: PlainTransport, platform: WorkerPlatform, clock: WorkerClock) {
    this.#silo = silo;
    this.#transport = transport;
    this.#page = platform.page;
    this.#clock = clock;
    this.#waits = new WaitReporter(platform, silo.caller);
    this.#writer = new BatchWriter((batch, transfers) => {
      this.#postChanges();
      post(this.#page, 'batch', batch, transfers);
    });
    silo.outOfBand.attach = this.#writer.attach;
    transport.peer = this;
  }

  // From the page.

  /** At the start of a task. */
  accept(batch: Batch): void {
    const { platform, loop, outOfBand, types } = this.#silo;
    const transport = this.#transport;
    const frame = this.#reader.open(batch);
    const isFresh = frame.ageAt(platform.wallClock()) <= STALE_MS;
    if (batch[2]) {
      detach(batch, outOfBand);
      for (const [payloadId, , , callId] of batch[2]) if (callId !== 0) this.#attached.set(callId, payloadId);
    }
    for (let keys = 0, frames = 0; !frame.isDone; frame.advance()) {
      const { what, id, offset } = frame;
      this.#loneId = frames++ === 0 ? id : 0;
      if (what === SEND)
        this.#latest = { type: types[frame.long] as TypeInfo, key: batch[1]?.[keys++] as string };
      if (what <= SEND_AGAIN) this.#deliver(frame);
      else if (what === NOTIFY) transport.add(frame.short, id, frame.flags, frame, offset);
      else if (what === CREDIT) this.#unread = Math.max(this.#unread - CREDIT_NOTICES, 0);
      else this.#change(this.#handles[id] as number, frame);
    }
    transport.outboxes.flush();
    if (isFresh) loop.resume();
    else loop.wakeLater();
  }

  #deliver(frame: BatchReader): void {
    const { id, short: method, flags } = frame;
    const header = { id, callerId: PAGE_ID, sender: 0, method, flags };
    const handle = this.#transport.deliver(header, this.#latest as Address, frame, frame.offset);
    this.#handles[id] = handle;
    if (handle < 0) this.add(REFUSED, id, handle, EMPTY);
  }

  #change(handle: number, frame: BatchReader): void {
    // The call's reply is on its way.
    if (!handle) return;
    if (frame.what === CANCEL) this.#transport.cancel(handle, undefined, frame.long);
    else if (frame.what === ABORT) this.#transport.abort(handle, frame, frame.offset);
    else this.#transport.consume(handle, frame.long);
  }

  // To the page.

  hasRoom(): boolean {
    return this.#unread < MOST_UNREAD || this.#trickle-- > 0;
  }

  add(kind: number, id: number, flags: number, packet: Packet): void {
    if (kind >= NOTICE) this.#unread++;
    else this.#handles[id] = 0;
    if (kind < NOTICE && this.#attached.size > 0) {
      this.#silo.outOfBand.discard(this.#attached.get(id) ?? -1);
      this.#attached.delete(id);
    }
    this.#writer.add(kind, id, flags, 0, 0, packet);
    if (kind < REFUSED && id === this.#loneId) this.#writer.flush();
  }

  /** After a notice. A callback should reach the page while the turn that calls it still runs. */
  flushSoon(): void {
    const now = this.#silo.platform.pacing.now();
    if (now - this.#trickledAt < SLOW_MS) return;
    this.#trickledAt = now;
    this.#trickle = TRICKLE;
    this.#postReplies();
  }

  #postChanges(): void {
    if (this.#changes.size === 0) return;
    post(this.#page, 'activations', new Map(this.#changes));
    this.#changes.clear();
  }

  #postReplies(): void {
    this.#postChanges();
    this.#writer.flush();
  }

  flush(): void {
    this.#postReplies();
    if (this.#trace?.length) post(this.#page, 'traced', this.#trace.splice(0));
  }

  get isTracing(): boolean {
    return this.#trace !== undefined;
  }

  setTracing(isOn: boolean): void {
    this.flush();
    this.#trace = isOn ? [] : undefined;
  }

  inspect(): Report {
    this.flush();
    return { ...this.#transport.totals, activations: this.#groups };
  }

  // From the dispatcher.

  noteGroup({ activation: { label, behaviour } }: Group, isHere: boolean): void {
    this.#groups += isHere ? 1 : -1;
    if (behaviour.grainClass) this.#changes.set(label, isHere);
  }

  beginTurn(method: MethodInfo): void {
    const record = this.#records.get(method);
    if (!record || record.quick < record.needed) this.#postReplies();
  }

  endTurn({ type, key, requests: { during: method } }: TurnTaker, at: number, durationMs: number): void {
    this.#trace?.push([
      at + this.#clock.offsetMs,
      this.#silo.workerId,
      type.index,
      key,
      durationMs,
      method.name,
    ]);
    const record = this.#records.get(method);
    if (durationMs > SLOW_MS) {
      const needed = record && record.quick > PROBATION_TURNS ? SHORT_PROBATION_TURNS : PROBATION_TURNS;
      this.#records.set(method, { quick: 0, needed });
    } else if (!record) {
      this.#records.set(method, { quick: 1, needed: 1 });
    } else if (record.quick <= PROBATION_TURNS) {
      record.quick++;
    }
  }

  idle(): void {
    this.flush();
  }

  pause(): void {
    this.#waits.watch();
    this.flush();
  }
}
