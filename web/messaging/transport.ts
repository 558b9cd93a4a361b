// The one seam between an isolated page, which uses the region, and any other, which posts batches.

import type { Source } from '../codec/index.js';
import { type Address, NOTICE, type Packet } from '../core/index.js';
import type { Parking } from './pump.js';

// Notices, and what their id is.
/** A call's block: its caller changed it. */
export const POKE = NOTICE;
/** A call's id. */
export const ITEM = NOTICE + 1;
export const CALLBACK = NOTICE + 2;
/** An observer's id. */
export const OBSERVED = NOTICE + 3;
export const OBSERVER_HELD = NOTICE + 4;
export const OBSERVER_LEFT = NOTICE + 5;
export const OBSERVER_ENDED = NOTICE + 6;

// A message's flags.
/** The payload is an `Envelope`, not the arguments themselves. */
export const ENVELOPED = 1;
/** The payload is the id of a parcel. */
export const PARCELLED = 2;

export interface Receiver {
  /** False leaves the message where it is, and everything behind it, until `receive` is called again. */
  receive(kind: number, id: number, flags: number, source: Source, offset: number, length: number): boolean;
}

/** A ticket names a sent call until its reply has been received. Every call gets exactly one reply. */
export interface Transport extends Parking {
  /** A ticket above 0, or NO_ROOM, NO_ENTRY or MAILBOX_FULL. */
  send(address: Address, id: number, method: number, flags: number, packet: Packet): number;
  /** Drops the call unless it has started, and closes its stream. */
  cancel(ticket: number, address: Address): void;
  /** Whether its reply has come, and only waits for `receive`. */
  isAnswered(ticket: number): boolean;
  abort(ticket: number, reason: Packet): void;
  /** Tells a stream's producer how many items have been taken. */
  consume(ticket: number, items: number): void;
  /** Notices to one thread, and replies after them, arrive in order. */
  notify(to: number, kind: number, id: number, flags: number, packet: Packet): void;
  /** Hands over a few messages. False if there were none. */
  receive(receiver: Receiver): boolean;
  close(): void;
}

/** For a packet that must outlive the next `encode`. */
export function keep({ bytes, length }: Packet): Packet {
  return { bytes: bytes.slice(0, length), length };
}

export const EMPTY: Packet = { bytes: new Uint8Array(), length: 0 };
/** One step hands over this many messages, or stops after this many bytes. */
export const MOST_RECEIVED = 32;
export const MOST_RECEIVED_BYTES = 16384;
