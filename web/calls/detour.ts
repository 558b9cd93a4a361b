import type { Encoded } from '../codec/index.js';

/** What a call passes between its encoding and its transport, if a transaction or a live value has a say in it. */
export interface Detour {
  /** It may add to the `Call`, or throw to fail it. True keeps the call back, until `Caller.resume`. */
  take(call: object, encoded: Encoded): boolean;
  /** Is shown what the calling code gets. Because of filters, that may be long before `take`. */
  track?(answer: unknown): void;
}
