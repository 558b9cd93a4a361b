// What the two ends of a link say about calls. The ends may run different builds, so methods go by name. They may
// also run different releases: a change here needs a new version of each protocol that carries these frames.

import type { Chain } from '../calls/call-chain.js';
import type { Ticket } from '../protocol/ticket.js';

/** A primitive, a list of primitives, anything else as the codec's `Copy`, or a `Refusal`. */
export type WireValue = unknown;

/** A link puts it in place of a value that it could not carry. */
export interface Refusal {
  /** The message of the error that reading it throws. */
  refusal: string;
}

/** What only some calls have. */
export interface CallDetails {
  isStream?: boolean;
  /** The caller's build does not list the method, which may be a function in a field. */
  isUnlisted?: boolean;
  context?: WireValue;
  chain?: Chain;
  /** Marks a run of a live value. */
  digest?: number;
  /** Marks a call that such a run has made. */
  reading?: boolean;
  ticket?: Ticket;
  /** Marks a reminder's tick. */
  dueAt?: number;
  /** The epoch of the storage that this call and later ones were made under. Null if that is not known. */
  epoch?: string | null;
}

/** The forwarder numbers calls and observers. The responder numbers the grains that it offers, and tickets. */
export interface ToResponder {
  call: [id: number, offer: number | string, method: string, args: WireValue, details?: CallDetails];
  cancel: [id: number];
  consume: [id: number, items: number];
  abort: [id: number, signal: number, reason: WireValue];
  answer: [ticket: number, hasFailed: boolean, value: WireValue];
  unobserve: [observer: number];
}

export interface ToForwarder {
  started: [id: number];
  /** For the caller's `callTimeoutMs`: the call started this long ago, or its grain's queue moved. */
  running: [id: number, ageMs: number];
  moved: [id: number, stillMs: number];
  item: [id: number, item: WireValue];
  callback: [id: number, callback: number, args: WireValue];
  /** For the outcome of a use of one of the call's callbacks, which comes in the `answer` with this ticket. */
  ask: [id: number, use: number, ticket: number];
  /** This batch of outcomes will never be asked for. */
  unasked: [id: number, batch: number];
  reply: [id: number, hasFailed: boolean, value: WireValue];
  /** The call has not run, and never will at this peer. It may be sent again. */
  bounce: [id: number];
  observed: [observer: number, args: WireValue];
  disposed: [observer: number];
}

export type FrameOf<F extends Record<keyof F, unknown[]>> = { [K in keyof F]: [kind: K, ...F[K]] }[keyof F];
export type Handlers<F extends Record<keyof F, unknown[]>> = { [K in keyof F]: (...parts: F[K]) => void };
export type Frame = FrameOf<ToResponder & ToForwarder>;

/** Stands for an argument that stays with the caller. An observer of id 0 has ended. */
export type ArgumentToken =
  | [kind: 'callback', index: number]
  | [kind: 'signal', index: number, reasonIfAborted?: [WireValue]]
  | [kind: 'observer', id: number, name?: string];
