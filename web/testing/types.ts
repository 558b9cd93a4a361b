// The public types of grainmill/testing.

import type { App } from '../activation/types.js';
import type { GrainRef, Untyped } from '../calls/types.js';
import type { ClientOptions, Connection, Served } from '../client/types.js';
import type { HostedApp, Runtime, StartOptions } from '../hosts/types.js';
import type { Server } from '../hosts/workerd/types.js';
import type { Diagnostic } from '../protocol/diagnostic.js';

export interface InProcessOptions extends Omit<StartOptions, 'worker'> {
  /** Hardware threads. Default 2. */
  workers?: number;
  /** Decides the interleaving. Default: the GRAINMILL_SEED variable, else one drawn for the test file. */
  seed?: number;
  /** Runtimes of one name share storage and origin grains, as tabs do. Default: a name of its own. */
  name?: string;
}

export interface InProcessRuntime<A extends HostedApp> extends Runtime<A> {
  readonly seed: number;
  /** Loses the worker that hosts this grain, and resolves when it has been replaced. */
  loseWorkerOf(ref: GrainRef<unknown>): Promise<void>;
  /** Ends as a closed tab does: no grace period and no `onDeactivate`. */
  crash(): Promise<void>;
}

export interface InProcessServerOptions {
  /** What `authenticate` and `config` are given. Default: an empty object. */
  env?: object;
  /** As for `startInProcess`. */
  seed?: number;
  /** Stands instead of the server's own. */
  onDiagnostic?(diagnostic: Diagnostic): void;
}

export interface InProcessConnectOptions extends ClientOptions {
  /** Those of the request that `authenticate` is given, such as a cookie or an origin. */
  headers?: Record<string, string>;
}

export interface InProcessConnection<S extends Served = Served> extends Connection<S> {
  /** As a network that fails: what is on its way is lost, and the client cannot connect until `mend`. */
  cut(): Promise<void>;
  /** The client connects again at once, if it was trying to. */
  mend(): Promise<void>;
}

export interface InProcessServer<G extends App['grains'] = Untyped, E = Untyped> {
  readonly seed: number;
  /** As `connect` of grainmill/client, without its `url`. */
  connect(options?: InProcessConnectOptions): InProcessConnection<Server<G, E>>;
  /** As the server's own `grain`: it passes neither `expose` nor `authorize`. */
  grain<T extends keyof G & string>(type: T, key: string): GrainRef<InstanceType<G[T]>>;
  /** As SIGKILL and a new start: all memory and all sockets are lost, and storage and reminders are kept. */
  crash(): Promise<void>;
  /** Drops the objects that the engine could drop now. Move the clock past their grains' `idleTimeoutMs` first. */
  hibernate(): Promise<void>;
  /** Closes its connections, and ends every object and timer. */
  stop(): Promise<void>;
}
