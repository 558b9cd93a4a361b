// A worker's call to one of its own grains mostly starts at once and ends soon, so it need not pass through the region.
//
// Such a near call waits in one place here, and starts at the dispatcher's next step. Its reply waits in another. Whenever
// that will not do, the call gets the block that it would have had, and goes on as any other. So does every near call that
// is still open when the loop pauses. The page therefore finds all calls that have lasted in the region.

import type { CallHeader, Delivery } from '../activation/mailbox.js';
import { ServedCall } from '../activation/served-call.js';
import { copyBytes } from '../base/bytes.js';
import type { Call } from '../calls/call.js';
import type { Caller } from '../calls/caller.js';
import { refused } from '../calls/refused.js';
import { type CallStage, EMPTY, keep, type Receiver } from '../calls/transport.js';
import { type Source, sourceOf } from '../codec/index.js';
import { DROPPED, NO_ROOM, type Packet, SMALLEST_PAYLOAD } from '../protocol/header.js';
import { type Address, MOVABLE } from '../protocol/manifest.js';
import { ARRIVED, COMPLETED, DEQUEUED } from './index.js';
import type { OwnerView } from './owner-view.js';
import type { RegionGroup } from './region-group.js';
import { RegionTransport } from './region-transport.js';

/** Beside a longer value, the region costs little. */
const MOST_BYTES = 1024;
/** Where a reply lies in the buffer. Calls take turns with the two places before it: reading one may send the next. */
const REPLY_AT = 2 * MOST_BYTES;
/** The outbox of replies that found no room for a block. */
const REPLIES = -2;

// The handle of a call that has no block says how far it has come.
const QUEUED = 1;
const OUT = 2;
const ANSWERED = 3;

class NearCall implements Delivery, CallHeader {
  /** Its block once it has one, or ANSWERED if it never will. */
  handle = 0;
  isCancelled = false;
  readonly consumed = 0;
  readonly flags = 0;
  readonly transport: WorkerTransport;
  readonly group: RegionGroup;
  /** Its caller's record. */
  readonly call: Call;
  readonly id: number;
  readonly offset: number;
  readonly length: number;

  constructor(
    transport: WorkerTransport,
    group: RegionGroup,
    call: Call,
    id: number,
    offset: number,
    length: number,
  ) {
    this.transport = transport;
    this.group = group;
    this.call = call;
    this.id = id;
    this.offset = offset;
    this.length = length;
  }

  get header(): CallHeader {
    return this;
  }

  get callerId(): number {
    return this.transport.core.workerId;
  }

  get sender(): number {
    return this.call.target.sender;
  }

  get method(): number {
    return this.call.method.index;
  }

  get source(): Source {
    return this.transport.buffer;
  }

  take(): boolean {
    this.call.handle = OUT;
    this.transport.core.count(DEQUEUED, this.group.type);
    if (this.isCancelled) this.reply(DROPPED, 0, EMPTY);
    return !this.isCancelled;
  }

  freePayload(): void {
    this.transport.suspended.push(this);
  }

  aborts(): [] {
    return [];
  }

  /** One that has not started goes to the front of its mailbox. False if there is no room. */
  enterRegion(): boolean {
    const { call, offset, transport } = this;
    if (this.handle !== 0) return true;
    const isQueued = call.handle === QUEUED;
    const packet = isQueued ? { bytes: transport.buffer.bytes.subarray(offset), length: this.length } : EMPTY;
    this.handle = transport.core.adopt(this.group, this, packet, !isQueued);
    call.handle = this.handle || call.handle;
    return this.handle !== 0;
  }

  reply(kind: number, flags: number, packet: Packet): boolean {
    const { transport } = this;
    const { suspended, core } = transport;
    if (suspended.at(-1) === this) suspended.pop();
    if (this.handle === 0 && flags === 0 && transport.holdReply(this, kind, packet)) return true;
    if (this.enterRegion()) return core.reply(this.handle, kind, flags, packet);
    if (packet.length > SMALLEST_PAYLOAD) return false;
    const kept = keep(packet);
    const post = () => this.enterRegion() && core.reply(this.handle, kind, flags, kept);
    transport.outboxes.add(REPLIES, undefined, post);
    return true;
  }
}

