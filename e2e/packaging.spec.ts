import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, isolationHeaders } from './harness/fixtures.js';
import { step } from './harness/step.js';
import { bin, checkout, run } from './packaging/commands.js';
import { eventually, INSTALL_TIMEOUT_MS, test } from './packaging/fixtures.js';
import { app, appWithVite, tarball } from './packaging/installed.js';
import { blocksOf, filesOf, filesOfApp, pageFor, promisedLogs, writeFiles } from './packaging/manual.js';

test.describe.configure({ timeout: INSTALL_TIMEOUT_MS });

const MOTTO = 'written in a grain';
const toured = (isolated: boolean) => ({
  isolated,
  motto: MOTTO,
  booked: 49,
  counted: [1, 2, 3],
  lost: 'NOT_FOUND',
  entryRuns: 1,
});
const read = (...path: string[]) => readFileSync(join(...path), 'utf8');

async function buildWithVite(folder: string, ...args: string[]): Promise<void> {
  const project = await app();
  expect(await run(project, bin(project, 'vite'), 'build', '--outDir', folder, ...args)).not.toMatch(
    /externalized|warn/i,
  );
}

const viteSite = step('vite-site', (folder) => buildWithVite(folder, '--base', '/shop/'));
const serviceWorkerSite = step('service-worker-site', (folder) =>
  buildWithVite(folder, '--config', 'isolating.config.js'),
);

const webpackSite = step('webpack-site', async (folder) => {
  const context = await app();
  const { default: webpack } = await import('webpack');
  const summary = await new Promise((resolve) =>
    webpack({ mode: 'production', context, entry: './main.js', output: { path: folder } }, (error, stats) =>
      resolve(error ?? stats?.toString('errors-warnings')),
    ),
  );
  expect(summary).toBe('webpack compiled successfully');
  writeFiles(folder, { 'index.html': read(context, 'index.html').replace('type="module"', 'defer') });
});

const unbundledSite = step('unbundled-site', async (folder) => {
  const project = await app();
  cpSync(join(project, 'node_modules/grainmill/dist'), join(folder, 'grainmill'), { recursive: true });
  writeFiles(folder, {
    'index.html': read(project, 'index.html'),
    'main.js': read(project, 'main.js').replace("from 'grainmill'", "from './grainmill/index.js'"),
    'grains.js': read(project, 'grains.js').replace(
      "from 'grainmill/worker'",
      "from './grainmill/worker.js'",
    ),
  });
});

/** The response headers that the manual gives under a heading. */
function documentedHeaders(heading: string): Record<string, string> {
  const block = blocksOf('docs/deployment.md').find((each) => each.heading === heading);
  const lines = String(block?.code).matchAll(/^([\w-]+): (.*)$/gm);
  return Object.fromEntries([...lines].map(([, name, value]) => [name, value]));
}

