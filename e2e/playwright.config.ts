import { join } from 'node:path';
import { defineConfig } from '@playwright/test';
import { engines } from './harness/engines.js';
import type { Target } from './harness/fixtures.js';
import { runFolder } from './harness/run.js';

export default defineConfig<object, Target>({
  testMatch: '*.spec.ts',
  globalSetup: './harness/find-browsers.ts',
  outputDir: join(runFolder, 'results'),
  // Each browser wants several cores for itself, so more would only make tests slower.
  workers: 2,
  retries: 0,
  timeout: 60_000,
  forbidOnly: Boolean(process.env.CI),
  reporter: 'list',
  projects: engines.flatMap((engine) => [
    { name: engine, use: { engine, isolated: true } },
    { name: `${engine}-plain`, use: { engine, isolated: false } },
  ]),
});
