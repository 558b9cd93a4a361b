// The Vite plugin's `server` option.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, createServer, type InlineConfig, preview } from 'vite';
import { WebSocket } from 'ws';
import { connect, type GrainRef, live } from '../web/client.js';
import { expect, test } from './harness/fixtures.js';
import { appFolder, configFor, workerdIds } from './harness/workerd.js';

const soon = { intervals: [20], timeout: 20_000 };

const files = {
  'index.html': '<script type="module" src="./main.js"></script>',
  'main.js': "import { connect } from 'grainmill/client'; window.server = connect({ url: '/grains' });",
  'unit.js': "export const unit = 'apples';",
  '.env.server.local': 'OWNER=Ann\n',
  'server.js': `import { Grain, serve } from 'grainmill/server';
import { unit } from './unit.js';
class Basket extends Grain {
  static options = { autoSave: true, methods: { label: 'readOnly' } };
  state = { count: 0 };
  add() { console.log('adding for', this.ctx.config.owner); this.state.count++; }
  label() { return this.state.count + ' ' + unit; }
  stumble() { return this.missing.part; }
}
const server = serve({
  grains: { Basket },
  expose: { Basket: ['add', 'label', 'stumble'] },
  authenticate: () => ({}),
  authorize: () => true,
  config: (env) => ({ owner: env.OWNER }),
});
export const { GrainObject } = server;
export default server;`,
};

function writeApp(changes: Record<string, string> = {}, hasPackages = true): string {
  const root = test.info().outputPath('app');
  if (hasPackages) appFolder(root);
  else mkdirSync(root, { recursive: true });
  for (const [name, text] of Object.entries({ ...files, ...changes })) writeFileSync(join(root, name), text);
  return root;
}

test('the dev server runs workerd, reloads it after an edit, shows its log and errors, and ends it', async () => {
  const root = writeApp();
  const log: string[] = [];
  const expectLogged = (text: RegExp) => expect.poll(() => log.join('\n'), soon).toMatch(text);
  const vite = await (await createServer(await configFor(root, log))).listen();
  const url = `${vite.resolvedUrls?.local[0]}grains`;
  const client = connect({ url });
  try {
    const basket = client.grain('Basket', 'a');
    const label = live<GrainRef<{ label(): string }>>(basket).label();
    const expectLabel = (text: string) => expect.poll(() => label.current.value, soon).toBe(text);
    label.subscribe(() => {});
    await basket.add();
    await expectLabel('1 apples');
    await expectLogged(/adding for Ann/);
    expect((await basket.stumble().catch((error: Error) => error)).stack).toBeUndefined();
    await expectLogged(/TypeError.*\n.*Basket\.stumble/);

    writeFileSync(join(root, 'unit.js'), "export const unit = 'pears';");
    await expectLabel('1 pears');
    writeFileSync(join(root, 'unit.js'), 'export const unit = ;');
    await expectLogged(/unit\.js/);
    writeFileSync(join(root, 'unit.js'), "export const unit = ''; throw new Error('at the start');");
    await expectLogged(/workerd did not start[\s\S]*at the start/);
    writeFileSync(join(root, 'unit.js'), "export const unit = 'plums';");
    await expectLabel('1 plums');

    await vite.restart();
    await expect.poll(() => basket.label().catch(String), soon).toBe('1 plums');
    expect(workerdIds()).toHaveLength(1);

    const rebound = new WebSocket(url.replace('http', 'ws'), {
      headers: { host: 'foe.example', origin: 'http://foe.example' },
    });
    expect(await new Promise((resolve) => rebound.on('open', resolve).on('error', resolve))).toBeInstanceOf(
      Error,
    );
  } finally {
    client.close();
    await vite.close();
  }
  expect(workerdIds()).toEqual([]);
});

