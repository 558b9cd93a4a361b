export interface SchedulerSettings {
  name: string;
  quantumMs: number;
  longTurnMs: number;
  turnLimitMs: number;
}

/** The same for every thread of a runtime. */
export interface Settings {
  name: string;
  memoryBytes: number;
  callTimeoutMs: number;
  schedulers: SchedulerSettings[];
  isolated: boolean;
  /** The page's, so that every worker can report on the page's clock. */
  timeOrigin: number;
}
