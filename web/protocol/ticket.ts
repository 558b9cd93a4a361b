// What the threads of a transaction say to each other. transactions/member.ts tells the story.

import { GrainmillError } from '../base/error.js';

/** A call that carries one belongs to one run of one transaction. */
export interface Ticket {
  /** The same in every run. */
  id: string;
  /** Counts from 1. */
  run: number;
  /** When the transaction was first asked for, on the wall clock. It is the same in every run. */
  since: number;
  /** How many runs have given way after a long wait for the same grain. Each doubles the next one's patience. */
  patience: number;
  /** It only holds grains still for a live value, and so stores nothing and undoes nothing. */
  isReading?: boolean;
  /** For the root: where the outcome is stored, and the number of this run there. */
  receipt?: [line: string, serial: number];
  /** For a call that joins: the grains whose requests have led to it. */
  path?: string[];
  /** The grain's lock has seen it, and has put it in the grain's queue to wait for its turn. */
  isQueued?: boolean;
}

/** Why a run was undone through no fault of its own. */
export type RerunCause = 'gave way' | 'waited' | 'stale' | 'unheld' | 'unsure' | 'lost';

const WORDS: Record<RerunCause, string> = {
  'gave way': 'gave way to an older one',
  waited: 'gave way while it waited',
  stale: 'read something that has changed since',
  unheld: 'read something that cannot be held still, and has changed',
  unsure: 'made a call that could not be told from those of other code',
  lost: 'lost one of its grains',
};

/** Ends a run. Only code that is being undone sees it: the caller's thread makes the call again. `awaited` is a grain's label. */
export const rerunError = (rerun: RerunCause, awaited?: string): GrainmillError =>
  Object.assign(new GrainmillError('STATE_CONFLICT', `This run ${WORDS[rerun]}, and is made again.`), {
    rerun,
    awaited,
  });

export const rerunCauseOf = (error: unknown): RerunCause | undefined =>
  error instanceof GrainmillError ? (error as { rerun?: RerunCause }).rerun : undefined;

/** For traces. `transaction` is the same in every run of one, and `run` counts from 1. */
export type TransactionEvent = {
  at: number;
  durationMs: number;
  workerId: number;
  grain: string;
  method: string;
  transaction: string;
  run: number;
} & ({ kind: 'transaction'; outcome: 'committed' | 'failed' | 'rerun' } | { kind: 'transaction-wait' });
