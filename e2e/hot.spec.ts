// Hot replacement under a real dev server.

import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createServer, type Plugin } from 'vite';
import { grainmill } from '../web/vite.js';
import type { Tab } from './harness/browser.js';
import { expect } from './harness/fixtures.js';
import { newPort } from './harness/ports.js';
import { runFolder } from './harness/run.js';
import { checkout } from './packaging/commands.js';
import { eventually, INSTALL_TIMEOUT_MS, test } from './packaging/fixtures.js';
import { app, appWithVite } from './packaging/installed.js';
import { filesOf, writeFiles } from './packaging/manual.js';

function copyApp(parent: string): string {
  const root = join(parent, `hot-${test.info().testId}`);
  cpSync(join(checkout, 'e2e/apps/hot'), root, { recursive: true });
  return root;
}

async function editAndCheck(tab: Tab, url: string, root: string): Promise<void> {
  const edit = (file: string, from: string | RegExp, to: string) =>
    writeFileSync(join(root, file), readFileSync(join(root, file), 'utf8').replace(from, to));
  const setCode = (code: number | string) => edit('code.js', /= .*/, `= ${code};`);
  const ask = (code: string) => tab.evaluate(`(async () => { ${code} })()`);
  const hasOverlay = "document.querySelector('vite-error-overlay') !== null";

  await tab.goto(url);
  await eventually(tab, 'runtimes.length', 1);
  await ask(`
    window.list = runtime.grain('List', 'a');
    window.saved = runtime.grain('Saved', 'a');
    window.shared = runtime.grain('Shared', 'a');
    window.many = Array.from({ length: 100 }, (_, key) => runtime.grain('List', String(key)));
    window.shown = [];
    live(list).read().subscribe(({ status, value }) => shown.push(status === 'ready' ? value : status));
    await Promise.all([list.add('a'), saved.add(true), saved.add(false), shared.add()]);
    await Promise.all(many.map((each) => each.add('m')));`);
  await eventually(tab, 'shown.at(-1)', '1: a@1');

  await test.step('queued calls run on the new code, in order and on the old state', async () => {
    await ask(`
      window.old = [...workers];
      const blocked = runtime.grain('List', 'blocked');
      await new Promise((resolve) => (window.held = list.hold(resolve)));
      await new Promise((resolve) => blocked.hold(resolve));
      window.heard = [];
      window.queued = Promise.all([
        list.add('b'),
        oneWay(list).add('c'),
        list.echo({ list, big: new Uint8Array(3e6) }, (code) => heard.push(code)).then(
          ({ list, big }) => [String(list), big.length]),
        // Made during the swap.
        held.then(() => list.add('d')),
        held.then(async () => { for await (const code of list.count()) return code; }),
      ]);
      const ending = new AbortController();
      window.aborted = withOptions(blocked, { signal: ending.signal })
        .wait(() => ending.abort('enough'), ending.signal).catch(String);`);
    setCode(2);
    expect(await ask('return JSON.stringify([await held, await queued, heard, await aborted])')).toBe(
      JSON.stringify([1, ['a@1,b@2', null, ['List/a', 3e6], 'a@1,b@2,c@2,d@2', 2], [2], 'enough']),
    );
    await eventually(tab, 'shown.at(-1)', '2: a@1,b@2,c@2,d@2');
    expect(
      await ask("return [await saved.add(true), await shared.add(), await runtime.run('code', [])]"),
    ).toEqual([3, [2, 2], 2]);
    expect(await ask('return old.some((worker) => workers.has(worker))')).toBe(false);
    expect(await ask('return [errors, diagnostics]')).toEqual([[], []]);
  });

  await test.step('a syntax error leaves the old workers until it is mended', async () => {
    setCode('(');
    await eventually(tab, 'errors.some((error) => error.includes("keep their old code"))', true);
    expect(await ask("return list.add('e')")).toBe('a@1,b@2,c@2,d@2,e@2');
    setCode(3);
    await eventually(tab, 'shown.at(-1)', '3: a@1,b@2,c@2,d@2,e@2');
    expect(await tab.evaluate(hasOverlay)).toBe(false);
    await ask('errors.length = diagnostics.length = 0');
  });

  await test.step('an edit to the entry may add a field to the state, and stops a call that does not end', async () => {
    await ask(`await new Promise((resolve) => {
      window.endless = list.wait(resolve, new AbortController().signal).catch(({ code }) => code);
    });
    live(list).fields().subscribe((state) => (window.fields = state));`);
    edit('grains.js', 'items: [] }', 'items: [], added: 0 }');
    await eventually(tab, 'fields', { status: 'ready', value: ['items', 'added'] });
    expect(await ask('return [await endless, await list.read()]')).toEqual([
      'STOPPED',
      '3: a@1,b@2,c@2,d@2,e@2',
    ]);
  });

  await test.step('a module that is run again gets its runtime back, and no call is lost', async () => {
    await ask(`
      window.old = [...workers];
      window.adding = (async () => {
        let [count, last] = [0, 3];
        for (; !window.isDone; count++) last = await saved.add(false);
        return last - count;
      })();`);
    edit('main.js', 'run = 1', 'run = 2');
    setCode(4);
    await eventually(tab, '[runtimes.length, shown.at(-1)[0]]', [2, '4']);
    expect(await ask('window.isDone = true; return [await adding, runtimes[0] === runtimes[1]]')).toEqual([
      3,
      true,
    ]);
    expect(await ask('return [...new Set(await Promise.all(many.map((each) => each.read())))]')).toEqual([
      '4: m@1',
    ]);
  });

  expect(
    await ask("await runtime.inspect(); return [errors, diagnostics, shown.includes('failed')]"),
  ).toEqual([[], [], false]);
  expect(await ask('await runtime.stop(); return list.read().catch(({ code }) => code)')).toBe('STOPPED');
  await eventually(tab, 'workers.size', 0);
}

const withoutIsolation: Plugin = {
  name: 'without-isolation',
  configureServer: ({ middlewares }) =>
    void middlewares.use((_request, response, next) => {
      response.setHeader('Cross-Origin-Opener-Policy', 'unsafe-none');
      next();
    }),
};

test('edits replace the one worker of a page without isolation, with aliases to the sources', async ({
  tab,
}) => {
  test.slow();
  const { fromSources } = await import('../vite.config.js');
  const root = copyApp(runFolder);
  const server = await createServer({
    configFile: false,
    root,
    logLevel: 'silent',
    plugins: [withoutIsolation, grainmill(), fromSources],
    server: {
      host: '127.0.0.1',
      port: await newPort(),
      fs: { allow: [root, checkout] },
      watch: { ignored: [`${checkout}**`] },
    },
  });
  try {
    await server.listen();
    await editAndCheck(tab, String(server.resolvedUrls?.local[0]), root);
    expect(await tab.evaluate('runtime.isolated')).toBe(false);
  } finally {
    await server.close();
  }
});

test.describe(() => {
  test.describe.configure({ timeout: INSTALL_TIMEOUT_MS });

  for (const [how, installed, query] of [
    ['and a filter that waits', app, '?filter'],
    ['and the oldest Vite @wide', () => appWithVite(5), ''],
  ] as const) {
    test(`edits replace the workers, with the installed package ${how}`, async ({ tab, viteDev }) => {
      const project = await installed();
      const root = copyApp(project);
      writeFiles(root, filesOf('docs/deployment.md', 'The Vite plugin'));
      await editAndCheck(tab, (await viteDev(project, root)) + query, root);
    });
  }
});
