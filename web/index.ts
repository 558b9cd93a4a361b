export { transfer } from './codec/index.js';
export { GrainmillError } from './error.js';
export { observer } from './messaging/observers.js';
export { grainId, oneWay, withOptions } from './messaging/reference.js';
export type { CallOptions, Diagnostic, GrainRef, Observer, TaskOptions } from './messaging/types.js';
export type {
  ExecutionResource,
  ManagedScheduler,
  SchedulerPolicy,
  SchedulerProxy,
  SchedulerStatistics,
  VirtualProcessorRoot,
} from './resource-manager/index.js';
export { getSchedulerId, ResourceManager } from './resource-manager/index.js';
export { start } from './runtime/start.js';
export type { Runtime, SchedulerOptions, Snapshot, StartOptions } from './runtime/types.js';
export { toChromeTrace } from './trace/chrome-trace.js';
export type { TraceEvent } from './trace/types.js';
