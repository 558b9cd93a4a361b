import { join } from 'node:path';
import { defineConfig } from '@playwright/test';
import { engines } from './harness/engines.js';
import type { Target } from './harness/fixtures.js';
import { runFolder } from './harness/run.js';

// What runs where is decided here. A spec skips a test only where it cannot work.

/** The runtime on real threads. */
const scenarios = /\bscenarios\.spec\.ts/;
/** Transactions among tabs that are closed and reloaded. */
const bank = /\bbank\.spec\.ts/;
/** Those two, and all else on real storage and tabs. */
const runtime = /\b(scenarios|bank|durable|tabs)\.spec\.ts/;
/** A short stop at each feature. */
const tour = /scenarios\.spec\.ts tour/;
/** The README's example, the demo, and the like: a few short tests of what a newcomer meets first. */
const smoke = /@smoke/;
/** Packaging and tooling that work around something in WebKit. */
const webkitQuirks = /@webkit/;
/** Storage and tabs, where Firefox differs most. */
const firefoxQuirks = /@firefox/;
/** Long, and written for an isolated page. */
const apps = /\b(docs|demo|bench)\.spec\.ts/;

const usual = {
  chromium: [/./],
  'chromium-plain': [scenarios, bank, smoke],
  firefox: [scenarios, bank, smoke, firefoxQuirks],
  'firefox-plain': [tour, smoke],
  webkit: [runtime, smoke, webkitQuirks],
  'webkit-plain': [tour, smoke],
};

const wide = {
  ...usual,
  'chromium-plain': [runtime, smoke],
  firefox: [runtime, smoke, webkitQuirks, apps],
  'firefox-plain': [runtime, smoke],
  webkit: [runtime, smoke, webkitQuirks, apps],
  'webkit-plain': [runtime, smoke],
};

export const projects = engines.flatMap((engine) => [
  { name: engine, use: { engine, isolated: true } },
  { name: `${engine}-plain` as const, use: { engine, isolated: false } },
]);

export default defineConfig<object, Target>({
  testMatch: '*.spec.ts',
  globalSetup: './harness/find-browsers.ts',
  outputDir: join(runFolder, 'results'),
  // Each browser wants several cores for itself, so more would only make tests slower.
  workers: 2,
  retries: 0,
  timeout: 60_000,
  // Slow variants of other tests, such as with another version of Vite.
  grepInvert: process.env.E2E_WIDE ? [] : /@wide/,
  forbidOnly: Boolean(process.env.CI),
  reporter: 'list',
  projects: projects.map((project) => ({
    ...project,
    grep: (process.env.E2E_WIDE ? wide : usual)[project.name],
  })),
});
