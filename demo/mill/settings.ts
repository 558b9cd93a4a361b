import type { SchedulerOptions } from 'grainmill';

export const GRAIN_SCHEDULERS = ['interactive', 'batch'] as const;
type SchedulerName = (typeof GRAIN_SCHEDULERS)[number];

export interface Settings {
  hardwareThreads: number;
  schedulers: Record<SchedulerName, Required<Pick<SchedulerOptions, PolicyField>>>;
}

export const POLICY_FIELDS = ['minConcurrency', 'maxConcurrency', 'targetOversubscriptionFactor'] as const;
export type PolicyField = (typeof POLICY_FIELDS)[number];

/** Fewer than four threads would leave the three schedulers nothing to trade. */
const hardwareThreads = Math.min(8, Math.max(4, navigator.hardwareConcurrency || 4));

export const defaultSettings: Settings = {
  hardwareThreads,
  schedulers: {
    interactive: { minConcurrency: 1, maxConcurrency: hardwareThreads, targetOversubscriptionFactor: 1 },
    batch: { minConcurrency: 1, maxConcurrency: hardwareThreads, targetOversubscriptionFactor: 1 },
  },
};

const COLOURS: Record<string, string> = { batch: 'series-1', interactive: 'series-2', custom: 'series-3' };

/** A theme token. */
export const colourOf = (scheduler: string) => COLOURS[scheduler] ?? 'series-6';
