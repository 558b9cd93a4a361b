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
  /** From this worker's clock to the page's. */
  readonly #offsetMs: number;

  constructor(core: OwnerView, offsetMs: number) {
    this.#core = core;
    this.#ring = new RingWriter(core);
    this.#offsetMs = offsetMs;
  }

  #write(record: TraceRecord): void {
    this.#ring.write(encode(record, 'record', {}));
  }

  turn(grain: Traced, methodName: string, at: number, durationMs: number): void {
    if (!this.#core.isTracing()) return;
    const method = methodName.slice(0, 256);
    this.#write([at + this.#offsetMs, this.#core.workerId, grain.type.index, grain.key, durationMs, method]);
  }

  migration(grain: Traced, at: number, fromWorkerId: number): void {
    if (!this.#core.isTracing()) return;
    this.#write([at + this.#offsetMs, this.#core.workerId, grain.type.index, grain.key, fromWorkerId]);
  }
}
