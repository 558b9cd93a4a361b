import { fileURLToPath } from 'node:url';
import { build } from 'vite';
import { fromSources } from '../vite.config.js';
import { Tab } from './harness/browser.js';
import { findBrowser } from './harness/find-browsers.js';
import { test as base, expect } from './harness/fixtures.js';
import { launchWithPlaywright } from './harness/playwright-browser.js';
import { step } from './harness/step.js';
import { launchUnwatchedChromium, type UnwatchedTab } from './harness/unwatched-chromium.js';

const site = step('tabs', (outDir) =>
  build({
    configFile: false,
    root: fileURLToPath(new URL('apps/tabs', import.meta.url)),
    logLevel: 'error',
    plugins: [fromSources],
    build: { outDir },
  }),
);

type Open<T> = (name: string, options?: object) => Promise<T>;
type Outcome = number | { code: string; message: string };
type Calls = [id: string, outcome: Outcome][];

const start = (tab: Tab, name: string, options = {}) =>
  tab.evaluate(`app.start('${name}', ${JSON.stringify(options)})`);
const call = (tab: Tab, ...what: unknown[]) => tab.evaluate(`app.call(...${JSON.stringify(what)})`);
const poll = (read: () => Promise<unknown>) => expect.poll(read, { intervals: [25], timeout: 20_000 });

const opener =
  <T extends Tab>(newTab: () => Promise<T>, url: string): Open<T> =>
  async (name, options) => {
    const tab = await newTab();
    await tab.goto(url);
    await start(tab, name, options);
    return tab;
  };

const test = base.extend<{ url: string; open: Open<Tab>; openUnwatched: Open<UnwatchedTab> }>({
  url: async ({ serve }, use) => use(await serve(await site())),
  open: ({ newTab, url }, use) => use(opener(newTab, url)),
  openUnwatched: async ({ engine, url }, use) => {
    base.skip(engine !== 'chromium', 'needs the DevTools protocol');
    const browser = await launchUnwatchedChromium();
    await use(opener(browser.newTab, url));
    await browser.close();
  },
});

/** Each answer is its call's place among the stored ids, and a tab's calls ran in order. Returns the failures. */
function checkCalls(calls: Calls, stored: string[]) {
  expect(stored).toEqual(expect.any(Array));
  const answered = calls.filter((each): each is [string, number] => typeof each[1] === 'number');
  const places = answered.map(([, place]) => place);
  expect(places.map((place) => stored[place - 1])).toEqual(answered.map(([id]) => id));
  expect(places).toEqual([...places].sort((a, b) => a - b));
  expect(new Set(stored).size).toBe(stored.length);
  return calls.flatMap(([, outcome]) => (typeof outcome === 'number' ? [] : [outcome]));
}

async function untilMoreAreAnswered(tab: Tab) {
  const before = Number(await tab.evaluate('app.answered'));
  await poll(() => tab.evaluate('app.answered')).toBeGreaterThan(before + 40);
}

test('three tabs share one counter, while its owner lives, stops and is closed', { tag: '@firefox' }, async ({
  open,
}) => {
  const [a, b, c] = [await open('a'), await open('b'), await open('c')];
  const stored = async () => (await call(c, 'Counter', 'all')) as string[];
  const expectNoFailure = async (tab: Tab, ending: string) =>
    expect(checkCalls((await tab.evaluate(ending)) as Calls, await stored())).toEqual([]);
  expect(await call(a, 'Counter', 'where')).toBe('a');

  for (const tab of [a, b, c]) await tab.evaluate('app.load(1000)');
  for (const tab of [a, b, c]) await expectNoFailure(tab, 'app.loaded');
  expect(await stored()).toHaveLength(3000);
  expect(await Promise.all([a, b, c].map((tab) => tab.evaluate('app.hosted()')))).toEqual([
    ['Counter/a'],
    [],
    [],
  ]);

  for (const tab of [b, c]) await tab.evaluate("app.tab += ' stop', app.load()");
  await untilMoreAreAnswered(c);
  await a.evaluate('app.runtime.stop()');
  for (const tab of [b, c]) await expectNoFailure(tab, 'app.endLoad()');
  for (const tab of [a, b, c]) expect(await tab.evaluate('app.diagnostics')).toEqual([]);

  await start(a, 'a');
  const [owner, other] = (await call(a, 'Counter', 'where')) === 'b' ? [b, c] : [c, b];
  for (const tab of [a, other]) await tab.evaluate("app.tab += ' close', app.load()");
  await untilMoreAreAnswered(other);
  await owner.close();
  await untilMoreAreAnswered(other);
  for (const tab of [a, other]) {
    const calls = (await tab.evaluate('app.endLoad()')) as Calls;
    const failures = checkCalls(calls, (await call(a, 'Counter', 'all')) as string[]);
    expect(failures.filter(({ code }) => code !== 'WORKER_LOST')).toEqual([]);
    expect(failures.length).toBeLessThanOrEqual(20);
  }
});

