// The code that only apps with persistent, movable or origin grains load at their start, and others with the storage.

export { Keeper } from '../../activation/keeper.js';
export { StateWatch } from '../../activation/state-watch.js';
export { RegionMigration } from '../../region/migration.js';
export { OutputGate } from '../../state/output-gate.js';
export { announce, lookAfter } from './announcing.js';
