import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { repository } from '../e2e/harness/examples.js';

const rows = [
  ['base'],
  ['platform'],
  ['codec', 'core', 'resource-manager', 'trace'],
  ['protocol'],
  ['transport'],
  ['calls'],
  ['storage'],
  ['activation'],
  ['filters', 'tabs'],
  ['worker', 'page'],
  ['testing'],
];
const folders = rows.flat();
const rowOf = (folder) => rows.findIndex((row) => row.includes(folder));
const exceptions = {
  'trace codec': true,
  'trace core': true,
  'activation core': false,
  'activation storage': false,
};
const importing = (path) => `import type { A } from '${path}.js';\nexport type B = A;`;

const ambient = [
  'performance.now()',
  'Date.now()',
  'new Date()',
  'setTimeout(String)',
  'setInterval(String)',
  'globalThis.setTimeout',
  'Math.random()',
  'crypto.randomUUID()',
  'navigator.locks',
  'new MessageChannel()',
  "new Worker('a')",
  'Atomics.waitAsync',
];

/** A file in web/, its code, and whether the linter allows it. */
const cases = [
  ...folders.flatMap((from) => [
    ...folders
      .filter((to) => to !== from)
      .map((to) => [
        `${from}/to-${to}.ts`,
        importing(`../${to}/indexeddb`),
        exceptions[`${from} ${to}`] ?? rowOf(to) < rowOf(from),
      ]),
    [`${from}/layout.ts`, importing('../../core-as/layout'), from === 'core'],
    [`${from}/build.ts`, importing('../../build/core'), from === 'core'],
    [`${from}/entry.ts`, importing('../index'), false],
    [`${from}/raw.ts`, 'export const f = (core) => core.wasm.anyPark();', from === 'core'],
  ]),
  ['activation/provider.ts', importing('../storage/provider'), true],
  ['base/exporting.ts', "export * from '../page/start.js';", false],
  ['base/dynamic.ts', "await import('../page/start.js');", false],
  ['entry.ts', importing('../build/core'), false],
  ['calls/one.ts', importing('./other'), false],
  ['calls/other.ts', importing('./one'), false],
  ['codec/date.ts', 'export const a = new Date(1);', true],
  ...ambient.flatMap((use, index) => [
    [`calls/ambient-${index}.ts`, `export const a = ${use};`, false],
    [`calls/ambient-${index}.test.ts`, `export const a = ${use};`, true],
    [`platform/ambient-${index}.ts`, `export const a = ${use};`, true],
  ]),
];

test('the linter enforces the layers, and keeps what is ambient in platform/', { timeout: 60_000 }, () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'grainmill-layers-')));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const web = join(root, 'web');
  for (const [file, code] of cases) {
    mkdirSync(dirname(join(web, file)), { recursive: true });
    writeFileSync(join(web, file), code);
  }
  for (const file of ['biome.json', 'web/layers.grit']) cpSync(join(repository, file), join(root, file));

  const biome = join(repository, 'node_modules/@biomejs/biome/bin/biome');
  const args = ['lint', 'web', '--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
  const { stdout } = spawnSync(process.execPath, [biome, ...args], { cwd: root, encoding: 'utf8' });
  const files = stdout.match(/(?<=^::error .*file=)[^,]+/gm) ?? [];
  const refused = new Set(files.map((file) => relative(web, resolve(root, file))));
  expect(cases.filter(([file, , isAllowed]) => refused.has(file) === isAllowed)).toEqual([]);
});
