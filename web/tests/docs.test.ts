import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { chosenPages, readProjects, repository, writeProjects } from '../../e2e/harness/examples.js';

const path = (file: string) => join(repository, file);
const read = (file: string) => readFileSync(path(file), 'utf8');

test('every ts block of the manual type-checks', { timeout: 180_000 }, () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'grainmill-docs-')));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  writeProjects(root, chosenPages().flatMap(readProjects));
  const compilerOptions = {
    module: 'preserve',
    moduleDetection: 'force',
    allowImportingTsExtensions: true,
    paths: {
      grainmill: [path('web/index.ts')],
      'grainmill/worker': [path('web/worker.ts')],
      'grainmill/react': [path('web/react.ts')],
      'grainmill/vite': [path('web/vite.ts')],
      'grainmill/server': [path('web/server.ts')],
      'grainmill/client': [path('web/client.ts')],
      'grainmill/testing': [path('web/testing.ts')],
    },
  };
  const config = {
    extends: path('tsconfig.json'),
    compilerOptions,
    include: ['**/*.ts'],
  };
  writeFileSync(join(root, 'tsconfig.json'), JSON.stringify({ ...config, files: [path('web/index.ts')] }));

  const tsc = spawnSync(process.execPath, [path('node_modules/typescript/bin/tsc'), '--pretty', 'false'], {
    cwd: root,
    encoding: 'utf8',
  });
  const errors = tsc.stdout.replace(/^(\S+\.md)\/\d+\/\S+\((\d+),(\d+)\)/gm, '$1:$2:$3');
  expect(errors + tsc.stderr).toBe('');
  expect(tsc.status).toBe(0);
});

test.skipIf(process.env.DOCS_PAGE)('the reference names every export and every error code', () => {
  const exported = ['index', 'worker', 'vite', 'testing', 'react', 'server', 'client'].flatMap((entry) => {
    const source = read(`web/${entry}.ts`);
    const listed = [...source.matchAll(/^export (?:type )?\{([^}]*)\}/gm)].map(([, names]) => names).join();
    const declared = source.match(/(?<=^export (?:function|class|const|interface|type) )\w+/gm) ?? [];
    return [...(listed.match(/\w+(?=\s*(?:,|$))/g) ?? []), ...declared];
  });
  const codes = read('web/base/error.ts').match(/(?<=')[A-Z_]+(?=')/g) ?? [];
  expect(exported).toEqual(
    expect.arrayContaining(['start', 'Runtime', 'host', 'grainmill', 'startInProcess']),
  );
  expect(codes).toContain('TIMEOUT');

  const words = new Set(`${read('docs/api.md')} ${read('docs/limits.md')}`.match(/\w+/g));
  expect([...exported, ...codes].filter((name) => !words.has(name))).toEqual([]);
});
