import { type Address, AGAIN, type Core, NOTICE, type Packet } from '../core/index.js';
import { Alarm } from './alarms.js';
import { Fifo } from './fifo.js';
import {
  EMPTY,
  keep,
  MOST_RECEIVED,
  MOST_RECEIVED_BYTES,
  POKE,
  type Receiver,
  type Transport,
} from './transport.js';

const RETRY_MS = 2;
const ABORTS = -1;

/** Calls and replies through the region. */
export class SharedTransport implements Transport {
  readonly #core: Core;
  /** 0 where this is the only thread: it then neither spins nor waits, and is kicked instead. */
  readonly #hardwareThreads: number;
  /** What found no room, by receiver. Each entry tries again, and says whether it went. */
  readonly #outboxes = new Map<number, Fifo<() => boolean>>();
  readonly #retry = new Alarm(() => this.#flush());
  /** By ticket, the aborts in the outbox. Tickets are reused, so each entry checks that it is still there. */
  readonly #aborting = new Map<number, Set<Packet>>();
  #isStalled = false;
  #isWaiting = false;
  /** Called after the outboxes have been tried again. */
  onRetry: (() => void) | undefined;

  constructor(core: Core, hardwareThreads: number) {
    this.#core = core;
    this.#hardwareThreads = hardwareThreads;
  }

  send(address: Address, id: number, method: number, flags: number, packet: Packet): number {
    return this.#core.send(address, id, method, flags, packet);
  }

  cancel(ticket: number, address: Address): void {
    if (this.#core.wasm.anyCancel(ticket) === 0) this.#core.wasm.anyNudge(address.entry, address.generation);
    else this.#poke(ticket);
  }

  isAnswered(ticket: number): boolean {
    return this.#core.isReturned(ticket);
  }

  abort(ticket: number, reason: Packet): void {
    const attach = (packet: Packet) => {
      const attached = this.#core.abort(ticket, packet);
      if (attached) this.#poke(ticket);
      return attached;
    };
    if (attach(reason)) return;
    const kept = keep(reason);
    this.#aborting.set(ticket, (this.#aborting.get(ticket) ?? new Set()).add(kept));
    this.postLater(ABORTS, () => !this.#aborting.get(ticket)?.has(kept) || attach(kept));
  }

  consume(ticket: number, items: number): void {
    this.#core.setConsumed(ticket, items);
    this.#poke(ticket);
  }

  // We change the block and then read its server; a server claims the block and then reads it.
  // So a server that is not poked has seen the change.
  #poke(ticket: number): void {
    const server = this.#core.serverOf(ticket);
    if (server !== 0) this.notify(server, POKE, ticket, 0, EMPTY);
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
    for (const [to, outbox] of this.#outboxes) {
      while (outbox.peek()?.()) outbox.shift();
      if (outbox.length === 0) this.#outboxes.delete(to);
    }
    if (this.#outboxes.size > 0) this.#retry.set(RETRY_MS);
    this.onRetry?.();
  }

  receive(receiver: Receiver): boolean {
    const core = this.#core;
    this.#isStalled = false;
    let message = core.wasm.anyPeekReply();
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
      message = core.wasm.anyNextReply();
    }
    return received > 0 || message === AGAIN;
  }

  poll(times: number): boolean {
    return Boolean(this.#core.wasm.anyPoll(!this.#isStalled, times));
  }

  maySpin(): boolean {
    return this.#hardwareThreads > 1 && this.#core.awakeThreads() <= this.#hardwareThreads;
  }

  park(resume: () => void, patienceMs: number): boolean {
    // With no core free, each wake-up would take one from a worker.
    if (patienceMs > 0 && !this.maySpin()) {
      const dozing = this.#core.doze(patienceMs);
      void dozing?.then(resume);
      return dozing !== undefined;
    }
    if (!this.#core.wasm.anyPark(!this.#isStalled)) return false;
    if (this.#isWaiting || this.#hardwareThreads === 0) return true;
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
    this.#core.wasm.anyUnpark();
  }

  close(): void {
    this.#retry.clear();
    this.#outboxes.clear();
  }
}
