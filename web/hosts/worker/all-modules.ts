import { runBatch } from '../../calls/batch.js';
import { incoming, outgoing } from '../../calls/filters/index.js';
import { beginRun, Changes, detourOf, StateWatch } from '../../live/live-run.js';
import { exportRows, importRows, Tables } from '../../state/tables/index.js';
import { defaultStorage, Store } from '../../storage/store.js';
import { beforeLoad, linesOf, lockOf, receiptsIn } from '../../transactions/index.js';
import { Tabs } from '../tabs/tabs.js';
import { plainKind } from './plain-silo.js';
import * as state from './state.js';

/** For where nothing can be loaded later. */
export const allModules = {
  batch: { runBatch },
  filters: { incoming, outgoing },
  plain: { plainKind },
  live: { beginRun, Changes, detourOf, StateWatch },
  state,
  storage: { defaultStorage, Store },
  tables: { exportRows, importRows, Tables },
  tabs: { Tabs },
  transactions: { beforeLoad, linesOf, lockOf, receiptsIn },
};
