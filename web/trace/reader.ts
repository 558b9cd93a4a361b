import { decode } from '../codec/index.js';
import { type Core, RingReader } from '../core/index.js';
import type { TraceRecord } from './types.js';

export class TraceReader {
  readonly #rings: RingReader;

  constructor(core: Core) {
    this.#rings = new RingReader(core);
  }

  /** Up to `most` records in all, a share from each worker. `hasMore` says that some may be left. */
  read(workerIds: readonly number[], most: number) {
    const records: TraceRecord[] = [];
    let dropped = 0;
    let hasMore = false;
    for (const workerId of workerIds) {
      let left = Math.ceil(most / workerIds.length);
      for (; left > 0; left--) {
        const record = this.#rings.read(workerId);
        if (!record) break;
        records.push(decode(record, 0, {}) as TraceRecord);
      }
      hasMore ||= left === 0;
      dropped += this.#rings.takeDropped(workerId);
    }
    return { records, dropped, hasMore };
  }
}