test("neither the dev server nor the preview hands out the server's data, settings or code", async () => {
  const root = writeApp({
    'wrangler.json': '{ "vars": { "OWNER": "Bob" } }',
    '.dev.vars': 'OWNER=Cy',
    'key.pem': 'OWNER',
    'careless.js': "import './server.js';",
  });
  await build(await configFor(root, []));
  const log: string[] = [];
  for (const start of [async (config: InlineConfig) => (await createServer(config)).listen(), preview]) {
    const vite = await start(await configFor(root, log));
    const origin = String(vite.resolvedUrls?.local[0]);
    const client = connect({ url: `${origin}grains` });
    try {
      await client.grain('Basket', 'a').add();
      const data = readdirSync(join(root, '.grainmill'), { recursive: true }).filter((file) =>
        `${file}`.endsWith('.sqlite'),
      );
      expect(data.length).toBeGreaterThan(1);
      const paths = [
        ...data.map((file) => `.grainmill/${file}`),
        ...['.env.server.local', 'wrangler.json', '.dev.vars', 'key.pem', 'server.js'],
        ...['dist-server/index.js', 'dist-server/wrangler.json'],
      ].flatMap((path) => [path, `${path}?raw`, `${path}?import&raw`, `@fs${root}/${path}`]);
      const isShown = async (path: string, headers = {}) =>
        /SQLite format|OWNER/.test(await (await fetch(origin + path, { headers })).text());
      // Vite treats a document apart from a module.
      const asDocument = { accept: 'text/html', 'sec-fetch-dest': 'document' };
      const shown = await Promise.all(
        paths.map(async (path) => (await isShown(path)) || isShown(path, asDocument)),
      );
      expect(paths.filter((_, at) => shown[at])).toEqual([]);
      if (start === preview) continue;
      expect((await fetch(`${origin}.grainmill/${data[0]}`)).status).toBe(403);
      expect(await (await fetch(`${origin}unit.js`)).text()).toContain('apples');
      log.length = 0;
      await fetch(`${origin}careless.js`);
      await expect.poll(() => log.join('\n'), soon).toMatch(/server's code.*import type/);
    } finally {
      client.close();
      await vite.close();
    }
  }
});

test("a build writes the Worker with the app's own settings", async () => {
  const own = {
    name: 'shop',
    vars: { MODE: 'live' },
    migrations: [{ tag: 'v1', new_sqlite_classes: ['Other'] }],
  };
  const root = writeApp({ 'wrangler.json': `\uFEFF${JSON.stringify(own)}` });
  await build(await configFor(root, []));
  expect(JSON.parse(readFileSync(join(root, 'dist-server/wrangler.json'), 'utf8'))).toEqual({
    ...own,
    main: 'index.js',
    no_bundle: true,
    compatibility_date: expect.any(String),
    assets: { directory: '../dist' },
    durable_objects: { bindings: [{ name: 'GRAINS', class_name: 'GrainObject' }] },
    migrations: [...own.migrations, { tag: 'grainmill', new_sqlite_classes: ['GrainObject'] }],
  });
});

const refusals: [title: string, changes: Record<string, string>, message: RegExp][] = [
  ['a page that imports the server', { 'main.js': "import './server.js';" }, /server's code.*import type/],
  [
    'a worker that imports the server',
    {
      'main.js': "new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });",
      'worker.js': "import './server.js';",
    },
    /server's code.*import type/,
  ],
  ['a server without its exports', { 'server.js': 'export default {};' }, /export const \{ GrainObject \}/],
  ['settings in a file that it cannot read', { 'wrangler.jsonc': '{}' }, /wrangler\.jsonc.*wrangler\.json/],
];

for (const [title, changes, message] of refusals)
  test(`a build refuses ${title}`, async () => {
    await expect(build(await configFor(writeApp(changes), []))).rejects.toThrow(message);
  });

test('without workerd, the error says how to install it', async () => {
  await expect(createServer(await configFor(writeApp({}, false), []))).rejects.toThrow(
    /npm install --save-dev workerd/,
  );
});
