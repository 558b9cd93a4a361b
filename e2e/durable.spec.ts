import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Page } from '@playwright/test';
import { build } from 'vite';
import { fromSources } from '../vite.config.js';
import { findBrowser } from './harness/find-browsers.js';
import { test as base, expect } from './harness/fixtures.js';
import { browserTypes, launchOptions } from './harness/playwright-browser.js';
import { step } from './harness/step.js';

const site = step('durable', (outDir) =>
  build({
    configFile: false,
    root: fileURLToPath(new URL('apps/durable', import.meta.url)),
    logLevel: 'error',
    plugins: [fromSources],
    build: { outDir },
  }),
);
const QUOTA_KIB = 2048;

const test = base.extend<{ url: string; launch(firefoxPrefs?: Record<string, number>): Promise<Page> }>({
  url: async ({ serve }, use) => {
    await use(await serve(await site()));
  },

  // A page for settings and protocol commands that a `tab` does not offer. Firefox takes them only at its start.
  launch: async ({ engine, url }, use) => {
    const opened: { close(): Promise<void> }[] = [];
    const { path: executablePath, stock } = findBrowser(engine) ?? {};
    await use(async (firefoxPrefs) => {
      // Chromium gets a profile on disk. In memory, a write that it has refused may go on counting against the quota.
      const browser =
        engine === 'firefox'
          ? await browserTypes.firefox.launch({
              firefoxUserPrefs: { ...launchOptions.firefox.firefoxUserPrefs, ...firefoxPrefs },
              ...(stock && { channel: 'moz-firefox' }),
              executablePath,
            })
          : await browserTypes[engine].launchPersistentContext('', {
              ...launchOptions[engine],
              executablePath,
            });
      opened.push(browser);
      const page = await browser.newPage({ viewport: null });
      opened.unshift(page);
      await page.goto(url);
      return page;
    });
    for (const each of opened) await each.close();
  },
});

const counter = (method: string, argument = '') => `app.call('Counter', 'a', '${method}', ${argument})`;
const tally = (method: string, argument = '') => `app.call('Tally', 'a', '${method}', ${argument})`;

test('acknowledged writes and reminders survive a reload and a closed tab', async ({ tab, newTab, url }) => {
  await tab.goto(url);
  for (const count of [1, 2]) {
    await tab.evaluate('app.start()');
    expect(await tab.evaluate(counter('add'))).toBe(count);
    await tab.evaluate(counter('addUnsaved'));
    expect(await tab.evaluate(tally('add'))).toBe(count);
    await tab.reload();
  }
  await tab.evaluate('app.start()');
  expect(await tab.evaluate(counter('add'))).toBe(3);
  await tab.evaluate(tally('addLater', '1000'));
  await tab.close();

  const later = await newTab();
  await later.goto(url);
  await later.evaluate('app.start()');
  expect(await later.evaluate(counter('get'))).toBe(3);
  await expect.poll(() => later.evaluate(tally('get')), { timeout: 20_000 }).toBe(3);
});

test('a page that is ending waits for its unsaved calls, and only for those', async ({
  tab,
  url,
  engine,
}) => {
  test.skip(engine === 'webkit', "A worker's IndexedDB stands still there while its page blocks");
  await tab.goto(url);
  await tab.evaluate('app.start()');
  // A busy machine can miss the 250 ms, or stall a page that does not wait. Neither happens every time.
  await expect.poll(() => tab.evaluate('app.timeLeaving()')).toBeLessThan(50);
  const attempt = async () => {
    const before = await tab.evaluate(tally('get'));
    await tab.evaluate('app.addOnLeaving()');
    await tab.reload();
    await tab.evaluate('app.start()');
    return Number(await tab.evaluate(tally('get'))) - Number(before);
  };
  await expect.poll(attempt, { timeout: 40_000 }).toBe(1);
  await tab.evaluate(`void ${tally('hang')}`);
  expect(await tab.evaluate('app.timeLeaving()')).toBeGreaterThan(140);
});

