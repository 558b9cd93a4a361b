import { decode } from '../codec/index.js';
import { MAX_THREADS } from '../protocol/header.js';
import { type Core, RingReader } from '../region/index.js';
import type { RepeatedTurn, TraceRecord } from './types.js';

/** A region has one, since a record may build on an earlier one. */
export class TraceReader {
  readonly #rings: RingReader;
  /** By thread. A ring outlives its worker, whose successor begins with a whole record. */
  readonly #latestTurns: TraceRecord[] = [];

  constructor(core: Core) {
    this.#rings = new RingReader(core);
  }

  #whole(thread: number, record: TraceRecord | RepeatedTurn): TraceRecord {
    if (record.length === 6) this.#latestTurns[thread] = record;
    if (record.length !== 2) return record;
    const turn = this.#latestTurns[thread] as TraceRecord;
    return [record[0], turn[1], turn[2], turn[3], record[1], turn[5] as string];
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
        records.push(
          this.#whole(workerId % MAX_THREADS, decode(record, 0, {}) as TraceRecord | RepeatedTurn),
        );
      }
      hasMore ||= left === 0;
      dropped += this.#rings.takeDropped(workerId);
    }
    return { records, dropped, hasMore };
  }
}
