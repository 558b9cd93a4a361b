// What passes between Node and the page.

import type { Engine } from '../engines.js';

export interface ScenarioOptions {
  /** Why it cannot run without cross-origin isolation, such as 'two workers'. It is skipped there. */
  needs?: string;
  /** The engines that cannot run it, each with the reason. */
  skip?: Partial<Record<Engine, string>>;
  /** Default 20,000. */
  timeoutMs?: number;
}

export interface Listing extends ScenarioOptions {
  topic: string;
  name: string;
  timeoutMs: number;
}

export interface Setting {
  engine: Engine;
  isolated: boolean;
  seed: number;
}

export interface Failure {
  message: string;
  stack: string;
}

declare global {
  interface Window {
    runScenario(topic: string, name: string, setting: Setting): Promise<Failure[]>;
  }
}