test.describe('the package', () => {
  test('holds only its build, and publint and attw find nothing', async () => {
    const file = await tarball();
    await run(checkout, bin(checkout, 'publint'), 'run', file, '--strict');
    await run(checkout, bin(checkout, 'attw'), file, '--profile', 'esm-only', '--no-definitely-typed');
    const installed = join(await app(), 'node_modules/grainmill');
    expect(readdirSync(installed).filter((name) => !/^(README|LICENSE)/.test(name))).toEqual([
      'dist',
      'package.json',
    ]);
    expect(JSON.parse(read(installed, 'package.json'))).not.toHaveProperty('dependencies');
  });

  test('can be imported in Node, where it leaves nothing running and start explains itself', async () => {
    const script = `
      import { start } from 'grainmill';
      import { grainmill } from 'grainmill/vite';
      import app from './grains.js';
      const { code, message } = await start({ worker() {} }).catch((error) => error);
      console.log(JSON.stringify([grainmill().name, Object.keys(app.grains), code, message]));`;
    const output = await run(await app(), process.execPath, '--input-type=module', '--eval', script);
    expect(JSON.parse(output)).toEqual([
      'grainmill',
      ['Clerk', 'Ledger'],
      'START_FAILED',
      expect.stringContaining('only in the browser'),
    ]);
  });

  test('has types that check in an app, with either module resolution', async () => {
    const project = await app();
    const tsc = (options: string) => run(project, bin(checkout, 'tsc'), ...options.split(' '));
    const common = `--strict --target es2022 --lib es2022,dom --allowJs --checkJs --declaration --outDir typed`;
    expect(await tsc(`${common} --module nodenext types.ts main.js`)).toBe('');
    expect(await tsc(`${common} --module preserve types.ts main.js`)).toBe('');
    // Vite's own declarations need Node's.
    expect(await tsc(`${common} --module nodenext --skipLibCheck isolating.config.js`)).toBe('');
  });

  test('keeps grain code, the Wasm and the page apart, and testing out of all of them', async () => {
    for (const [folder, pageFile] of [
      [join(await viteSite(), 'assets'), /^index-/],
      [await webpackSite(), /^main\./],
    ] as const) {
      const scripts = readdirSync(folder).filter((file) => file.endsWith('.js'));
      const holding = (text: string | RegExp) => scripts.filter((file) => read(folder, file).match(text));
      const [page] = scripts.filter((file) => pageFile.test(file));
      const worker = [...holding(MOTTO), ...holding('DedicatedWorkerGlobalScope')];
      expect(worker.length).toBeGreaterThan(1);
      expect(worker).not.toContain(page);
      const [wasm, ...copies] = holding('0061736d01000000');
      expect([typeof wasm, copies]).toEqual(['string', []]);
      expect([page, ...worker]).not.toContain(wasm);
      expect(holding(/GRAINMILL_SEED|loseWorkerOf|__vitest_worker__/)).toEqual([]);
    }
  });

  test('leaves hot replacement out of builds, and storage out of the script that a worker starts with', async () => {
    for (const folder of [join(await serviceWorkerSite(), 'assets'), await webpackSite()]) {
      const files = readdirSync(folder).filter((file) => file.endsWith('.js'));
      const holding = (text: string) => files.filter((file) => read(folder, file).includes(text));
      expect([...holding('keep their old code'), ...holding('afresh on the new code')]).toEqual([]);
      expect(holding('QuotaExceededError')).toHaveLength(1);
      expect(holding('QuotaExceededError')).not.toEqual(holding('DedicatedWorkerGlobalScope'));
    }
  });

  test('has a React entry that renders on a server, and installs no React by itself', async () => {
    const script = `
      import { useLive } from 'grainmill/react';
      import { createElement } from 'react';
      import { renderToString } from 'react-dom/server';
      console.log(renderToString(createElement(() => useLive({ subscribe() {} }).status)));`;
    expect(await run(await app(), process.execPath, '--input-type=module', '--eval', script)).toBe(
      'pending\n',
    );
    expect(readdirSync(join(await appWithVite(5), 'node_modules'))).not.toContain('react');
  });

  test("is documented with the plugin's two headers for every host", () => {
    expect(documentedHeaders('Isolation')).toEqual(isolationHeaders);
    const hosts = blocksOf('docs/deployment.md').filter(({ heading }) => heading === 'Headers by host');
    expect(hosts).not.toEqual([]);
    for (const { language, code } of hosts) {
      if (language === 'json') JSON.parse(code);
      for (const [name, value] of Object.entries(isolationHeaders)) {
        expect(code).toMatch(new RegExp(`${name}\\W+(value\\W+)?${value}[\\s";]`));
      }
    }
  });
});

