import { encode } from '../codec/index.js';
import { type OwnerView, RingWriter } from '../core/index.js';
import type { TraceRecord } from './types.js';

interface Traced {
  readonly type: { readonly index: number };
  readonly key: string;
}

/** Writes a worker's events to its ring. While nobody traces, each costs one load. */
export class TraceRecorder {
  readonly #core: OwnerView;
  readonly #ring: RingWriter;
  readonly #worker: { readonly clockOffsetMs: number };

  constructor(core: OwnerView, worker: { readonly clockOffsetMs: number }) {
    this.#core = core;
    this.#ring = new RingWriter(core);
    this.#worker = worker;
  }

  #write(record: TraceRecord): void {
    this.#ring.write(encode(record, 'record', {}));
  }

  turn(grain: Traced, methodName: string, at: number, durationMs: number): void {
    if (!this.#core.isTracing()) return;
    const method = methodName.slice(0, 256);
    this.#write([
      at + this.#worker.clockOffsetMs,
      this.#core.workerId,
      grain.type.index,
      grain.key,
      durationMs,
      method,
    ]);
  }

  migration(grain: Traced, at: number, fromWorkerId: number): void {
    if (!this.#core.isTracing()) return;
    this.#write([
      at + this.#worker.clockOffsetMs,
      this.#core.workerId,
      grain.type.index,
      grain.key,
      fromWorkerId,
    ]);
  }
}
