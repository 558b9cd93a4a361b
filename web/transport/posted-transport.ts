import { Fifo } from '../base/fifo.js';
import { type Address, NOTICE, type Packet } from '../core/index.js';
import {
  ABORT,
  type Batch,
  BatchReader,
  BatchWriter,
  CANCEL,
  CONSUME,
  CREDIT,
  CREDIT_NOTICES,
  NOTIFY,
  SEND,
} from '../protocol/batch.js';
import { EMPTY, MOST_RECEIVED, MOST_RECEIVED_BYTES, type Receiver, type Transport } from './transport.js';

/** The page's calls where it shares no memory: posted in batches to a `Relay` in the one worker. */
export class PostedTransport implements Transport {
  readonly #writer: BatchWriter;
  readonly #received = new Fifo<BatchReader>();
  /** By id, which is also the call's handle. */
  readonly #isOut = [false];
  #isStalled = false;
  #notices = 0;

  constructor(post: (batch: Batch) => void) {
    this.#writer = new BatchWriter(post);
  }

  #add(what: number, id: number, flags: number, a: number, b: number, packet: Packet, key?: string): void {
    if (this.#writer.isEmpty) queueMicrotask(() => this.#writer.flush());
    this.#writer.add(what, id, flags, a, b, packet, key);
  }

  send(address: Address, id: number, method: number, flags: number, packet: Packet): number {
    this.#isOut[id] = true;
    this.#add(SEND, id, flags, address.type.index, method, packet, address.key);
    return id;
  }

  cancel(handle: number, _address: Address, timeoutMs: number): void {
    this.#add(CANCEL, handle, 0, Math.min(Math.ceil(timeoutMs), 2 ** 31 - 1), 0, EMPTY);
  }

  isAnswered(handle: number): boolean {
    return !this.#isOut[handle];
  }

  abort(handle: number, reason: Packet): void {
    this.#add(ABORT, handle, 0, 0, 0, reason);
  }

  consume(handle: number, items: number): void {
    this.#add(CONSUME, handle, 0, items, 0, EMPTY);
  }

  notify(to: number, kind: number, id: number, flags: number, packet: Packet): void {
    this.#add(NOTIFY, id, flags, to, kind, packet);
  }

  /** The page cannot see the region, so it trusts it with no large value. */
  hasRoomFor(): boolean {
    return false;
  }

  isNearlyFull(): boolean {
    return false;
  }

  accept(batch: Batch): void {
    for (const frame = new BatchReader(batch); !frame.isDone; frame.advance()) {
      if (frame.word(0) < NOTICE) this.#isOut[frame.word(1)] = false;
    }
    this.#received.push(new BatchReader(batch));
  }

  /** After the worker was lost: answers with `kind` every call that it did not. */
  answerAll(kind: number): void {
    this.#writer.flush();
    const answers = new BatchWriter((batch) => this.accept(batch));
    for (const [id, isOut] of this.#isOut.entries()) if (isOut) answers.add(kind, id, 0, 0, 0, EMPTY);
    answers.flush();
  }

  receive(receiver: Receiver): boolean {
    const batch = this.#received.peek();
    if (!batch) return false;
    this.#isStalled = false;
    const lastOffset = batch.offset + MOST_RECEIVED_BYTES;
    for (let count = 0; count < MOST_RECEIVED && batch.offset < lastOffset && !batch.isDone; count++) {
      this.#isStalled = !receiver.receive(
        batch.word(0),
        batch.word(1),
        batch.word(2),
        batch,
        batch.offset,
        batch.length,
      );
      if (this.#isStalled) return false;
      if (batch.word(0) >= NOTICE && ++this.#notices % CREDIT_NOTICES === 0)
        this.#add(CREDIT, 0, 0, 0, 0, EMPTY);
      batch.advance();
    }
    if (batch.isDone) this.#received.shift();
    return true;
  }

  poll(): boolean {
    return this.#received.length > 0 && !this.#isStalled;
  }

  maySpin(): boolean {
    return false;
  }

  park(): boolean {
    return !this.poll();
  }

  unpark(): void {}

  close(): void {}
}