test('a transaction that holds the database is reported, and the write goes on after it', async ({
  tab,
  url,
  engine,
  isolated,
}) => {
  test.skip(engine !== 'chromium' || !isolated, 'It takes 5 s, and nothing in it depends on the engine');
  await tab.goto(url);
  await tab.evaluate('app.start()');
  await tab.evaluate(tally('add'));
  await tab.evaluate('app.holdDatabaseUntilReported()');
  expect(await tab.evaluate(tally('add'))).toBe(2);
  expect(await tab.evaluate('app.diagnostics')).toEqual([
    expect.stringMatching(/another tab was probably frozen/),
  ]);
});

test('after Clear-Site-Data, a new worker is not taken for dead', async ({ tab, url }) => {
  await tab.goto(url);
  await tab.evaluate("navigator.locks.request('used before', () => fetch('/sign-out').then(() => {}))");
  await tab.evaluate('app.start()');
  for (const count of [1, 2, 3]) {
    await tab.evaluate(counter('addUnsaved'));
    await sleep(50);
    expect(await tab.evaluate(counter('get'))).toBe(count);
  }
  expect(await tab.evaluate('app.diagnostics')).toEqual([]);
});

const erasures = {
  'a tab that reloads without awaiting its clear': 'void app.clearAndReload()',
  deleteDatabase:
    "new Promise((done) => { indexedDB.deleteDatabase('grainmill').onsuccess = () => done(0); })",
  'Clear-Site-Data': "fetch('/sign-out').then(() => 0)",
};

for (const [how, erase] of Object.entries(erasures)) {
  test(`after ${how}, no tab shows or stores the old state`, async ({ newTab, url }) => {
    const open = async () => {
      const tab = await newTab();
      await tab.goto(url);
      await tab.evaluate('app.start()');
      return tab;
    };
    const [owner, watcher, idle, eraser] = [await open(), await open(), await open(), await open()];
    expect(await owner.evaluate(tally('add'))).toBe(1);
    await owner.evaluate(counter('addUnsaved'));
    for (const tab of [owner, watcher]) await tab.evaluate('app.watch()');
    for (const tab of [owner, watcher]) await expect.poll(() => tab.evaluate('app.shown')).toBe(1);

    await eraser.evaluate(erase);
    for (const tab of [owner, watcher])
      await expect.poll(() => tab.evaluate('app.shown'), { timeout: 15_000 }).toBe(0);
    expect(await owner.evaluate(counter('add'))).toBe(1);

    // A second activation would show a count of its own, or meet a conflict.
    const tabs = [owner, await open(), watcher, idle];
    for (const [index, tab] of [...tabs, ...tabs].entries())
      expect(await tab.evaluate(tally('add'))).toBe(index + 1);
  });
}

test('a worker that is fenced in the middle of its work logs nothing', async ({ engine, launch }) => {
  test.skip(engine === 'webkit', 'WebDriver does not show the console');
  const page = await launch();
  const logged: string[] = [];
  page.on('pageerror', ({ message, stack }) => logged.push(`${message} ${stack}`));
  page.on('console', (message) => logged.push(message.text()));
  await page.evaluate('app.start({ schedulers: { default: { maxConcurrency: 1, turnLimitMs: 200 } } })');
  for (const how of ['closes', 'overruns'])
    expect(await page.evaluate(counter('outlive', `'${how}'`))).toMatchObject({ code: 'WORKER_LOST' });
  expect(await page.evaluate(counter('get'))).toBe(0);
  expect(logged.filter((text) => /unreachable/i.test(text))).toEqual([]);
});

test('two tabs that increment one grain, retrying on a conflict, lose no update', async ({ newTab, url }) => {
  const rounds = 30;
  const tabs = [await newTab(), await newTab()];
  for (const tab of tabs) {
    await tab.goto(url);
    await tab.evaluate('app.start()');
    await tab.evaluate(`void (app.adding = app.addInRounds(${rounds}))`);
  }
  const results = (await Promise.all(tabs.map((tab) => tab.evaluate('app.adding')))) as {
    counts: number[];
    conflicts: number;
  }[];

  const acknowledged = results.flatMap(({ counts }) => counts).sort((a, b) => a - b);
  expect(acknowledged).toEqual(Array.from({ length: 2 * rounds }, (_, index) => index + 1));
  expect(results.reduce((sum, { conflicts }) => sum + conflicts, 0)).toBeGreaterThanOrEqual(rounds - 1);
  for (const tab of tabs) expect(await tab.evaluate(counter('reload'))).toBe(2 * rounds);
});

