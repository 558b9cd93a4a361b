// The code that an activation needs only in some apps. Its host loads it.

import type * as filters from '../calls/filters/index.js';
import type { OutputGate } from '../state/output-gate.js';
import type * as tables from '../state/tables/index.js';
import type * as storage from '../storage/store.js';
import type { Keeper } from './keeper.js';
import type { RequestRunner } from './request-runner.js';

export interface StateModule {
  Keeper: typeof Keeper;
  OutputGate: typeof OutputGate;
}

export interface ActivationModules<State extends StateModule = StateModule> {
  /** There if the app has filters. */
  filters?: typeof filters;
  /** There from the start if a grain type is persistent, movable or of the scope 'origin'. Else once the store is open. */
  state?: State;
  /** Only for a host that runs requests in a way of its own. */
  Runner?: typeof RequestRunner;
  loadStorage(): Promise<[typeof storage, State]>;
  loadTables(): Promise<typeof tables>;
}
