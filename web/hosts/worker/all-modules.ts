import { incoming, outgoing } from '../../calls/filters/index.js';
import { exportRows, importRows, Tables } from '../../state/tables/index.js';
import { defaultStorage, Store } from '../../storage/store.js';
import { Tabs } from '../tabs/tabs.js';
import { plainKind } from './plain-silo.js';
import * as state from './state.js';

/** For where nothing can be loaded later. */
export const allModules = {
  filters: { incoming, outgoing },
  plain: { plainKind },
  state,
  storage: { defaultStorage, Store },
  tables: { exportRows, importRows, Tables },
  tabs: { Tabs },
};
