// Server grains in real workerd. What needs no engine is in web/tests/scenarios/server-*.test.ts.

import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import { type Connection, type ConnectOptions, connect, type GrainRef, live } from '../web/client.js';
import { test as base, expect } from './harness/fixtures.js';
import { builtApp, previewApp, workerdIds } from './harness/workerd.js';

type App = Awaited<ReturnType<typeof previewApp>>;

const test = base.extend<{ app: App; client(options?: Partial<ConnectOptions>): Connection }>({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
  app: async ({}, use) => {
    const app = await previewApp(test.info().outputPath('app'));
    await use(app);
    await app.close();
    expect(workerdIds()).toEqual([]);
  },
  client: async ({ app }, use) => {
    const clients: Connection[] = [];
    await use((options) => {
      clients.push(connect({ url: `${app.url}grains`, token: () => 'ann', ...options }));
      return clients.at(-1) as Connection;
    });
    for (const client of clients) client.close();
  },
});

const range = (length: number) => Array.from({ length }, (_, at) => at);
const soon = { intervals: [20], timeout: 20_000 };
/** The engine drops an object ten seconds after its last use, and a gateway's sockets to grains linger for two. */
const HIBERNATION_MS = 14_000;

test("one suite passes in a browser's workers and in workerd", async ({ tab, app }) => {
  await tab.goto(app.url);
  const outcomes = await tab.evaluate(
    'Promise.all([app.start(), app.connection].map(async (host) => app.runSuite(await host)))',
  );
  const [{ scenarios }] = outcomes as [{ scenarios: number }];
  expect(scenarios).toBeGreaterThan(15);
  expect(outcomes).toEqual([0, 1].map(() => ({ scenarios, failures: {} })));
});

test("a page, a grain in its worker and the Worker's own route reach one grain", { tag: '@smoke' }, async ({
  tab,
  app,
}) => {
  await tab.goto(app.url);
  expect(await tab.evaluate("app.connection.grain('Counter', 'shared').add()")).toBe(1);
  expect(await tab.evaluate("app.start().then(({ grain }) => grain('Courier', 'a').add('shared'))")).toBe(2);
  expect(await (await fetch(`${app.url}grains/add/shared`)).json()).toBe(3);
  expect(await tab.evaluate('app.connection.status.current.value')).toBe('connected');
});

test("no server code is in the pages' folder", async () => {
  const folder = await builtApp();
  const having = (name: string) =>
    readdirSync(join(folder, name), { recursive: true, withFileTypes: true })
      .filter((file) => file.isFile())
      .filter((file) =>
        /from the server alone|acceptWebSocket/.test(readFileSync(join(file.parentPath, file.name), 'utf8')),
      )
      .map((file) => file.name);
  expect([having('dist'), having('dist-server')]).toEqual([[], ['index.js']]);
});

test("the provider passes the providers' contract on the engine's storage", async ({ app }) => {
  const { cases, failures } = await (await fetch(`${app.url}grains/contract`)).json();
  expect([cases > 5, failures]).toEqual([true, {}]);
});

/** On a server of its own. */
async function bearLoad(): Promise<void> {
  const app = await previewApp(test.info().outputPath('loaded'));
  const clients = range(501).map(() =>
    connect({ url: `${app.url}grains`, token: () => 'ann', callTimeoutMs: 60_000 }),
  );
  const [{ grain }, ...followers] = clients as [Connection, ...Connection[]];
  try {
    expect(await Promise.all(range(1000).map((at) => grain('Counter', `${at}`).add(at)))).toEqual(
      range(1000),
    );
    const stores = followers.map((each) =>
      live<GrainRef<{ get(): number }>>(each.grain('Counter', 'followed')).get(),
    );
    for (const store of stores) store.subscribe(() => {});
    for (let count = 0; count < 3; count++) {
      await expect.poll(() => stores.filter(({ current }) => current.value === count).length, soon).toBe(500);
      await grain('Counter', 'followed').add();
    }
  } finally {
    for (const client of clients) client.close();
    await app.close();
  }
}

