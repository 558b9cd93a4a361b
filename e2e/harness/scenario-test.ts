import type { TestInfo } from '@playwright/test';
import type { Target } from './fixtures.js';
import type { Listing } from './page/protocol.js';
import { seed } from './run.js';
import { GRACE_MS, type ScenarioPage } from './scenario-page.js';

/** The body of the test that runs one scenario. */
export const scenarioTest =
  (scenario: Listing) =>
  async ({ scenarioPage, engine, isolated }: Target & { scenarioPage: ScenarioPage }, info: TestInfo) => {
    info.skip(!isolated && scenario.needs !== undefined, `needs ${scenario.needs}`);
    info.skip(scenario.skip?.[engine] !== undefined, scenario.skip?.[engine]);
    info.setTimeout(info.timeout + scenario.timeoutMs + GRACE_MS);
    await scenarioPage.run(scenario, { engine, isolated, seed });
  };
