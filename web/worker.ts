export { Grain, type GrainContext } from './activation/grain.js';
export type { App, GrainOptions } from './activation/types.js';
export { GrainmillError } from './base/error.js';
export { observer } from './calls/observers.js';
export { grainId, oneWay, withOptions } from './calls/reference.js';
export type { CallOptions, GrainRef, Observer, TaskOptions } from './calls/types.js';
export { transfer } from './codec/index.js';
export { host } from './worker/host.js';
