import { join } from 'node:path';
import { expect } from './harness/fixtures.js';
import { bin, checkout, run } from './packaging/commands.js';
import { eventually, INSTALL_TIMEOUT_MS, inOneProject, test } from './packaging/fixtures.js';
import { app } from './packaging/installed.js';
import { type Files, filesOf, pageFor, promisedLogs, writeFiles } from './packaging/manual.js';

test.describe.configure({ timeout: INSTALL_TIMEOUT_MS });
inOneProject();

const recipe = (heading: string) => filesOf('docs/recipes.md', heading);
const hotReload = recipe('Hot reload');
const react = recipe('A React subscription');
const comlink = { ...recipe('With Comlink'), ...recipe('With grainmill') };

/** Writes the files, with the manual's Vite configuration, into a new folder of the installed app. */
async function write(name: string, files: Files): Promise<[project: string, root: string]> {
  const project = await app();
  const root = join(project, 'recipes', `${name}-${test.info().testId}`);
  writeFiles(root, { ...filesOf('docs/deployment.md', 'The Vite plugin'), ...files });
  return [project, root];
}

test('the recipes type-check against the installed package', async () => {
  const sources: string[] = [];
  for (const [name, files] of Object.entries({ hotReload, react, comlink })) {
    const [, root] = await write(name, files);
    sources.push(...Object.keys(files).map((file) => join(root, file)));
  }
  const options = '--noEmit --strict --skipLibCheck --module preserve --jsx react-jsx --types vite/client';
  expect(await run(await app(), bin(checkout, 'tsc'), ...options.split(' '), ...sources)).toBe('');
});

const COUNT_WORKERS = `<script>
  window.workers = new Set();
  window.Worker = class extends Worker {
    constructor(...args) { super(...args); workers.add(this); }
    terminate() { super.terminate(); workers.delete(this); }
  };
</script>`;

test('hot reload ends the old workers, and keeps state through edits to both files', async ({
  tab,
  viteDev,
}) => {
  const [project, root] = await write('hot', {
    ...hotReload,
    'index.html': pageFor('main.ts') + COUNT_WORKERS,
  });
  const edit = (file: string, from: string, to: string) => {
    expect(hotReload[file]).toContain(from);
    writeFiles(root, { [file]: String(hotReload[file]).replace(from, to) });
  };
  await tab.goto(await viteDev(project, root));
  await eventually(tab, 'logs', promisedLogs(hotReload['main.ts']));
  expect(await tab.evaluate('(window.firstWorkers = [...workers]).length')).toBeGreaterThan(0);

  edit('main.ts', 'add(1)', 'add(10)');
  await eventually(tab, 'logs', ['1', '11']);
  expect(await tab.evaluate('firstWorkers.some((worker) => workers.has(worker))')).toBe(false);

  edit('grains.ts', '+= n', '+= 10 * n');
  await eventually(tab, 'logs', ['111']);
});

test('a React component has one subscription under StrictMode, and none once unmounted', async ({
  tab,
  viteDev,
}) => {
  const probe = `
    import { root } from './main.tsx';
    import { runtime } from './runtime.ts';
    Object.assign(window, { reactRoot: root, runtime, counter: runtime.grain('Counter', 'hello') });`;
  await tab.goto(
    await viteDev(
      ...(await write('react', { ...react, 'probe.js': probe, 'index.html': pageFor('probe.js') })),
    ),
  );
  const shown = "document.querySelector('button').textContent";
  await eventually(tab, shown, '0');
  // Two calls: StrictMode did run the effect twice.
  expect(await tab.evaluate('runtime.inspect().then(({ schedulers }) => schedulers[0].arrived)')).toBe(2);
  await eventually(tab, 'counter.subscribers()', 1);

  await tab.evaluate("document.querySelector('button').click()");
  await eventually(tab, shown, '1');
  await tab.evaluate('counter.add(2)');
  await eventually(tab, shown, '3');

  await tab.evaluate('reactRoot.unmount()');
  await eventually(tab, 'counter.subscribers()', 0);
  expect(await tab.evaluate('logs')).toEqual([]);
});

test('the Comlink example prints the same before and after the move', async ({ tab, viteDev }) => {
  const pages = { 'before.html': pageFor('page.ts'), 'after.html': pageFor('main.ts') };
  const url = await viteDev(...(await write('comlink', { ...comlink, ...pages })));
  const promised = promisedLogs(comlink['page.ts']);
  expect(promisedLogs(comlink['main.ts'])).toEqual(promised);
  for (const page of Object.keys(pages)) {
    await tab.goto(url + page);
    await eventually(tab, 'logs', promised);
  }
});

test("under the dev server, a module that is imported lazily may import the worker's entry", async ({
  tab,
  viteDev,
}) => {
  const lazy = recipe('Lazy imports');
  const files = { ...lazy, 'index.html': pageFor('main.ts') };
  for (const config of [{}, { 'vite.config.ts': 'export default {};' }] as Files[]) {
    await tab.goto(
      await viteDev(...(await write(`lazy-${Object.keys(config).length}`, { ...files, ...config }))),
    );
    await eventually(tab, 'logs', promisedLogs(lazy['main.ts']));
  }
});
