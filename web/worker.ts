export { GrainmillError } from './base/error.js';
export { observer } from './calls/observers.js';
export { grainId, oneWay, withOptions } from './calls/reference.js';
export type { CallOptions, GrainRef, Observer, TaskOptions } from './calls/types.js';
export { transfer } from './codec/index.js';
export { Grain } from './grains/grain.js';
export { host } from './grains/host.js';
export type { App, GrainContext, GrainOptions } from './grains/types.js';
