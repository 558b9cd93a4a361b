// What a payload holds beside plain values.

import type { Ticket } from './ticket.js';

/** A call's payload when its arguments are not all there is to say. It has `body` or `payloadId`. */
export interface Envelope {
  body?: Uint8Array;
  payloadId?: number;
  /** Re-entry permits. */
  chain?: (number | string)[];
  /** For a method that is not in the manifest. */
  name?: string;
  /** The request's, encoded. */
  context?: Uint8Array;
  /** For a run of a live value: the digest of the outcome that its caller has. */
  digest?: number;
  /** A live value's run has made it, at some depth, so it runs as a reader. */
  reading?: boolean;
  /** It begins a transaction, or is part of one. */
  ticket?: Ticket;
  /** For a reminder's tick: the time that it was due. */
  dueAt?: number;
  /** Its one argument is a pack of a task's inputs. */
  isBatch?: boolean;
  /** The count of clears that it was made under, unless that is 0. */
  clears?: number;
  /** For a call of another tab, whose count means nothing here: the epoch that it was made under. */
  epoch?: string;
}

/** Only the digest, if it is the one that the caller has. */
export type LiveOutcome = [digest: number, hasFailed?: boolean, value?: unknown];
/** The reply to a run that could not reach a grain, and so would not hear when that is back. */
export const RETRY = 'retry';

/**
 * Ends the value of a CALLBACK notice. A number is the callback to run, with the arguments before it. A list asks for the
 * outcome of an earlier use and says where the answer goes, or names a batch of outcomes that will never be asked for.
 */
export type CallbackTag = number | [use: number, workerId: number, id: number] | [batch: number];

// Tokens stand for the values that travel without being copied.
export const REFERENCE = 0;
export const FUNCTION = 1;
export const SIGNAL = 2;
export const OBSERVER = 3;
export type ReferenceToken = [typeof REFERENCE, type: string, key: string];
/** An id of 0 is an observer that has ended. */
export type ObserverToken = [typeof OBSERVER, workerId: number, id: number];
export type Token =
  | ReferenceToken
  | ObserverToken
  | [typeof FUNCTION, index: number]
  | [typeof SIGNAL, index: number, reasonIfAborted?: Uint8Array];
