import { incoming, outgoing } from '../../calls/filters/index.js';
import { beginRun, detourOf } from '../../live/live-run.js';
import { exportRows, importRows, Tables } from '../../state/tables/index.js';
import { defaultStorage, Store } from '../../storage/store.js';
import { beforeLoad, linesOf, lockOf, receiptsIn } from '../../transactions/index.js';
import { Tabs } from '../tabs/tabs.js';
import { plainKind } from './plain-silo.js';
import * as state from './state.js';

/** For where nothing can be loaded later. */
export const allModules = {
  filters: { incoming, outgoing },
  plain: { plainKind },
  live: { beginRun, detourOf },
  state,
  storage: { defaultStorage, Store },
  tables: { exportRows, importRows, Tables },
  tabs: { Tabs },
  transactions: { beforeLoad, linesOf, lockOf, receiptsIn },
};