test('a call from another tab has all that a local one has, and it all ends with that tab', async ({
  open,
}) => {
  const [a, b] = [await open('a'), await open('b')];
  const log = async () => ((await call(a, 'Tour', 'log')) as string[]).sort();
  expect(await call(a, 'Tour', 'where')).toBe('a');
  expect(await b.evaluate('app.tour()')).toEqual({
    where: 'a',
    fromGrain: 'a',
    errors: [true, 'too far', 'why', true, 7],
    values: [true, 5, 'blob', 'b'],
    large: [0, 8 << 20, 7],
    port: 'NOT_COPYABLE',
    callbacks: [1, { two: 2 }, 41],
    observer: [1],
    stream: 4950,
    signal: 'enough',
    timeout: 'TIMEOUT',
    context: { user: 'ada' },
    filters: 'text out in',
    reentry: 'b',
    live: [1, 2],
    alarms: 'rang',
  });
  const toured = ['aborted', 'observer ended', 'reminder', 'stream ended', 'stream ended', 'timer'];
  expect(await log()).toEqual(toured);

  await b.evaluate('app.attach()');
  expect(await b.evaluate('app.diagnostics')).toEqual([]);
  await b.close();
  const withoutLiveRuns = async () => (await log()).filter((event) => event !== 'watched');
  await poll(withoutLiveRuns).toEqual([...toured, 'aborted', 'observer ended', 'stream ended'].sort());
  const before = await log();
  for (const value of [3, 4]) await call(a, 'Tour', 'set', value);
  expect(await log()).toEqual(before);
  expect(await a.evaluate('app.diagnostics')).toEqual([expect.stringContaining('hosted Tour/home is gone')]);
});

test('a value that the browser does not deliver to another tab fails its own call', async ({
  open,
  engine,
}) => {
  const [a, b] = [await open('a'), await open('b')];
  test.skip(!(await a.evaluate("'EncodedVideoChunk' in window")), 'this browser has no WebCodecs');
  expect(await call(a, 'Courier', 'where')).toBe('a');
  // Only WebKit delivers it.
  const outcome = expect.stringMatching(
    engine === 'webkit' ? /^delivered$/ : /^NOT_COPYABLE.*EncodedVideoChunk/,
  );
  expect(await b.evaluate('app.sendChunks()')).toEqual({
    argument: outcome,
    neighbour: 'blob',
    result: outcome,
    item: outcome,
    callbackArgument: outcome,
    callbackResult: outcome,
  });
});

test('with site data blocked in Firefox, only the grains that need it fail', { tag: '@firefox' }, async ({
  engine,
  url,
}) => {
  const firefox = engine === 'firefox' && findBrowser(engine);
  if (!firefox) return test.skip(true, 'only Firefox refuses channels then');
  const browser = await launchWithPlaywright(engine, firefox, process.env, {
    'network.cookie.cookieBehavior': 2,
  });
  try {
    const tab = await opener(async () => new Tab(await browser.newTab()), url)('a');
    expect(await call(tab, 'Local', 'visit')).toBe(1);
    expect(await call(tab, 'Courier', 'where')).toMatchObject({ code: 'STORAGE_FAILED' });
    expect(await call(tab, 'Counter', 'where')).toMatchObject({ code: 'INVALID_OPERATION' });
    expect(await tab.evaluate('app.runtime.storage.clear().catch(({ code }) => code)')).toBe(
      'STORAGE_FAILED',
    );
    await tab.evaluate('app.runtime.stop()');
  } finally {
    await browser.close();
  }
});

test('a grain with an exclusive file goes on when its tab is reloaded, left or closed', async ({
  open,
  url,
}) => {
  const a = await open('a');
  test.skip(!(await a.evaluate('Boolean(navigator.storage?.getDirectory)')), 'this browser has no OPFS');
  const b = await open('b');
  let size = 0;
  const expectOwner = async (name: string, ...tabs: Tab[]) => {
    for (const tab of tabs) expect(await call(tab, 'File', 'append')).toEqual([name, ++size]);
  };
  // A call that reaches a tab as it goes is lost, so these ask with one that changes nothing.
  const takeOver = async (tab: Tab, name: string) => {
    const first = await call(tab, 'File', 'where');
    if (first !== name) expect(first).toMatchObject({ code: 'WORKER_LOST' });
    await expectOwner(name, tab);
  };
  await expectOwner('a', a, b);

  await a.reload();
  await takeOver(b, 'b');
  await start(a, 'a');
  await expectOwner('b', a);

  await b.goto(`${url}away.html`);
  await takeOver(a, 'a');
  await b.goto(url);
  await start(b, 'b');
  await expectOwner('a', b);

  await a.close();
  await takeOver(b, 'b');
});

