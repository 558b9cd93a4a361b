// The code that an activation needs only in some apps. Its host loads it.

import type { runBatch } from '../calls/batch.js';
import type { Caller } from '../calls/caller.js';
import type { Detour } from '../calls/detour.js';
import type { Endpoint } from '../calls/endpoint.js';
import type * as filters from '../calls/filters/index.js';
import type { OutputGate } from '../state/output-gate.js';
import type * as tables from '../state/tables/index.js';
import type { Records } from '../storage/records.js';
import type * as storage from '../storage/store.js';
import type { Changes } from './changes.js';
import type { TransactionLock } from './host.js';
import type { Keeper } from './keeper.js';
import type { IncomingCall } from './mailbox.js';
import type { StateWatch } from './state-watch.js';

export interface StateModule {
  Keeper: typeof Keeper;
  OutputGate: typeof OutputGate;
  StateWatch: typeof StateWatch;
}

/** A request that is a run of a live value, or a part of one. */
export interface LiveRun {
  /** Stands around the method. */
  perform(callMethod: () => unknown): unknown;
  /** False if the call is to be answered like any other. */
  settle(hasFailed: boolean, value: unknown): boolean;
}

// An `Activation` and a `Group` import this file, so they are `never` below.

/** See live/live-run.ts. */
export interface LiveModule {
  Changes: typeof Changes;
  StateWatch: typeof StateWatch;
  beginRun(activation: never, call: IncomingCall): LiveRun;
  /** For a `RequestRunner` in which live runs are under way. */
  detourOf(requests: unknown): Detour | undefined;
}

export interface TransactionsModule {
  lockOf(group: never): TransactionLock;
  linesOf(thread: Endpoint): Caller['lines'];
  /** System tasks. */
  receiptsIn(records: Records): object;
  /** For a new instance of a persistent grain. True if it has been given a state, and so loads none. */
  beforeLoad(activation: never): Promise<boolean>;
}

/** The modules that load when the first call needs them. */
export type OnDemand = 'batch' | 'live' | 'transactions';

export interface ActivationModules<State extends StateModule = StateModule> {
  /** There if the app has filters. */
  filters?: typeof filters;
  /** There from the start if a grain type is persistent, movable or of the scope 'origin'. Else once the store is open. */
  state?: State;
  /** A subclass of `RequestRunner`, for a host that runs requests in a way of its own. */
  Runner?: new (
    activation: never,
    queue: never,
  ) => unknown;
  batch?: { runBatch: typeof runBatch };
  live?: LiveModule;
  /** There from the start if a method is a transaction. */
  transactions?: TransactionsModule;
  load(name: OnDemand): Promise<ActivationModules[OnDemand]>;
  loadStorage(): Promise<[typeof storage, State]>;
  loadTables(): Promise<typeof tables>;
}
