import { Fifo } from '../base/fifo.js';
import { encode } from '../codec/index.js';
import { type Address, AGAIN, type Core, NOTICE, type Packet } from '../core/index.js';
import type { Platform } from '../platform/platform.js';
import { Timer } from '../platform/timer-queue.js';
import { CALL_CHANGED, TIMED_OUT } from '../protocol/header.js';
import {
  EMPTY,
  keep,
  MOST_RECEIVED,
  MOST_RECEIVED_BYTES,
  type Receiver,
  type Transport,
} from './transport.js';

const RETRY_MS = 2;
const ABORTS = -1;

/** Calls and replies through the region. */
export class SharedTransport implements Transport {
  readonly #core: Core;
  /** False where the region has only this thread, which is then woken directly and never waits. */
  readonly #isShared: boolean;
  /** It spins only while no more threads than this are awake. */
  readonly #mostAwake: number;
  /** What found no room, by receiver. Each entry tries again, and says whether it went. */
  readonly #outboxes = new Map<number, Fifo<() => boolean>>();
  readonly #retry: Timer;
  /** By handle, the aborts in the outbox. Handles are reused, so each entry checks that it is still there. */
  readonly #aborting = new Map<number, Set<Packet>>();
  #isStalled = false;
  #isWaiting = false;
  /** Called when something has left an outbox. */
  onRetry: (() => void) | undefined;

  constructor(platform: Platform, core: Core, isShared: boolean) {
    this.#core = core;
    this.#isShared = isShared;
    this.#mostAwake = isShared && platform.isParallel ? platform.hardwareThreads : 0;
    this.#retry = new Timer(platform.pacing, () => this.#flush());
  }

  send(address: Address, id: number, method: number, flags: number, packet: Packet): number {
    return this.#core.send(address, id, method, flags, packet);
  }

  cancel(handle: number, address: Address, timeoutMs: number): void {
    const core = this.#core;
    // First, while the queued call still keeps the entry from being retired.
    const owner = timeoutMs > 0 && core.isQueued(handle) ? core.ownerOf(address) : 0;
    if (!core.cancel(handle)) {
      this.#tellServer(handle);
      return;
    }
    core.wakeOwner(address);
    if (owner > 0) this.notify(owner, TIMED_OUT, address.entry, 0, encode(timeoutMs, 'timeout', {}));
  }

  isAnswered(handle: number): boolean {
    return this.#core.isReturned(handle);
  }

  abort(handle: number, reason: Packet): void {
    const attach = (packet: Packet) => {
      const attached = this.#core.abort(handle, packet);
      if (attached) this.#tellServer(handle);
      return attached;
    };
    if (attach(reason)) return;
    const kept = keep(reason);
    this.#aborting.set(handle, (this.#aborting.get(handle) ?? new Set()).add(kept));
    this.postLater(ABORTS, () => !this.#aborting.get(handle)?.has(kept) || attach(kept));
  }

  consume(handle: number, items: number): void {
    this.#core.setConsumed(handle, items);
    this.#tellServer(handle);
  }

  // We change the block and then read its server; a server claims the block and then reads it.
  // So a server that is not told has seen the change.
  #tellServer(handle: number): void {
    const server = this.#core.serverOf(handle);
    if (server !== 0) this.notify(server, CALL_CHANGED, handle, 0, EMPTY);
  }

  notify(to: number, kind: number, id: number, flags: number, packet: Packet): void {
    if (!this.isBackedUp(to) && this.#core.notify(to, kind, id, flags, packet)) return;
    const kept = keep(packet);
    this.postLater(to, () => this.#core.notify(to, kind, id, flags, kept));
  }

  isBackedUp(to: number): boolean {
    return this.#outboxes.size > 0 && this.#outboxes.has(to);
  }

  postLater(to: number, post: () => boolean): void {
    const outbox = this.#outboxes.get(to) ?? new Fifo();
    this.#outboxes.set(to, outbox);
    outbox.push(post);
    if (!this.#retry.isSet) this.#retry.set(RETRY_MS);
  }

  #flush(): void {
    let hasPosted = false;
    for (const [to, outbox] of this.#outboxes) {
      for (; outbox.peek()?.(); hasPosted = true) outbox.shift();
      if (outbox.length === 0) this.#outboxes.delete(to);
    }
    if (this.#outboxes.size > 0) this.#retry.set(RETRY_MS);
    if (hasPosted) this.onRetry?.();
  }

  receive(receiver: Receiver): boolean {
    const core = this.#core;
    this.#isStalled = false;
    let message = core.peekReply();
    let received = 0;
    for (let bytes = 0; message > 0 && received < MOST_RECEIVED && bytes < MOST_RECEIVED_BYTES; received++) {
      const kind = core.kindOf(message);
      const length = core.lengthOf(message);
      if (
        !receiver.receive(
          kind,
          core.idOf(message),
          core.flagsOf(message),
          core,
          core.payloadOf(message),
          length,
        )
      ) {
        this.#isStalled = true;
        break;
      }
      if (this.#aborting.size > 0 && kind < NOTICE) this.#aborting.delete(message);
      bytes += length;
      message = core.nextReply();
    }
    return received > 0 || message === AGAIN;
  }

  poll(times: number): boolean {
    return this.#core.poll(!this.#isStalled, times);
  }

  maySpin(): boolean {
    return this.#mostAwake > 0 && this.#core.awakeThreads() <= this.#mostAwake;
  }

  park(resume: () => void, coalescingMs: number): boolean {
    // With no core free, each wake-up would take one from a worker.
    if (coalescingMs > 0 && !this.maySpin()) {
      const parked = this.#core.timedPark(coalescingMs);
      void parked?.then(resume);
      return parked !== undefined;
    }
    if (!this.#core.park(!this.#isStalled)) return false;
    if (this.#isWaiting || !this.#isShared) return true;
    const woken = this.#core.wait();
    if (!woken) return false;
    this.#isWaiting = true;
    void woken.then(() => {
      this.#isWaiting = false;
      resume();
    });
    return true;
  }

  unpark(): void {
    this.#core.unpark();
  }

  close(): void {
    this.#retry.clear();
    this.#outboxes.clear();
  }
}
