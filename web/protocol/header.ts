// Every message has one header, in the region and in a posted batch alike: a kind, an id and flags.
// core-as/layout.ts repeats the numbers that the core reads, and region/layout.test.ts holds the two together.

/** Threads are named by ids. Workers have the others. */
export const PAGE_ID = 0;
/** A worker's id is its index, plus this many for each worker that had the index before it. */
export const MAX_THREADS = 256;
export const MAX_SCHEDULERS = 16;

/** A message's payload. `bytes` may be longer than `length`. */
export interface Packet {
  readonly bytes: Uint8Array;
  readonly length: number;
}

/** There is always room for a reply of this many bytes. */
export const SMALLEST_PAYLOAD = 16;

// Replies. Their id is their call's.
export const RESULT = 2;
export const THROWN = 3;
/** The call was cancelled before it started. */
export const DROPPED = 4;
/** The call's worker was lost after it started. */
export const LOST = 5;
/** No worker could be started for the call. */
export const UNSERVED = 6;
/** The call was refused, and the flags say why. */
export const REFUSED = 7;

// Why a call is refused.
export const NO_ROOM = -1;
export const MAILBOX_FULL = -2;
export const NO_ENTRY = -5;

// Notices, which are one-way messages between threads, and what their id is.
/** This kind and all above it are notices. */
export const NOTICE = 8;
/** A call's handle: its caller has cancelled it, aborted a signal or taken items. */
export const CALL_CHANGED = NOTICE;
/** A call's id. */
export const ITEM = NOTICE + 1;
export const CALLBACK = NOTICE + 2;
/** A call that asked for a RECEIPT, or has lasted a while, has started and goes on. The value is its age in ms. */
export const STARTED = NOTICE + 3;
/** An observer's id. */
export const OBSERVED = NOTICE + 4;
export const OBSERVER_HELD = NOTICE + 5;
export const OBSERVER_LEFT = NOTICE + 6;
export const OBSERVER_ENDED = NOTICE + 7;
/** A grain's entry: a call timed out before it could start there. */
export const TIMED_OUT = NOTICE + 8;
/** A stateless grain's entry: a call that carries a permit of this worker waits there. */
export const PERMIT_WAITS = NOTICE + 9;
/** None. The value is a `Delegation` of this worker's permits. */
export const DELEGATED = NOTICE + 10;
/** A question's id. The value is whether an awaited callback failed, and its result or error. */
export const ANSWER = NOTICE + 11;

// A message's flags.
/** The payload is an `Envelope`, not the arguments themselves. */
export const ENVELOPED = 1;
/** The payload is the id of an out-of-band payload. */
export const OUT_OF_BAND = 2;
/** The caller holds other calls back for this one, so it wants to hear if it starts and does not end. */
export const RECEIPT = 4;
/** The thread has made the call for a peer at the other end of a link. */
export const FOR_PEER = 8;
