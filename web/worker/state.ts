// The code that only apps with persistent, movable or origin grains load at their start, and others with the storage.
export { GrainState } from '../activation/grain-state.js';
export { snapshotOf, stateOf, storedOf } from '../activation/stored-record.js';
export { RegionMigration } from './migration.js';