test('two profiles share a grain live, across hibernation and SIGKILL, while another server bears a load', async ({
  driven,
  app,
  client,
}) => {
  test.setTimeout(120_000);
  const profiles = await Promise.all([driven.newContext(), driven.newContext()]);
  const pages = await Promise.all(profiles.map((profile) => profile.newPage()));
  const inEach = (code: string) => Promise.all(pages.map((page) => page.evaluate(code)));
  const call = (at: number, key: string, code: string) =>
    pages[at]?.evaluate(`app.connection.grain('Tally', '${key}').${code}`);
  const expectShown = (shown: object) =>
    expect.poll(() => inEach('app.shown'), soon).toMatchObject([shown, shown]);
  try {
    for (const page of pages) await page.goto(app.url);
    await inEach("for (const key of ['shared', 'asleep', 'killed']) app.follow('Tally', key, 'get')");
    await call(0, 'shared', 'add()');
    await expectShown({ shared: 1 });
    await call(1, 'shared', 'add()');
    await expectShown({ shared: 2 });

    // Nothing but its alarm wakes this one.
    await call(0, 'asleep', `remind(${HIBERNATION_MS + 1000})`);
    const before = await app.constructed();
    // The load only makes use of the wait.
    await Promise.all([
      sleep(HIBERNATION_MS),
      test.step('one client calls 1,000 grains, and 500 clients follow one live value', bearLoad),
    ]);
    await call(0, 'shared', 'add()');
    await expectShown({ shared: 3, asleep: 1 });
    const after = await app.constructed();
    const stayed = Object.keys(before).filter((name) => after[name] === before[name]);
    expect(stayed).toEqual(['["Tally","killed"]']);

    // Writes go on while it is killed. Each is either acknowledged, or fails as one that may have run.
    await call(1, 'killed', 'remind(1500)');
    const counter = client().grain('Counter', 'busy');
    let [acknowledged, unknown, isKilled] = [0, 0, false];
    const writers = range(8).map(async () => {
      for (let after = 0; after < 10; after += Number(isKilled))
        await counter.add().then(
          () => acknowledged++,
          (error: { code: string }) => {
            expect(error.code).toBe('DISCONNECTED');
            unknown++;
          },
        );
    });
    await expect.poll(() => acknowledged, soon).toBeGreaterThan(50);
    const [id] = workerdIds();
    process.kill(id as number, 'SIGKILL');
    isKilled = true;
    await Promise.all(writers);
    expect(workerdIds()).not.toContain(id);
    const count = await counter.get();
    expect(count).toBeGreaterThanOrEqual(acknowledged);
    expect(count).toBeLessThanOrEqual(acknowledged + unknown);

    await expectShown({ shared: 3, asleep: 1, killed: 1 });
    await call(1, 'shared', 'add()');
    await expectShown({ shared: 4 });
    expect(app.log).toEqual(['[grains] workerd has ended, and is started again.']);
  } finally {
    await Promise.all(profiles.map((profile) => profile.close()));
  }
});

test('strangers are turned away, make no object, and leave no token in the log', async ({
  app,
  client,
  tab,
  serve,
}) => {
  const statusFor = async (origin: string) => {
    const socket = new WebSocket(`${app.url.replace('http', 'ws')}grains`, { origin }).on('error', () => {});
    const [status] = await Promise.race([
      once(socket, 'upgrade').then(([{ statusCode }]) => [statusCode]),
      once(socket, 'unexpected-response').then(([, { statusCode }]) => [statusCode]),
    ]);
    socket.terminate();
    return status;
  };
  const origins = [
    new URL(app.url).origin,
    'https://friend.example',
    'https://foe.example',
    'http://127.0.0.1:1',
    'null',
  ];
  expect(await Promise.all(origins.map(statusFor))).toEqual([101, 101, 403, 403, 403]);
  expect((await fetch(`${app.url}grains`)).status).toBe(426);

  await tab.goto(await serve(join(await builtApp(), 'dist')));
  const elsewhere = `app.connect({ url: '${app.url}grains', token: () => 'ann', callTimeoutMs: 500 }).grain('Counter', 'a').add()`;
  await expect(tab.evaluate(elsewhere)).rejects.toThrow(/no connection.*origins/);

  const denied = { code: 'DENIED' };
  await expect(
    client({ token: () => 'wrong-s3cret' })
      .grain('Counter', 'a')
      .add(),
  ).rejects.toMatchObject(denied);
  const { grain } = client();
  await expect(grain('Counter', 'private').add()).rejects.toMatchObject(denied);
  await expect(grain('Counter', 'a').onActivate()).rejects.toMatchObject(denied);
  await expect(grain('Nothing', 'a').add()).rejects.toMatchObject(denied);
  const objects = Object.keys(await app.constructed());
  expect(objects.filter((name) => !name.startsWith('gateway'))).toEqual([]);
  // The engine has one of its own.
  expect(app.files().length).toBeLessThanOrEqual(objects.length + 1);
  await expect.poll(() => app.log.join('\n'), soon).toMatch(/by throwing Error at .*authenticate/);
  expect(app.log.join('\n')).not.toContain('s3cret');
});

test('each request keeps its own context, a large state is stored, and too large a result is refused', async ({
  client,
}) => {
  const users = range(20).map((at) => `user ${at}`);
  const contexts = users.map((user, at) =>
    client({ token: () => user })
      .grain('Probe', 'a')
      .who(60 - 3 * at),
  );
  expect(await Promise.all(contexts)).toEqual(users.map((user) => ({ user })));

  const probe = client().grain('Probe', 'a');
  await probe.store(5_000_000);
  expect(await probe.reread()).toBe(5_000_000);
  expect(await probe.text(15_000_000)).toHaveLength(15_000_000);
  await expect(probe.text(17_000_000)).rejects.toMatchObject({ code: 'NOT_COPYABLE' });
  expect(await probe.greeting()).toBe('Hello, from the server alone');
});
