import type { Encoded } from '../codec/index.js';

/** One page of stored keys, and what was asked for. */
export type Listing = [type: string, prefix: string, first: string, keys: string[]];

/** What a call passes between its encoding and its transport, if a transaction or a live value has a say in it. */
export interface Detour {
  /** It may add to the `Call`, or throw to fail it. True keeps the call back, until `Caller.resume`. */
  take(call: object, encoded: Encoded): boolean;
  /** Is shown what the calling code gets. Because of filters, that may be long before `take`. */
  track?(answer: unknown): void;
  /** The grain has read these by `ctx.storedKeys`. */
  noteListed?(listing: Listing): void;
}
