// The code that a worker loads only if its app needs it.

import type { Hosted } from '../../activation/hosted.js';
import type { ActivationModules } from '../../activation/modules.js';
import { hasTransactions } from '../../protocol/manifest.js';
import type { allModules } from './all-modules.js';

type AllModules = typeof allModules;
/** Those that must be there before the first call. */
type Early = Omit<AllModules, 'batch' | 'storage' | 'tables' | 'live'>;

export type Modules = Omit<Partial<Early>, 'transactions'> &
  ActivationModules<AllModules['state']> & { loadPlain: Loaders['plain'] };
export type Loaders = { [Name in keyof AllModules]: () => Promise<AllModules[Name]> };

export function neededBy({ manifest, behaviours, extensions: { filters } }: Hosted): (keyof Early)[] {
  const names: (keyof Early)[] = [];
  if (filters?.incoming?.length || filters?.outgoing?.length) names.push('filters');
  if (hasTransactions(manifest)) names.push('transactions');
  if (manifest.grains.some(({ isOrigin }) => isOrigin)) names.push('tabs');
  if (
    manifest.grains.some(({ isOrigin, persists }) => isOrigin || persists) ||
    behaviours.some(({ isMovable }) => isMovable)
  )
    names.push('state');
  return names;
}