test('a long turn, or a blocked page, causes no takeover', async ({ open, engine, isolated }) => {
  const hasDefault = engine !== 'firefox' && isolated;
  const options = {
    schedulers: { default: { longTurnMs: 60_000 } },
    ...(!hasDefault && { takeoverMs: 700 }),
  };
  const [a, b] = [await open('a', options), await open('b', options)];
  const askWhileBusy = async (how: 'turn' | 'page', ms: number) => {
    await b.evaluate('app.callWhenBusy()');
    await a.evaluate(`app.beBusy('${how}', ${ms})`);
    return b.evaluate('app.whileBusy');
  };
  for (const tab of [a, b]) expect(await call(tab, 'Counter', 'where')).toBe('a');
  if (!hasDefault) expect(await askWhileBusy('turn', 1500)).toBe('a');

  if (engine === 'webkit' && !hasDefault) {
    // A worker's channels go through its page's thread, so a blocked page cannot be told from a frozen one.
    expect(await askWhileBusy('page', 3000)).toMatchObject({ code: 'WORKER_LOST' });
    expect(await call(b, 'Counter', 'add', 'first')).toBe(1);
    expect(await call(a, 'Counter', 'add', 'second')).toBe(2);
    return;
  }
  expect(await askWhileBusy('page', hasDefault ? 7000 : 1500)).toBe('a');
  expect(await a.evaluate('app.hosted()')).toEqual(['Counter/a']);
  for (const tab of [a, b]) expect(await tab.evaluate('app.diagnostics')).toEqual([]);
});

test('a frozen owner lets go, or is taken over and fenced', async ({ openUnwatched: open }) => {
  const [a, b] = [await open('a', { takeoverMs: 1000 }), await open('b', { takeoverMs: 1000 })];
  expect(await call(a, 'Counter', 'add', 'first')).toBe(1);
  expect(await call(a, 'File', 'append')).toEqual(['a', 1]);
  expect(await call(b, 'Counter', 'where')).toBe('a');
  await a.setState('frozen');
  // The command returns before the page has heard of it.
  for (const type of ['Counter', 'File']) await poll(() => call(b, type, 'where')).toBe('b');
  expect(await b.evaluate('app.diagnostics')).toEqual([]);
  expect(await call(b, 'Counter', 'add', 'second')).toBe(2);
  expect(await call(b, 'File', 'append')).toEqual(['b', 2]);
  await a.setState('active');
  expect(await a.evaluate('app.events')).toEqual(['freeze', 'resume']);
  expect(await call(a, 'Counter', 'where')).toBe('b');

  // This time the runtime is not told, and is frozen in the middle of a call.
  await b.evaluate("addEventListener('freeze', (event) => event.stopImmediatePropagation(), true)");
  await b.evaluate("app.beginSlowAdd('from the frozen tab', 1500)");
  await b.setState('frozen');
  expect(await call(a, 'Counter', 'where')).toMatchObject({ code: 'WORKER_LOST' });
  expect(await call(a, 'Counter', 'where')).toBe('a');
  expect(await call(a, 'File', 'append')).toMatchObject({ code: 'NoModificationAllowedError' });
  await b.setState('active');
  expect(await b.evaluate('app.slow')).toMatchObject({ code: 'WORKER_LOST' });
  expect(await b.evaluate('app.events')).toEqual(['resume']);
  await poll(() => call(a, 'File', 'append')).toEqual(['a', 3]);
  expect(await call(b, 'Counter', 'add', 'third')).toBe(3);
  expect(await b.evaluate('app.hosted()')).toEqual([]);
  await a.close();
  await poll(() => call(b, 'Counter', 'all')).toEqual(['first', 'second', 'third']);
});

async function goAwayAndBack(open: Open<Tab>, url: string) {
  const [a, b] = [await open('a'), await open('b')];
  expect(await call(a, 'Counter', 'add', 'first')).toBe(1);
  expect(await call(b, 'Counter', 'where')).toBe('a');
  await a.goto(`${url}away.html`);
  await poll(() => call(b, 'Counter', 'where')).toBe('b');
  expect(await call(b, 'Counter', 'add', 'second')).toBe(2);
  await b.evaluate("localStorage.removeItem('shown')");
  await a.evaluate('void setTimeout(() => history.back())');
  // WebKit's driver never answers a script that it sends as the page is being left, so the other tab watches.
  await poll(() => b.evaluate("localStorage.getItem('shown')")).toBe('yes');
  await poll(() => a.evaluate('typeof app').catch(String)).toBe('object');
  // Firefox does not cache a page that holds a lock, nor Chromium one whose lock another tab waits for.
  if (!(await a.evaluate("app.events.includes('restored')"))) await start(a, 'a');
  expect(await call(a, 'Counter', 'add', 'third')).toBe(3);
  expect(await call(a, 'Counter', 'where')).toBe('b');
}

