// A grain's calls, as its activation sees them. A call is fresh until it has been classified. It then starts,
// or joins the waiting list. It stays in the mailbox until it is taken, and so far outlives its worker.

import type { Chain } from '../calls/call-chain.js';
import type { CallingActivation } from '../calls/calling-activation.js';
import type { Source } from '../codec/index.js';
import type { Packet } from '../protocol/header.js';
import type { Ticket } from '../protocol/ticket.js';
import type { ActivationView, Request } from './request.js';

export interface CallHeader {
  /** The caller's id for the call, and the id of the caller's thread. */
  readonly id: number;
  readonly callerId: number;
  readonly sender: number;
  /** The method's index. */
  readonly method: number;
  readonly flags: number;
}

/**
 * Where one call's bytes lie, from its mailbox until its reply: a block of the region, or a plain object. It is
 * also the record that caller and server share. It does not know what the bytes mean.
 */
export interface Delivery {
  /** What its caller's transport names it by, also in a CALL_CHANGED notice. */
  readonly handle: number;
  readonly header: CallHeader;
  /** The payload begins at `offset` in `source`. */
  readonly source: Source;
  readonly offset: number;
  readonly isCancelled: boolean;
  /** How many of a stream's items the reader has taken. */
  readonly consumed: number;
  /** Takes it out of its mailbox. False if its caller cancelled it first, and has been answered DROPPED. */
  take(): boolean;
  /** The payload will not be read again. */
  freePayload(): void;
  /** The encoded reasons of the signals that its caller has aborted, the latest first. */
  aborts(): [source: Source, offset: number][];
  /** False if there is no room for the packet. There always is for SMALLEST_PAYLOAD bytes. */
  reply(kind: number, flags: number, packet: Packet): boolean;
}

export interface IncomingCall extends Request {
  /** Tells senders apart. Two may share a number, and then only wait for each other. */
  readonly sender: number;
  /** Its re-entry permits. */
  readonly chain: Chain | undefined;
  /** As in its envelope. */
  readonly digest: number | undefined;
  readonly reading: boolean | undefined;
  readonly ticket: Ticket | undefined;
  /** Only for a reminder's tick. */
  readonly dueAt: number | undefined;
  /** It is for a persistent grain, and the storage has been cleared since it was made. */
  readonly isErased: boolean;
  /** False while it lacks arguments that travel out of band, or code that loads later, or an earlier clear has not ended. */
  readonly hasArguments: boolean;
  /** Whether its caller has given up, has closed its stream, or is lost. */
  readonly isCancelled: boolean;
  /** Takes it out of the mailbox, after which it must be answered. False if its caller cancelled it first. */
  take(): boolean;
  /** For one that is taken: sends for the arguments. `onArrival` may be called twice. */
  fetch(onArrival: () => void): void;
  /** The arguments as `mayInterleave` sees them. The call may start elsewhere, so nothing is linked yet. */
  previewArguments(activation: ActivationView): unknown[];
  /** Answers a call that will not run. Without an error, it is one that its caller has cancelled. */
  refuse(error: unknown): void;

  // For whoever forwards it to another host, instead of running it.
  /** `Type/key.method`. */
  readonly label: string;
  /** Reads the context and the arguments, with stand-ins that belong to `from`. It may be done again. */
  open(from: CallingActivation): unknown[];
  /** Its grain's queue at the other host moved this long ago. */
  noteMoved(stillMs: number): void;
  /** Sends an item, past any output gate. Throws NOT_COPYABLE. */
  passItem(item: unknown): void;
  /** Sends the outcome, past any output gate. */
  answer(hasFailed: boolean, value: unknown): void;

  // For a stream.
  /** How many items the reader has taken. It wraps at 32 bits. */
  readonly consumed: number;
  /** Behind the output gate. Throws NOT_COPYABLE. */
  sendItem(item: unknown, onGateFailure?: (error: unknown) => void): void;
  /** `onChange` is called when `consumed` or `isCancelled` may have changed. */
  watch(onChange: () => void): void;
  /** Those among its arguments, so that a generator which waits on one can end. */
  abortSignals(): void;
}

export interface Mailbox {
  /** How many calls are on the waiting list. */
  readonly waiting: number;
  /** The place behind them all. */
  readonly nextPlace: number;
  /** Whether calls have long come faster than they are served, and some of them may interleave. */
  isBacklogged: boolean;
  peekFresh(): IncomingCall | undefined;
  /** Moves the call that `peekFresh` gave to the waiting list, where it keeps its access and gets a place. */
  defer(call: IncomingCall): void;
  peekWaiting(): IncomingCall | undefined;
  /** The oldest of the first `most` waiting calls that passes the test. */
  findWaiting(test: (call: IncomingCall) => boolean, most: number): IncomingCall | undefined;
}
