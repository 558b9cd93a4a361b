/** What one round measured, by metric. */
export type Figures = Record<string, number>;

export interface Contender {
  /** One round. It throws if any result is wrong. */
  sample(boxMs: number): Promise<Figures>;
  close?(): unknown;
}

export interface Target {
  must?: number;
  goal?: number;
}

export interface Metric {
  unit: string;
  /** Needed where a case has several metrics. */
  label?: string;
  higherIsBetter?: boolean;
  /** Report the highest round in place of the median. */
  highest?: boolean;
  /** How the first contender is set against each other: as so many times better, or so many times the cost. */
  ratio?: 'speed' | 'cost';
  /** For Chromium, by contender. The first contender's is a figure; any other's is a ratio. */
  targets?: Record<string, Target>;
  /** The same without isolation. */
  plainTargets?: Record<string, Target>;
  /** For other browsers. By default a call must be no slower than Comlink there. */
  otherTargets?: Record<string, Target>;
}

export interface Venue {
  isChromium: boolean;
  isolated: boolean;
}

export interface Description {
  id: string;
  title: string;
  metrics: Record<string, Metric>;
  /** Such a case also runs without isolation. */
  isCall?: boolean;
}

/** Percent of one core. */
export interface CpuUse {
  /** The processes that run pages and their workers. */
  content: number;
  all: number;
}

export interface Setting {
  /** Sizes that prove that a case runs, and measure nothing. */
  tiny: boolean;
  /** Watches the browser's processes from outside. Only the driver can. */
  cpuOver?: (ms: number) => Promise<CpuUse>;
  /** Starts workerd, and gives its URL. Only the driver can. */
  startServer?: () => Promise<string>;
}

export interface Case extends Description {
  contenders: Record<string, (setting: Setting) => Promise<Contender>>;
  rounds?: number;
  boxMs?: number;
  /** No further round begins after this long. */
  budgetMs?: number;
  /** Its contenders warm themselves up in each round. */
  skipsWarmUp?: boolean;
  /** Why it cannot run here, if it cannot. */
  obstacle?(setting: Setting): string | undefined;
}

export interface Result extends Description {
  /** The contender that the others are set against. */
  subject: string;
  /** By contender, then by round. */
  samples: Record<string, Figures[]>;
  skipped?: string;
  error?: string;
}

export interface Job {
  id: string;
  /** A regular expression. Default: all. */
  contenders?: string;
  rounds?: number;
  /** Multiplies time boxes and budgets. */
  time?: number;
  tiny?: boolean;
}

/** What the page may ask of `npm run bench`. */
export interface Driver {
  /** Answers when there is a case to run. */
  next(): Promise<Job>;
  hello(page: { ids: string[]; callIds: string[]; threads: number }): Promise<{ seesCpu: boolean }>;
  /** Brackets the measured rounds, for the profiler. */
  measuring(isOn: boolean): Promise<void>;
  cpuOver(ms: number): Promise<CpuUse>;
  startServer(): Promise<string>;
  report(result: Result): Promise<void>;
}
