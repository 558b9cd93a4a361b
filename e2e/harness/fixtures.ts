import { test as base, type Browser as PlaywrightBrowser } from '@playwright/test';
import { type Browser, Tab } from './browser.js';
import { within } from './deadline.js';
import type { Engine } from './engines.js';
import { describeMissing, findBrowser } from './find-browsers.js';
import { launchWithPlaywright } from './playwright-browser.js';
import { ScenarioPage } from './scenario-page.js';
import { isolationHeaders, type ServeOptions, type Server, serveFolder } from './server.js';
import { siteFolder } from './site.js';
import { launchWebKitGtk } from './webkitgtk-browser.js';

export { expect } from '@playwright/test';
export { isolationHeaders };

export interface Target {
  engine: Engine;
  isolated: boolean;
}

// All are here, and none in a spec: Playwright restarts its worker, and so the browser, for another set.
interface WorkerFixtures extends Target {
  scenarioPage: ScenarioPage;
  engineBrowser: Browser;
  /** The isolation headers in an isolated project, none in a plain one. */
  projectHeaders: Record<string, string>;
}

interface TestFixtures {
  skipIfMissing: undefined;
  /** For real clicks and keys, and for protocol commands. Not in WebKitGTK. */
  driven: PlaywrightBrowser;
  tab: Tab;
  newTab(): Promise<Tab>;
  /** Serves a folder on loopback until the test ends. `headers` defaults to `projectHeaders`. */
  serve(folder: string, options?: ServeOptions): Promise<string>;
}

export const test = base.extend<TestFixtures, WorkerFixtures>({
  engine: ['chromium', { option: true, scope: 'worker' }],
  isolated: [true, { option: true, scope: 'worker' }],
  projectHeaders: [({ isolated }, use) => use(isolated ? isolationHeaders : {}), { scope: 'worker' }],

  // Not in `engineBrowser`: a skip there counts once, and the tests after it pass without running.
  skipIfMissing: [
    ({ engine }, use) => {
      base.skip(!findBrowser(engine), describeMissing(engine));
      return use(undefined);
    },
    { auto: true },
  ],

  engineBrowser: [
    async ({ engine, isolated }, use) => {
      const installation = findBrowser(engine);
      if (!installation) throw new Error(describeMissing(engine));
      // WebKitGTK offers SharedArrayBuffer by this switch alone, whatever the headers say.
      const env = { ...process.env, JSC_useSharedArrayBuffer: isolated ? '1' : undefined };
      const browser = await (engine === 'webkit' && installation.stock
        ? launchWebKitGtk(installation.path, env)
        : launchWithPlaywright(engine, installation, env));
      await use(browser);
      await browser.close();
    },
    { scope: 'worker', timeout: 120_000 },
  ],

  scenarioPage: [
    async ({ engineBrowser, projectHeaders }, use) => {
      const server = await serveFolder(siteFolder, { headers: projectHeaders });
      await use(new ScenarioPage(engineBrowser, server.url));
      server.close();
    },
    { scope: 'worker' },
  ],

  driven: ({ engineBrowser: { driven } }, use) => {
    if (!driven) throw new Error('Playwright cannot drive this browser.');
    return use(driven);
  },

  newTab: async ({ engineBrowser }, use) => {
    const tabs: Tab[] = [];
    await use(async () => {
      const tab = new Tab(await engineBrowser.newTab());
      tabs.push(tab);
      return tab;
    });
    // A stuck tab may not close. Its test has failed, and so its browser is about to be replaced.
    await within(5_000, Promise.allSettled(tabs.map((tab) => tab.close())));
  },

  tab: async ({ newTab }, use) => use(await newTab()),

  serve: async ({ projectHeaders }, use) => {
    const servers: Server[] = [];
    await use(async (folder, options) => {
      const server = await serveFolder(folder, { headers: projectHeaders, ...options });
      servers.push(server);
      return server.url;
    });
    for (const server of servers) server.close();
  },
});
