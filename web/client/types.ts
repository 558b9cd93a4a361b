// The public types of grainmill/client.

import type { Filter, GrainRef, Untyped } from '../calls/types.js';
import type { Classes, ErrorClasses } from '../codec/index.js';
import type { Live } from '../live/live-store.js';

export interface ClientOptions {
  /** Asked before each connection, and given to the server's `authenticate`. It is never put in a URL. */
  token?: () => string | null | undefined | Promise<string | null | undefined>;
  /** Error classes that keep `instanceof`. Give `serve` the same ones. */
  errors?: ErrorClasses;
  /** Classes whose instances arrive as instances. Give `serve` the same ones. */
  classes?: Classes;
  /** The first is the outermost. */
  filters?: { outgoing?: Filter[] };
  /** How long a call may run, wait for a connection, or wait in a queue that stands still. Default 30,000. */
  callTimeoutMs?: number;
}

export interface ConnectOptions extends ClientOptions {
  /** Where the server's `fetch` is reached, such as '/grains' under the Vite plugin. It may be http, https, ws or wss. */
  url: string | URL;
}

export type Status = 'connecting' | 'connected' | 'offline';

declare const exposed: unique symbol;

/** What `serve` returns, as far as a client needs to know: by type, the part of each grain that it may call. */
export interface Served<Grains = Untyped> {
  readonly [exposed]?: Grains;
}

export type Exposed<S extends Served> = NonNullable<S[typeof exposed]>;

export interface Connection<S extends Served = Served> {
  /** A reference, which costs no message. */
  grain<T extends keyof Exposed<S> & string>(
    type: T,
    key: string,
  ): 0 extends 1 & Exposed<S> ? Untyped : GrainRef<Exposed<S>[T]>;
  /** It is 'offline' until the first call. */
  readonly status: Live<Status>;
  /** For good. Calls that have no answer yet, and later ones, fail with STOPPED. */
  close(): void;
}
