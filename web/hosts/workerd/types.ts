// The public types of grainmill/server.

import type { App } from '../../activation/types.js';
import type {
  AnyFunction,
  Config,
  Filter,
  FilteredCall,
  GrainRef,
  RequestContext,
  Reserved,
  Untyped,
} from '../../calls/types.js';
import type { Served } from '../../client/types.js';
import type { Classes, ErrorClasses } from '../../codec/index.js';
import type { Diagnostic } from '../../protocol/diagnostic.js';

type MethodOf<I> = { [M in keyof I]: I[M] extends AnyFunction ? Exclude<M, Reserved> : never }[keyof I] &
  string;

export type Exposure<G extends App['grains']> = {
  readonly [T in keyof G]?: readonly MethodOf<InstanceType<G[T]>>[];
};

/** For each connection. A call past one of the first five fails with OVERLOADED. */
export interface Limits {
  /** Calls that have no answer yet. Default 10,000. */
  calls: number;
  /** The bytes of their arguments. Default 32 MiB. */
  callBytes: number;
  /** Live values, streams and observers, on grains that are awake. Default 5,000. */
  subscriptions: number;
  /** The grains that it is using at one time. Default 5,000. */
  grains: number;
  /** Frames in a second. Each message counts as 10 more, and so do each 2,560 bytes. Default 100,000. */
  rate: number;
  /** What may have been sent to the client and not read, before it is disconnected. Default 32 MiB. */
  unreadBytes: number;
}

export interface ServeOptions<G extends App['grains'] = App['grains'], E = Exposure<G>, Env = Untyped> {
  /** The key names the type on the wire and in storage. */
  grains: G;
  /** The methods that clients may call, by type. No other can be reached from outside, or appears in a client's types. */
  expose: E;
  /**
   * Once for each connection. It gives the `requestContext` of all its calls, or throws to refuse it. If that has an
   * `expiresAt`, a Date or milliseconds since 1970, the connection ends then, and the client makes another.
   */
  authenticate(client: {
    request: Request;
    token?: string;
    env: Env;
  }): RequestContext | Promise<RequestContext>;
  /** For each call, stream and run of a live value that comes from a client, before any grain is made. Only `true` allows. */
  authorize(call: FilteredCall): boolean | Promise<boolean>;
  /** Other origins whose pages may connect, such as 'https://app.example'. Default: none. */
  origins?: string[];
  /** Gives `ctx.config`. It is not copied, so it may hold bindings. */
  config?(env: Env): Config;
  /** Error classes that keep `instanceof`. Give `connect` the same ones. */
  errors?: ErrorClasses;
  /** Classes whose instances arrive as instances. Give `connect` the same ones. */
  classes?: Classes;
  /** In each list, the first is the outermost. */
  filters?: { incoming?: Filter[]; outgoing?: Filter[] };
  limits?: Partial<Limits>;
  /** Default: console.warn. */
  onDiagnostic?(diagnostic: Diagnostic): void;
}

type ExposedGrains<G extends App['grains'], E> = {
  [T in keyof E & keyof G]: Pick<
    InstanceType<G[T]>,
    (E[T] extends readonly (infer M)[] ? M : never) & keyof InstanceType<G[T]>
  >;
};

export interface Server<G extends App['grains'] = Untyped, E = Untyped>
  extends Served<0 extends 1 & G ? Untyped : ExposedGrains<G, E>> {
  /** Takes a client's WebSocket, under any path. */
  fetch(request: Request, env: unknown): Promise<Response>;
  /** Export it under this name, for the binding named GRAINS. */
  readonly GrainObject: new (
    state: Untyped,
    env: Untyped,
  ) => object;
  /** For the app's own routes and scheduled jobs. It passes neither `expose` nor `authorize`. */
  grain<T extends keyof G & string>(env: unknown, type: T, key: string): GrainRef<InstanceType<G[T]>>;
}
