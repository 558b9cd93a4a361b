// The manual's first server, with the package as users get it.

import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from './harness/fixtures.js';
import { workerdIds } from './harness/workerd.js';
import { bin, checkout, run, startVite } from './packaging/commands.js';
import { eventually, INSTALL_TIMEOUT_MS, test } from './packaging/fixtures.js';
import { app } from './packaging/installed.js';
import { filesOf, pageFor, promisedLogs, writeFiles } from './packaging/manual.js';

test.describe.configure({ timeout: INSTALL_TIMEOUT_MS });

test("the manual's server builds and runs, and its workerd ends even if Vite is killed", async ({ tab }) => {
  const project = await app();
  const root = test.info().outputPath('app');
  const files = filesOf('docs/server.md', 'A first server');
  writeFiles(root, { ...files, 'index.html': pageFor('main.ts'), 'package.json': '{ "type": "module" }' });
  writeFiles(join(root, 'node_modules'), {});
  for (const [name, from] of Object.entries({ grainmill: project, vite: project, workerd: checkout }))
    symlinkSync(join(from, 'node_modules', name), join(root, 'node_modules', name), 'junction');
  expect(await run(root, bin(project, 'vite'), 'build')).toMatch(
    /^(?![\s\S]*warn)[\s\S]*wrote the Worker.*dist-server/i,
  );

  const vite = await startVite(project, root);
  try {
    await tab.goto(vite.url);
    await eventually(tab, '[logs, document.title]', [promisedLogs(files['main.ts']), '1 in your cart']);
    expect(workerdIds()).toHaveLength(1);
  } finally {
    await vite.close();
  }
  await expect.poll(workerdIds).toEqual([]);
});