/** A worker's transport: near calls, and the region for all others. */
export class WorkerTransport extends RegionTransport {
  declare readonly core: OwnerView;
  readonly buffer = sourceOf(new Uint8Array(3 * MOST_BYTES));
  /** The near call that has not started. */
  pending: NearCall | undefined;
  /** Near calls that have outlasted their first turn since the loop last paused. Some have ended. */
  readonly suspended: NearCall[] = [];
  /** By type and then by key, the groups here that were active when a grain here called them. */
  readonly neighbours: (Map<string, RegionGroup> | undefined)[] = [];
  caller!: Caller;
  groupAt!: (entry: number) => RegionGroup | undefined;
  #callAt = 0;
  /** Of the reply in the buffer. The kind is 0 if there is none. */
  #replyKind = 0;
  #replyId = 0;

  override send(address: Address, id: number, method: number, flags: number, packet: Packet): number {
    const { core } = this;
    const { type, key } = address;
    const group = this.neighbours[type.index]?.get(key);
    const { pending } = this;
    // Both then count against the mailbox's limit. One with no room stays, since its error would be encoded over `packet`.
    if (pending && pending.group === group && (pending.isCancelled || pending.enterRegion()))
      this.dispatch(false);
    if (group && !this.pending && flags === 0 && packet.length <= MOST_BYTES && core.mayClaimFor(type)) {
      const call = this.caller.sent.get(id) as Call;
      // Callbacks, signals and streams need the record that caller and server share.
      if (!call.extras && group.activation.isActive && core.isEmpty(group.entry)) {
        this.#callAt ^= MOST_BYTES;
        copyBytes(packet.bytes, 0, packet.length, this.buffer.bytes, this.#callAt);
        this.pending = new NearCall(this, group, call, id, this.#callAt, packet.length);
        core.count(ARRIVED, type);
        return QUEUED;
      }
    }
    const claims = core.claimed.length;
    const handle = core.send(address, id, method, flags, packet);
    const claimed = !group && core.claimed.length > claims && this.groupAt(address.entry);
    if (claimed) this.neighbours[type.index] = (this.neighbours[type.index] ?? new Map()).set(key, claimed);
    return handle;
  }

  /** Starts the pending call, if its grain would. Otherwise, or unless `mayStart`, the call goes to its mailbox. */
  dispatch(mayStart: boolean): boolean {
    const near = this.pending;
    if (!near) return false;
    this.pending = undefined;
    const { group, call } = near;
    const starts = mayStart && group.startsAtOnce(call.method.access);
    if (!starts && !near.isCancelled && near.enterRegion()) {
      group.schedule();
      return false;
    }
    if (!near.take()) return false;
    const served = new ServedCall(group.mailbox, near);
    if (!starts) {
      served.refuse(refused(served.label, group.type, NO_ROOM));
      return false;
    }
    if (group.type.placement === MOVABLE) group.migration.noteNearCall();
    served.access = call.method.access;
    this.core.setRunning(group.entry);
    group.activation.requests.start(served);
    return true;
  }

  pause(): void {
    this.dispatch(false);
    for (let near = this.suspended.pop(); near; near = this.suspended.pop()) near.enterRegion();
  }

  /** False if it would overtake something in the reply queue, or does not fit. */
  holdReply(near: NearCall, kind: number, { bytes, length }: Packet): boolean {
    if (this.#replyKind !== 0 || length > MOST_BYTES || this.core.hasReplies()) return false;
    copyBytes(bytes, 0, length, this.buffer.bytes, REPLY_AT);
    this.#replyKind = kind;
    this.#replyId = near.id;
    near.handle = near.call.handle = ANSWERED;
    this.core.count(COMPLETED, near.group.type);
    return true;
  }

  override receive(receiver: Receiver): boolean {
    const kind = this.#replyKind;
    if (kind !== 0) receiver.receive(kind, this.#replyId, 0, this.buffer, REPLY_AT);
    this.#replyKind = 0;
    return super.receive(receiver) || kind !== 0;
  }

  override cancel(handle: number, address: Address, timeoutMs: number): void {
    if (handle > ANSWERED) super.cancel(handle, address, timeoutMs);
    else if (handle === QUEUED) (this.pending as NearCall).isCancelled = true;
  }

  override stageOf(handle: number): CallStage {
    if (handle > ANSWERED) return super.stageOf(handle);
    return handle === QUEUED ? 'queued' : handle === OUT ? 'out' : 'answered';
  }

  override serverOf(handle: number, address: Address): number {
    return handle > 0 && handle <= ANSWERED ? this.core.workerId : super.serverOf(handle, address);
  }
}
