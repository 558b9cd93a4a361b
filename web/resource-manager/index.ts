export { ResourceManager } from './manager.js';
export { policyRules, resolvePolicy } from './policy.js';
export { getSchedulerId } from './scheduler-id.js';
export type {
  ExecutionResource,
  ManagedScheduler,
  SchedulerPolicy,
  SchedulerProxy,
  SchedulerStatistics,
  VirtualProcessorRoot,
} from './types.js';
