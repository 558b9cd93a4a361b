import { test } from './harness/fixtures.js';
import { scenarioTest } from './harness/scenario-test.js';
import { prepareSite } from './harness/site.js';

for (const scenario of await prepareSite(new URL('scenarios', import.meta.url)))
  test(`${scenario.topic}: ${scenario.name}`, scenarioTest(scenario));
