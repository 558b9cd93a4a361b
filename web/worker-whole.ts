// 'grainmill/worker' with nothing left to load later, for bundlers that cannot split a worker, as Vite 5 to 7
// by default cannot. webpack and the Vite plugin take worker.ts.

import { defaultStorage, Store } from './storage/store.js';
import { Tabs } from './tabs/tabs.js';
import { loaders } from './worker/host.js';

export * from './worker.js';

loaders.storage = async () => ({ defaultStorage, Store });
loaders.tabs = async () => ({ Tabs });
