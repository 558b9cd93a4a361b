export { transfer } from './codec/index.js';
export { GrainmillError } from './error.js';
export { Grain } from './grains/grain.js';
export { host } from './grains/host.js';
export type { App, GrainContext, GrainOptions } from './grains/types.js';
export { observer } from './messaging/observers.js';
export { grainId, oneWay, withOptions } from './messaging/reference.js';
export type { CallOptions, GrainRef, Observer, TaskOptions } from './messaging/types.js';