test('a full quota fails the write that does not fit, and no other', { tag: '@firefox' }, async ({
  engine,
  isolated,
  launch,
  url,
}) => {
  test.skip(engine === 'webkit', 'WebKitGTK has no setting for the quota');
  test.skip(!isolated, 'storage is the same without isolation');
  const page = await launch({ 'dom.quotaManager.temporaryStorage.fixedLimit': QUOTA_KIB });
  if (engine === 'chromium') {
    const session = await page.context().newCDPSession(page);
    const { origin } = new URL(url);
    await session.send('Storage.overrideQuotaForOrigin', { origin, quotaSize: QUOTA_KIB * 1024 });
  }
  await page.evaluate('app.start({ schedulers: { default: { maxConcurrency: 1 } } })');

  const addToAll = (bytes: number) =>
    page.evaluate(`Promise.all([
      app.call('Counter', 'first', 'add'), app.call('Counter', 'second', 'add'), ${counter('add', `${bytes}`)},
    ])`);
  expect(await addToAll(0)).toEqual([1, 1, 1]);

  const full = { code: 'STORAGE_FAILED', message: expect.stringMatching(/Counter\/a.*storage is full/) };
  expect(await addToAll(2 * QUOTA_KIB * 1024)).toEqual([2, 2, full]);
  expect(await page.evaluate(counter('reload'))).toBe(1);
  expect(await addToAll(0)).toEqual([3, 3, 2]);
});

/** Each suspends the page, and returns what resumes it. */
const suspensions = {
  async 'paused in the debugger'(page: Page) {
    const session = await page.context().newCDPSession(page);
    const paused = new Promise((resolve) => session.once('Debugger.paused', resolve));
    await session.send('Debugger.enable');
    await session.send('Debugger.pause');
    await paused;
    return () => session.send('Debugger.resume');
  },
  // Page.setWebLifecycleState does nothing to a page that Playwright keeps visible.
  async 'frozen with its workers'(page: Page) {
    test.skip(process.platform === 'win32', 'needs SIGSTOP');
    const session = await page.context().browser()?.newBrowserCDPSession();
    const { processInfo = [] } = (await session?.send('SystemInfo.getProcessInfo')) ?? {};
    // A renderer that is still starting has no id, and a signal to 0 would stop the test run itself.
    const renderers = processInfo.filter(({ id, type }) => type === 'renderer' && id > 0);
    const signal = (name: string) => {
      for (const { id } of renderers) process.kill(id, name);
    };
    signal('SIGSTOP');
    return () => signal('SIGCONT');
  },
};

for (const [how, suspend] of Object.entries(suspensions)) {
  test(`a page that is ${how} causes no timeout and no loss`, async ({ engine, launch }) => {
    test.skip(engine !== 'chromium', 'needs the DevTools protocol');
    const page = await launch();
    await page.evaluate('app.start({ schedulers: { default: { maxConcurrency: 1, turnLimitMs: 1500 } } })');
    // While only the page is paused, time really passes for a grain's call.
    const grainTimeoutMs = how === 'paused in the debugger' ? Infinity : 2500;
    await page.evaluate(`app.watchForGaps(), app.beginWaiting(2500, ${grainTimeoutMs})`);

    const resume = await suspend(page);
    await sleep(3000);
    await resume();

    expect(await page.evaluate('app.endWaiting()')).toEqual(['opened', 'opened']);
    expect(await page.evaluate('app.longestGapMs')).toBeGreaterThan(2900);
    expect(await page.evaluate('app.diagnostics')).toEqual([]);
  });
}
