import { aBoolean, anInteger, checkOptions, checkValue, type Rule } from '../base/options.js';
import type { SchedulerPolicy } from './types.js';

/** Bounds the numbers that make the manager allocate, so that a typo cannot hang the page. */
export const MAX_THREADS = 4096;

export const policyRules: Record<keyof SchedulerPolicy, Rule> = {
  minConcurrency: anInteger(0, MAX_THREADS),
  maxConcurrency: anInteger(1),
  targetOversubscriptionFactor: anInteger(1, 64),
  dynamicProgressFeedback: aBoolean,
};

/** Returns a checked copy with the defaults filled in. Errors call the fields `name.field`. */
export function resolvePolicy(
  name: string,
  policy: Partial<SchedulerPolicy>,
  hardwareThreads: number,
): SchedulerPolicy {
  checkOptions(name, policy, policyRules);
  const {
    minConcurrency = 1,
    maxConcurrency = Math.max(hardwareThreads, minConcurrency),
    targetOversubscriptionFactor = 1,
    dynamicProgressFeedback = true,
  } = policy;
  checkValue(`${name}.minConcurrency`, minConcurrency, [
    () => minConcurrency <= maxConcurrency,
    `at most maxConcurrency (${maxConcurrency})`,
  ]);
  return { minConcurrency, maxConcurrency, targetOversubscriptionFactor, dynamicProgressFeedback };
}
