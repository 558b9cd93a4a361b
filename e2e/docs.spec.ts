import { join } from 'node:path';
import { build } from 'vite';
import { chosenPages, type Project, readProjects, repository, writeProjects } from './harness/examples.js';
import { expect, test } from './harness/fixtures.js';
import { runFolder } from './harness/run.js';
import { step } from './harness/step.js';

interface Report {
  finished: boolean;
  errors: string[];
  printed: Record<string, string[]>;
}

const RUN_BY_OTHER_TESTS = ['docs/deployment.md', 'docs/resource-manager.md', 'docs/server.md'];
const LOG = /console\.log\((?=.*\); \/\/ (.+))/g;
const EXAMPLE_MS = 20_000;

const app = join(repository, 'e2e/apps/docs');
const sources = join(runFolder, 'docs-sources');
const projects = chosenPages()
  .filter((page) => !RUN_BY_OTHER_TESTS.includes(page))
  .flatMap(readProjects)
  .filter(({ files }) => files.has('main.ts') && !files.get('main.ts')?.includes('import.meta.hot'));

const lineAt = (code: string, index: number) => code.slice(0, index).split('\n').length;
const loosely = (text = '') => text.replace(/[\s'"]/g, '');

function redirectLogs(code: string): string {
  const redirected = code.replace(LOG, (_call, _expected, index) => `printAtLine(${lineAt(code, index)}, `);
  if (redirected === code) return code;
  return `import { print as printAtLine } from ${JSON.stringify(join(app, 'print.js'))};${redirected}`;
}

function faults({ page, files }: Project, { finished, errors, printed }: Report): string[] {
  const wrong = [...files.values()].flatMap((code) =>
    [...code.matchAll(LOG)].flatMap(({ 1: expected, index }) => {
      const line = lineAt(code, index);
      const actual = printed[line]?.join(', ');
      if (loosely(actual) === loosely(expected)) return [];
      return `${page}:${line} printed ${actual ?? 'nothing'}, not ${expected}`;
    }),
  );
  return [...errors, ...(finished ? [] : ['main.ts has not finished']), ...wrong];
}

const site = step('docs-site', async (outDir) => {
  writeProjects(sources, projects, redirectLogs);
  const { fromSources } = await import('../vite.config.js');
  const mains = projects.map(({ folder }) => [`${folder}/main`, join(sources, folder, 'main.ts')]);
  await build({
    configFile: false,
    root: app,
    logLevel: 'error',
    plugins: [fromSources],
    worker: { format: 'es' },
    build: {
      outDir,
      target: 'esnext',
      minify: false,
      modulePreload: false,
      reportCompressedSize: false,
      rolldownOptions: {
        input: { index: join(app, 'index.html'), ...Object.fromEntries(mains) },
        output: { entryFileNames: '[name].js' },
      },
    },
  });
});

for (const page of new Set(projects.map((project) => project.page))) {
  test(`the examples of ${page} print what they say`, async ({ tab, serve, engine }) => {
    for (const project of projects.filter((other) => other.page === page)) {
      // Automated WebKit has private windows, whose IndexedDB stores no files.
      if (engine === 'webkit' && project.heading === 'Backup to a file') continue;
      test.setTimeout(test.info().timeout + EXAMPLE_MS);
      // A new origin, so that no example finds another's stored state.
      await tab.goto(`${await serve(await site())}?${project.folder}`);
      const look = async () => faults(project, (await tab.evaluate('window.report')) as Report);
      await expect
        .configure({ soft: true })
        .poll(look, { message: project.heading, intervals: [25], timeout: EXAMPLE_MS })
        .toEqual([]);
    }
  });
}