test.describe('an app that installed the tarball', () => {
  for (const [how, site, base] of [
    ['as a Vite build under a sub-path', viteSite, '/shop/'],
    ['built by webpack', webpackSite, '/'],
    ['from module scripts with no bundler', unbundledSite, '/'],
  ] as const) {
    test(`runs ${how}, under the documented CSP`, { tag: '@webkit' }, async ({
      tab,
      serve,
      projectHeaders,
      isolated,
    }) => {
      const policy = documentedHeaders('Content Security Policy');
      expect(policy).toEqual({ 'Content-Security-Policy': "script-src 'self' 'wasm-unsafe-eval'" });
      await tab.goto(await serve(await site(), { base, headers: { ...projectHeaders, ...policy } }));
      await eventually(tab, 'window.report', toured(isolated));
    });
  }

  test('is isolated by Document-Isolation-Policy alone', async ({ tab, serve }) => {
    const headers = { 'Document-Isolation-Policy': 'isolate-and-require-corp' };
    await tab.goto(await serve(await viteSite(), { base: '/shop/', headers }));
    await eventually(tab, 'window.report', toured(true));
  });

  test("needs 'wasm-unsafe-eval' only when isolated, and is told when its CSP lacks it", {
    tag: '@smoke',
  }, async ({ tab, serve, projectHeaders, isolated }) => {
    const headers = { ...projectHeaders, 'Content-Security-Policy': "script-src 'self'" };
    await tab.goto(await serve(await viteSite(), { base: '/shop/', headers }));
    const refusal = {
      code: 'START_FAILED',
      message: expect.stringContaining("add 'wasm-unsafe-eval' to script-src"),
    };
    await eventually(tab, 'window.report', isolated ? refusal : toured(false));
  });

  test("runs an app whose lazy module imports the worker's entry, under the dev server", {
    tag: '@webkit',
  }, async ({ tab, viteDev }) => {
    const lazy = filesOfApp('lazy-import');
    const root = join(await app(), 'recipes', `lazy-${test.info().testId}`);
    // With the plugin and without it, 'grainmill/worker' is a different entry.
    for (const [name, config] of Object.entries({
      plugin: filesOf('docs/deployment.md', 'The Vite plugin'),
      bare: {},
    })) {
      writeFiles(join(root, name), { ...lazy, ...config, 'index.html': pageFor('main.ts') });
      await tab.goto(await viteDev(await app(), join(root, name)));
      await eventually(tab, 'logs', promisedLogs(lazy['main.ts']));
    }
  });

  test("loads 'grainmill/react' under Vite dev when nothing else imports React", async ({ tab, viteDev }) => {
    const root = join(await app(), 'recipes', 'only-the-hook');
    writeFiles(root, {
      ...filesOf('docs/deployment.md', 'The Vite plugin'),
      'main.js': "import { useLive } from 'grainmill/react'; console.log(typeof useLive);",
      'index.html': pageFor('main.js'),
    });
    await tab.goto(await viteDev(await app(), root));
    await eventually(tab, 'logs', ['function']);
  });

  test('runs under Vite dev with no configuration', async ({ tab, viteDev }) => {
    await tab.goto(await viteDev(await app()));
    await eventually(tab, 'window.report', toured(false));
  });

  test('runs beside the oldest Vite, built with and without the plugin, and under its dev server', {
    tag: '@wide',
  }, async ({ tab, serve, viteDev }) => {
    const project = await appWithVite(5);
    writeFiles(project, { 'plain.config.js': "export default { build: { target: 'es2022' } };" });
    await run(project, bin(project, 'vite'), 'build');
    await run(project, bin(project, 'vite'), 'build', '--config', 'plain.config.js', '--outDir', 'plain');
    for (const url of [
      await serve(join(project, 'dist')),
      await serve(join(project, 'plain')),
      await viteDev(project),
    ]) {
      await tab.goto(url);
      await eventually(tab, 'window.report', toured(true));
    }
  });

  test('is isolated by the service worker on first and later visits', { tag: '@webkit' }, async ({
    newTab,
    serve,
  }) => {
    const url = await serve(await serviceWorkerSite(), { base: '/pages/', headers: {} });
    const firstVisit = await newTab();
    await firstVisit.goto(url);
    await eventually(firstVisit, 'window.report', toured(true));

    // The first tab stays open: WebKitGTK can lose a navigation just after a service worker's last page closed.
    const laterVisit = await newTab();
    await laterVisit.goto(url);
    await eventually(laterVisit, 'window.report', toured(true));
    expect(await laterVisit.evaluate("performance.getEntriesByType('navigation')[0].type")).toBe('navigate');
  });
});
