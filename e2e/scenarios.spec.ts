import { test as base } from './harness/fixtures.js';
import { seed } from './harness/run.js';
import { GRACE_MS, ScenarioPage } from './harness/scenario-page.js';
import { serveFolder } from './harness/server.js';
import { prepareSite, siteFolder } from './harness/site.js';

const test = base.extend<object, { scenarioPage: ScenarioPage }>({
  scenarioPage: [
    async ({ engineBrowser, projectHeaders }, use) => {
      const server = await serveFolder(siteFolder, { headers: projectHeaders });
      await use(new ScenarioPage(engineBrowser, server.url));
      server.close();
    },
    { scope: 'worker' },
  ],
});

for (const scenario of await prepareSite()) {
  test(`${scenario.topic}: ${scenario.name}`, async ({ scenarioPage, engine, isolated }) => {
    test.skip(!isolated && scenario.needs !== undefined, `needs ${scenario.needs}`);
    test.skip(scenario.skip?.[engine] !== undefined, scenario.skip?.[engine]);
    test.setTimeout(test.info().timeout + scenario.timeoutMs + GRACE_MS);
    await scenarioPage.run(scenario, { engine, isolated, seed });
  });
}
