// The code that a worker loads only if its app needs it.

import type { OutputGate } from '../activation/output-gate.js';
import type { incoming, outgoing } from '../filters/index.js';
import type { Tabs } from '../tabs/tabs.js';
import type { Hosted } from './hosted.js';
import type { StorageModule } from './worker-storage.js';

/** Those that must be there before the first call. */
interface Early {
  filters: { incoming: typeof incoming; outgoing: typeof outgoing };
  gate: { OutputGate: typeof OutputGate };
  tabs: { Tabs: typeof Tabs };
}

export type Modules = Partial<Early> & { storage(): Promise<StorageModule> };
export type AllModules = Early & { storage: StorageModule };
export type Loaders = { [Name in keyof AllModules]: () => Promise<AllModules[Name]> };

export function neededBy({ manifest, behaviours, extensions: { filters } }: Hosted): (keyof Early)[] {
  const names: (keyof Early)[] = [];
  if (filters?.incoming?.length || filters?.outgoing?.length) names.push('filters');
  if (manifest.grains.some(({ isOrigin }) => isOrigin)) names.push('gate', 'tabs');
  else if (behaviours.some(({ autoSave }) => autoSave)) names.push('gate');
  return names;
}
