import { fileURLToPath } from 'node:url';
import type { Page } from '@playwright/test';
import { build } from 'vite';
import { test as base, expect as baseExpect } from '../harness/fixtures.js';
import { step } from '../harness/step.js';

export const SUB_PATH = '/some/where/';
export const expect = baseExpect.configure({ timeout: 45_000 });

const configFile = fileURLToPath(new URL('../../vite.config.ts', import.meta.url));
const builtDemo = step('demo', (outDir) => build({ configFile, logLevel: 'error', build: { outDir } }));

export const test = base.extend<{ site: string; demo: Page }>({
  /** The folder of the static demo, built once a run. */
  // biome-ignore lint/correctness/noEmptyPattern: Playwright requires the pattern
  site: async ({}, use) => use(await builtDemo()),

  /** A blank page. Its test fails on a console error, an uncaught error or a request outside the sub-path. */
  // With `serve`, the page closes before its server does.
  demo: async ({ driven, serve: _serve }, use) => {
    const page = await driven.newPage({ viewport: { width: 1280, height: 1000 } });
    const problems: string[] = [];
    page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
    page.on('pageerror', (error) => problems.push(String(error.stack ?? error)));
    page.on('request', (request) => {
      const { protocol, hostname, pathname } = new URL(request.url());
      const isOwn = hostname === '127.0.0.1' && pathname.startsWith(SUB_PATH);
      if (protocol.startsWith('http') && !isOwn) problems.push(`Requested ${request.url()}`);
    });
    await use(page);
    await page.context().close();
    expect(problems).toEqual([]);
  },
});
