import type { Source } from '../codec/index.js';
import { type Address, NOTICE, type Route } from '../core/index.js';
import {
  ABORT,
  type Batch,
  BatchReader,
  BatchWriter,
  CANCEL,
  CREDIT,
  CREDIT_NOTICES,
  NOTIFY,
  SEND,
} from '../protocol/batch.js';
import { REFUSED } from '../protocol/header.js';
import { EMPTY, type Receiver, type Transport } from './transport.js';

/** The other end of a `PostedTransport`: inside the one worker, it acts on the region as the page would. */
export class Relay implements Receiver {
  /** Notices that the page may not have read yet. */
  unread = 0;
  readonly #transport: Transport;
  readonly #routes: readonly Route[];
  readonly #writer: BatchWriter;
  /** By id. Not a Map: a large one slows down when the same keys come and go. */
  readonly #calls: ({ handle: number; address: Address } | undefined)[] = [undefined];

  constructor(transport: Transport, routes: readonly Route[], post: (batch: Batch) => void) {
    this.#transport = transport;
    this.#routes = routes;
    this.#writer = new BatchWriter(post);
  }

  accept(batch: Batch): void {
    const transport = this.#transport;
    let keys = 0;
    for (const frame = new BatchReader(batch); !frame.isDone; frame.advance()) {
      const what = frame.word(0);
      const id = frame.word(1);
      const packet = { bytes: frame.bytes.subarray(frame.offset), length: frame.length };
      const call = what === SEND ? undefined : this.#calls[id];
      if (what === SEND) {
        const type = this.#routes[frame.word(3)] as Route;
        const address = { type, key: batch.keys[keys++] as string, sender: 0, entry: 0, generation: 0 };
        const handle = transport.send(address, id, frame.word(4), frame.word(2), packet);
        if (handle > 0) this.#calls[id] = { handle, address };
        else this.#writer.add(REFUSED, id, handle, 0, 0, EMPTY);
      } else if (what === NOTIFY) {
        transport.notify(frame.word(3), frame.word(4), id, frame.word(2), packet);
      } else if (what === CREDIT) {
        this.unread = Math.max(this.unread - CREDIT_NOTICES, 0);
      } else if (call) {
        if (what === CANCEL) transport.cancel(call.handle, call.address, frame.word(3));
        else if (what === ABORT) transport.abort(call.handle, packet);
        else transport.consume(call.handle, frame.word(3));
      }
    }
  }

  receive(kind: number, id: number, flags: number, source: Source, offset: number, length: number): boolean {
    if (kind < NOTICE) this.#calls[id] = undefined;
    else this.unread++;
    this.#writer.add(kind, id, flags, 0, 0, {
      bytes: source.bytes.subarray(offset, offset + length),
      length,
    });
    return true;
  }

  /** Posts everything that has come for the page. */
  flush(): void {
    while (this.#transport.receive(this));
    this.#writer.flush();
  }
}