test('an owner that is left and returned to works', async ({ open, url, engine }) => {
  test.skip(engine === 'chromium', 'Playwright turns its back/forward cache off');
  await goAwayAndBack(open, url);
});

test('an owner that is left and returned to works in Chromium', ({ openUnwatched, url }) =>
  goAwayAndBack(openUnwatched, url));

async function keepPlainGrains(open: Open<Tab>, url: string) {
  const a = await open('a', { schedulers: { default: { maxConcurrency: 1 } } });
  expect(await call(a, 'Counter', 'add', 'first')).toBe(1);
  expect(await call(a, 'Local', 'visit')).toBe(1);
  await a.goto(`${url}away.html`);
  await new Promise((resolve) => setTimeout(resolve, 500));
  await a.evaluate('void setTimeout(() => history.back())');
  await new Promise((resolve) => setTimeout(resolve, 500));
  await poll(() => a.evaluate("app.events.includes('restored')").catch(String)).toBe(true);
  expect(await call(a, 'Local', 'visit')).toBe(2);
  expect(await call(a, 'Counter', 'add', 'second')).toBe(2);
  expect(await a.evaluate('app.diagnostics')).toEqual([]);
}

test('a page that returns from the cache still has its plain grains', async ({ open, url, engine }) => {
  test.skip(engine !== 'webkit', 'Firefox does not cache it, and Playwright turns that off in Chromium');
  await keepPlainGrains(open, url);
});

test('a page that returns from the cache still has its plain grains in Chromium', ({ openUnwatched, url }) =>
  keepPlainGrains(openUnwatched, url));

test('other builds, other names, garbage, no locks and no origin grain', async ({ open }) => {
  const a = await open('a', { build: 'local' });
  const locks = async () =>
    ((await a.evaluate('navigator.locks.query()')) as LockManagerSnapshot).held?.filter(({ name }) =>
      /^grainmill (peer|grain) /.test(name ?? ''),
    );
  expect(await call(a, 'Witness', 'opened')).toEqual([]);
  expect(await a.evaluate('app.opened')).toEqual([]);
  expect(await a.evaluate('app.hosted()')).toEqual([]);
  expect(await locks()).toEqual([]);

  await a.evaluate('app.runtime.stop()');
  await start(a, 'a', { name: 'shop' });
  const b = await open('b', { name: 'shop', build: 'next' });
  expect(await call(a, 'Counter', 'add', 'first')).toBe(1);
  expect(await call(b, 'Counter', 'add', 'second')).toBe(2);
  expect(await call(b, 'Counter', 'aNewMethod')).toBe('new');
  expect(await call(a, 'Counter', 'where')).toBe('b');

  const inboxes = (await locks())?.map(({ name = '' }) => name).filter((name) => name.includes(' peer '));
  expect(inboxes?.length).toBeGreaterThanOrEqual(2);
  await b.evaluate(
    (names) => {
      const junk = [null, 7, 'text', [], {}, [null], [[]], [['call']], [['reply', 1]], [['constructor']]];
      const fields = ['grainmill', 'from', 'who', 'busy', 'taken', 'mine', 'frames', 'versions', 'meets'];
      for (const channel of names.map((name) => new BroadcastChannel(name))) {
        for (const value of junk) {
          channel.postMessage(value);
          for (const field of fields) channel.postMessage({ grainmill: 2, from: 'nobody', [field]: value });
        }
      }
    },
    [JSON.stringify(['grainmill tabs', 'shop']), ...(inboxes ?? [])],
  );
  expect(await call(a, 'Counter', 'add', 'third')).toBe(3);
  expect(await call(a, 'Counter', 'where')).toBe('b');
  for (const tab of [a, b]) expect(await tab.evaluate('app.diagnostics')).toEqual([]);

  await b.evaluate('app.runtime.stop()');
  await start(b, 'b', { name: 'another shop' });
  expect(await call(b, 'Counter', 'where')).toBe('b');
  expect(await call(b, 'Counter', 'all')).toEqual([]);

  await b.evaluate('app.runtime.stop()');
  await start(b, 'b', { name: 'shop', build: 'noLocks' });
  expect(await call(b, 'Counter', 'where')).toEqual({
    code: 'INVALID_OPERATION',
    message: expect.stringContaining('needs Web Locks'),
  });
  expect(await call(b, 'Local', 'where')).toBe('b');
});
