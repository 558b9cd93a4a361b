import * as L from '../../core-as/layout.js';
import type { CallHeader, Delivery, IncomingCall, Mailbox } from '../activation/mailbox.js';
import { ServedCall } from '../activation/served-call.js';
import type { Addressee, ServingThread } from '../activation/serving.js';
import { workerOf } from '../calls/call-chain.js';
import type { Source } from '../codec/index.js';
import { type Packet, PERMIT_WAITS } from '../protocol/header.js';
import type { Access, Address, TypeInfo } from '../protocol/manifest.js';
import type { OwnerView } from './owner-view.js';

/** A call's block in the region. Its header is copied, since the reply overwrites it. */
class Block implements Delivery, CallHeader {
  readonly handle: number;
  readonly id: number;
  readonly callerId: number;
  readonly sender: number;
  readonly method: number;
  readonly flags: number;
  readonly source: OwnerView;
  readonly offset: number;
  readonly #mailbox: RegionMailbox;

  constructor(mailbox: RegionMailbox, handle: number) {
    const { core } = mailbox;
    this.handle = handle;
    this.id = core.idOf(handle);
    this.callerId = core.callerOf(handle);
    this.sender = core.units[(handle + L.M_SENDER) >> 1] as number;
    this.method = core.methodOf(handle);
    this.flags = core.flagsOf(handle);
    this.source = core;
    this.offset = core.payloadOf(handle);
    this.#mailbox = mailbox;
  }

  get header(): CallHeader {
    return this;
  }

  get isCancelled(): boolean {
    return (this.source.read(this.handle + L.M_STATE) & L.CANCELLED) !== 0;
  }

  get consumed(): number {
    return this.source.read(this.handle + L.M_CONSUMED);
  }

  take(): boolean {
    return Boolean(this.source.wasm.ownerStart(this.#mailbox.entry, this.handle));
  }

  freePayload(): void {
    // A small block has no room to give back.
    if (this.source.lengthOf(this.handle) > 4000) this.source.wasm.ownerTruncate(this.handle);
  }

  aborts(): [Source, number][] {
    const core = this.source;
    const aborts: [Source, number][] = [];
    for (let reason = core.read(this.handle + L.M_ABORTS); reason !== 0; reason = core.get(reason + L.M_NEXT))
      aborts.push([core, core.payloadOf(reason)]);
    return aborts;
  }

  reply(kind: number, flags: number, packet: Packet): boolean {
    return this.source.reply(this.handle, kind, flags, packet);
  }
}

/** The calls of one directory entry. Only the worker that owns the entry may use it. */
export class RegionMailbox implements Mailbox, Addressee {
  readonly thread: ServingThread;
  readonly core: OwnerView;
  readonly type: TypeInfo;
  readonly key: string;
  entry: number;
  isBacklogged = false;

  constructor(thread: ServingThread, core: OwnerView, type: TypeInfo, key: string, entry: number) {
    this.thread = thread;
    this.core = core;
    this.type = type;
    this.key = key;
    this.entry = entry;
  }

  get waiting(): number {
    return this.core.get(this.entry + L.E_WAITING_COUNT);
  }

  get nextPlace(): number {
    return this.core.get(this.entry + L.E_DEFERRED);
  }

  callAt(block: number): ServedCall {
    return new ServedCall(this, new Block(this, block));
  }

  peekFresh(): ServedCall | undefined {
    const block = this.core.peekFresh(this.entry);
    return block === 0 ? undefined : this.callAt(block);
  }

  defer(call: IncomingCall): void {
    this.core.wasm.ownerDefer(this.entry, call.access);
  }

  #waitingCall(block: number): ServedCall {
    const { core } = this;
    const call = this.callAt(block);
    call.access = core.bytes[block + L.M_ACCESS] as Access;
    call.place = core.get(block + L.M_PLACE);
    return call;
  }

  peekWaiting(): ServedCall | undefined {
    const block = this.core.wasm.ownerPeekWaiting(this.entry);
    return block === 0 ? undefined : this.#waitingCall(block);
  }

  findWaiting(test: (call: IncomingCall) => boolean, most: number): ServedCall | undefined {
    const { core } = this;
    let block = core.get(this.entry + L.E_WAITING);
    for (let left = most; block !== 0 && left > 0; left--, block = core.get(block + L.M_NEXT)) {
      const call = this.#waitingCall(block);
      if (test(call)) return call;
    }
    return undefined;
  }
}

/** The one mailbox of a stateless grain or of a scheduler's tasks, as one worker's activation sees it. */
export class SharedMailbox extends RegionMailbox implements Address {
  generation = 0;
  epoch = -1;
  /** This worker passes over the waiting calls, since its activation cannot start them. */
  hasRefused = false;
  /** One of them may carry a permit of this worker's activation. */
  mayHoldPermit = false;

  /** Only the activation that gave a permit can let its call interleave, and it may be passing these over. */
  override defer(call: IncomingCall): void {
    const workerIds = new Set(call.chain?.map(workerOf));
    super.defer(call);
    // A permit from another tab names no worker.
    workerIds.delete(0);
    for (const workerId of workerIds) this.thread.notify(workerId, PERMIT_WAITS, this.entry, undefined);
  }

  refuse(): void {
    this.hasRefused = true;
    this.core.wasm.ownerRefuse(this.entry);
  }

  withdrawRefusal(): void {
    if (!this.hasRefused) return;
    this.hasRefused = false;
    this.core.wasm.workerWithdrawRefusal(this.entry);
    this.thread.wake();
  }
}
