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
}
