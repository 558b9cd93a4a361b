import type { TransactionEvent } from '../protocol/ticket.js';

/** Times are milliseconds on the page's `performance.now()` clock. Later releases may add kinds. */
export type TraceEvent =
  | {
      kind: 'turn';
      at: number;
      durationMs: number;
      workerId: number;
      scheduler: string;
      grain: string;
      method: string;
    }
  | { kind: 'migration'; at: number; grain: string; fromWorkerId: number; toWorkerId: number }
  | {
      kind: 'processor-added' | 'processor-removed';
      at: number;
      scheduler: string;
      processorId: number;
      hardwareThread: number;
    }
  | TransactionEvent
  | { kind: 'dropped'; at: number; count: number };

/** What a ring mostly holds: a turn, or a grain's arrival from another worker. */
export type TraceRecord =
  | [at: number, workerId: number, type: number, key: string, durationMs: number, method: string]
  | [at: number, workerId: number, type: number, key: string, fromWorkerId: number];

/** In a ring, a turn of the same grain and method as the turn before. */
export type RepeatedTurn = [at: number, durationMs: number];
