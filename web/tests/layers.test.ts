import { spawnSync } from 'node:child_process';
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, posix, relative, resolve, sep } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { repository } from '../../e2e/harness/examples.js';

/** A folder imports only from itself and from those before it. */
const folders = [
  ...['base', 'platform', 'codec', 'protocol', 'calls', 'storage', 'state', 'activation'],
  ...[
    'transactions',
    'live',
    'remote',
    'client',
    'region',
    'resource-manager',
    'trace',
    'hosts',
    'hosts/pool',
    'hosts/tabs',
    'hosts/page',
    'hosts/worker',
    'hosts/workerd',
    'dev',
    'testing',
  ],
];
const rankOf = (path) => folders.findLastIndex((folder) => path.startsWith(`${folder}/`));
const web = join(repository, 'web');
const sources = readdirSync(web, { recursive: true })
  .map((file) => file.replaceAll(sep, '/'))
  .filter((file) => /\/[\w-]+\.ts$/.test(file) && !file.startsWith('tests/'))
  .map((file) => ({ file, code: readFileSync(join(web, file), 'utf8') }));

test('a folder imports only from those above it, and only region/ from the core', () => {
  const wrong = sources.flatMap(({ file, code }) =>
    [...code.matchAll(/(?:from |import\()'(\.[^']*)'/g)]
      .map(([, specifier]) => posix.join(posix.dirname(file), specifier))
      .filter((to) =>
        to.startsWith('../') ? !file.startsWith('region/') : rankOf(to) < 0 || rankOf(to) > rankOf(file),
      )
      .map((to) => `${file} imports ${to}`),
  );
  expect(sources.filter(({ file }) => rankOf(file) < 0)).toEqual([]);
  expect(wrong).toEqual([]);
});

test('nothing above region/ names Wasm, shared memory, workers, Web Locks or the DOM', () => {
  const named = sources
    .filter(({ file }) => rankOf(file) < rankOf('region') && !file.startsWith('codec/'))
    .filter(({ code }) =>
      /\b(WebAssembly|SharedArrayBuffer|Atomics|Worker|[lL]ocks|document)\b/.test(
        code.replace(/\/\*.*?\*\/|\/\/[^\n]*|'[^'\n]*'/gs, ''),
      ),
    );
  expect(named.map(({ file }) => file)).toEqual([]);
});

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
  ['region/raw.ts', 'export const f = (core) => core.wasm.anyPark();', true],
  ['hosts/raw.ts', 'export const f = (core) => core.wasm.anyPark();', false],
  ['calls/one.ts', importing('./other'), false],
  ['calls/other.ts', importing('./one'), false],
  ['codec/date.ts', 'export const a = new Date(1);', true],
  ...ambient.flatMap((use, index) => [
    [`calls/ambient-${index}.ts`, `export const a = ${use};`, false],
    [`calls/ambient-${index}.test.ts`, `export const a = ${use};`, true],
    [`platform/ambient-${index}.ts`, `export const a = ${use};`, true],
    [`hosts/page/ambient-${index}.ts`, `export const a = ${use};`, false],
    [`hosts/page/browser-${index}.ts`, `export const a = ${use};`, true],
  ]),
];

test('the linter refuses circles of imports, and keeps what is ambient in the platforms', {
  timeout: 60_000,
}, () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'grainmill-layers-')));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const web = join(root, 'web');
  mkdirSync(join(web, 'tests'), { recursive: true });
  for (const [file, code] of cases) {
    mkdirSync(dirname(join(web, file)), { recursive: true });
    writeFileSync(join(web, file), code);
  }
  for (const file of ['biome.json', 'web/tests/ambient.grit'])
    cpSync(join(repository, file), join(root, file));

  const biome = join(repository, 'node_modules/@biomejs/biome/bin/biome');
  const args = ['lint', 'web', '--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
  const { stdout } = spawnSync(process.execPath, [biome, ...args], { cwd: root, encoding: 'utf8' });
  const files = stdout.match(/(?<=^::error .*file=)[^,]+/gm) ?? [];
  const refused = new Set(files.map((file) => relative(web, resolve(root, file))));
  expect(cases.filter(([file, , isAllowed]) => refused.has(file) === isAllowed)).toEqual([]);
});
