export { GrainmillError } from './base/error.js';
export { observer } from './calls/observers.js';
export { grainId, oneWay, withOptions } from './calls/reference.js';
export type { CallOptions, Filter, FilteredCall, GrainRef, Observer } from './calls/types.js';
export { connect } from './client/connect.js';
export type { Connection, ConnectOptions } from './client/types.js';
export type { Classes } from './codec/index.js';
export { live } from './live/live.js';
export type { Live, LiveState } from './live/live-store.js';
