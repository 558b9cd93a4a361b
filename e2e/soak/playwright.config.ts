import { defineConfig } from '@playwright/test';
import suite from '../playwright.config.js';

export default defineConfig({
  ...suite,
  testMatch: '*.soak.ts',
  globalSetup: '../harness/find-browsers.ts',
  workers: 1,
  reporter: 'list',
});
