import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from '@playwright/test';
import { expect, SUB_PATH, test } from './demo/fixtures.js';

const HTML_KEY = '<img src=x onerror=alert(1)><b>k</b>';

const open = (page: Page, name: string) => page.getByRole('tab', { name }).click();
const press = (page: Page, name: string) => page.getByRole('button', { name, exact: true }).click();
const count = async (page: Page, id: string) =>
  Number((await page.locator(`#${id}`).textContent())?.replaceAll(',', ''));
const expectAbove = (page: Page, id: string, least: number) =>
  expect.poll(() => count(page, id), { message: `#${id}`, intervals: [50] }).toBeGreaterThan(least);

/** In the page. */
function coloursOf(id: string): number {
  const canvas = document.getElementById(id) as HTMLCanvasElement;
  const image = canvas.getContext('2d')?.getImageData(0, 0, canvas.width, canvas.height);
  return new Set(new Uint32Array(image?.data.buffer ?? new ArrayBuffer(0))).size;
}

/** In the page: how many frames it asks for, and how often it changes, in 300 ms. */
async function activity(): Promise<number> {
  let seen = 0;
  const original = window.requestAnimationFrame;
  window.requestAnimationFrame = (callback) => {
    seen++;
    return original(callback);
  };
  const observer = new MutationObserver(() => seen++);
  observer.observe(document.body, { subtree: true, childList: true, attributes: true });
  await new Promise((resolve) => setTimeout(resolve, 300));
  observer.disconnect();
  window.requestAnimationFrame = original;
  return seen;
}

/** In the page. Until the returned function is called, no worker starts and the console is silent. */
function breakWorkers(): () => void {
  const [original, { error }] = [window.Worker, console];
  console.error = () => {};
  window.Worker = new Proxy(original, {
    construct() {
      throw new Error('No workers today');
    },
  });
  return () => {
    window.Worker = original;
    console.error = error;
  };
}

const expectQuiet = (page: Page) => expect.poll(() => page.evaluate(activity), { intervals: [0] }).toBe(0);

const setHidden = (page: Page, value: boolean) =>
  page.evaluate((value) => {
    Object.defineProperty(document, 'hidden', { value, configurable: true });
    document.dispatchEvent(new Event('visibilitychange'));
  }, value);

/** A copy of the demo that stays without isolation: its service worker does nothing. */
function withoutServiceWorker(site: string): string {
  const copy = test.info().outputPath('site');
  cpSync(site, copy, { recursive: true });
  writeFileSync(join(copy, 'coi-serviceworker.js'), '');
  return copy;
}

test.describe.configure({ timeout: 180_000 });

test.describe('the built demo, under a sub-path', () => {
  test.skip(({ engine }) => engine === 'webkit', 'WebKitGTK takes no clicks from Playwright');

  test('runs two workloads, and shows their threads and turns', async ({ demo, site, serve }) => {
    await demo.goto(await serve(site, { base: SUB_PATH }));

    await test.step('workloads', async () => {
      for (const id of ['tiles-painted', 'frame-rate', 'latency', 'call-rate'])
        await expectAbove(demo, id, 0);
      await expect(demo.locator('#not-isolated')).toBeHidden();
      for (const id of ['fractal', 'sky']) expect(await demo.evaluate(coloursOf, id)).toBeGreaterThan(20);
      await demo.locator('#fractal').click();
      await expect(demo.getByLabel('Auto')).not.toBeChecked();
      const magnification = await count(demo, 'magnification');
      await Promise.all(['+', '+', '+'].map((key) => demo.keyboard.press(key)));
      await expectAbove(demo, 'magnification', magnification * 4);
      await expectAbove(demo, 'tiles-aborted', 0);
      await press(demo, 'Reset');
      await expect(demo.locator('#magnification')).toHaveText('200,000');
      await expect(demo.getByLabel('Auto')).toBeChecked();
    });

    await test.step('resources', async () => {
      await demo.getByRole('tab', { name: 'Workloads' }).press('ArrowRight');
      await expect(demo.getByRole('tab', { name: 'Resources' })).toBeFocused();
      await demo.getByLabel('Samples for each pixel').press('End');
      await demo.locator('#threads').selectOption('3');
      await press(demo, 'Apply');
      const lanes = demo.locator('#lanes > li');
      await expect(lanes).toHaveCount(3);
      const reserved = lanes.filter({ hasText: 'custom owns' });
      const decisions = demo.locator('#resource-log');
      await expect(reserved).toContainText('borrows');
      await expect(demo.locator('#company')).toContainText('custom sees others on thread');
      await demo.getByLabel('Wake the custom scheduler').check();
      await expect(reserved.locator('.chip')).toHaveText(['custom owns, active']);
      await expect(decisions).toContainText('returns thread');
      await expect(demo.locator('#company')).toContainText('custom is alone on thread');
      await expect(decisions).not.toContainText('alone');
      await demo.getByLabel('Samples for each pixel').press('Home');
      await demo.getByLabel('interactive minimum').selectOption('2');
      await press(demo, 'Apply');
      await expect(lanes.locator('.chip', { hasText: 'interactive owns' })).toHaveCount(2);
      await demo.getByRole('slider', { name: 'Birds' }).fill('4000');
      await expectAbove(demo, 'moves', 0);
      await expect(demo.locator('#statistics .interactive b').first()).not.toHaveText('0');
      await expect(demo.locator('#statistics canvas')).toHaveCount(2);
    });

    await test.step('timeline', async () => {
      await open(demo, 'Timeline');
      await expect(demo.locator('#event-count')).toContainText(/^[1-9]/);
      await press(demo, 'Pause');
      await expectQuiet(demo);
      const [turns, details] = [demo.locator('#turns'), demo.locator('#turn-details')];
      const { x, y, width } = (await turns.boundingBox()) ?? { x: 0, y: 0, width: 0 };
      for (const row of [46, 86, 126]) await demo.mouse.move(x + width - 3, y + row);
      await expect(details).toHaveText(/(Flock|Painter)\/.*(ran for|moved from)/);
      const pointedAt = (await details.textContent()) ?? '';
      for (const key of ['ArrowUp', 'ArrowUp']) await turns.press(key);
      await expect(details).not.toHaveText(pointedAt);
      const kept = (await details.textContent()) ?? '';
      for (const row of [126, 86, 46]) await demo.mouse.move(x + width - 3, y + row);
      await press(demo, 'Zoom in');
      await expect(demo.locator('#span')).toHaveText('1.0 s');
      await expect(details).toHaveText(kept);
      // A step there and back finds the turn again only if it is still in view.
      for (const key of ['ArrowUp', 'ArrowDown']) await turns.press(key);
      await expect(details).toHaveText(kept);

      // Stock Firefox does not tell Playwright of downloads.
      const saved = await demo.evaluateHandle(() => {
        const file = { url: '' };
        HTMLAnchorElement.prototype.click = function () {
          file.url = this.href;
        };
        return file;
      });
      await press(demo, 'Download for Perfetto');
      const trace = await saved.evaluate(async ({ url }) => (await fetch(url)).json());
      expect(trace.traceEvents).toContainEqual(
        expect.objectContaining({ ph: 'X', name: expect.stringContaining('step') }),
      );
    });

    await test.step('changes while paused', async () => {
      await open(demo, 'Resources');
      const reserved = demo.locator('#lanes .chip.custom');
      await demo.getByLabel('Wake the custom scheduler').uncheck();
      await expect(reserved).toHaveText('custom owns, idle');
      await demo.locator('#threads').selectOption('2');
      await expect(demo.locator('#policy-status')).toHaveText('Not applied yet');
      await expect(demo.locator('#lanes > li')).toHaveCount(3);
      await press(demo, 'Restore defaults');
      await expect(demo.getByLabel('interactive minimum')).toHaveValue('1');
      await expect(demo.locator('#birds-value')).toHaveText('1,600');
      await expect(demo.locator('#lanes > li')).toHaveCount(Number(await demo.inputValue('#threads')));
      await expect(demo.locator('#statistics .interactive b').first()).toHaveText('–');
      await open(demo, 'Timeline');
      await expect(demo.locator('#turn-details')).toContainText('Point at a turn');
      await expect(demo.locator('#event-count')).toContainText(/^[1-9]/);
    });

    await test.step('on the main thread, and hidden', async () => {
      await press(demo, 'Play');
      await open(demo, 'Workloads');
      await demo.getByLabel('On the main thread').check();
      await expect(demo.getByLabel('Auto')).toBeChecked();
      await expect(demo.locator('#overview .interactive.active, #overview .batch.active')).toHaveCount(0);
      const painted = await count(demo, 'tiles-painted');
      await press(demo, 'Zoom out');
      await expectAbove(demo, 'tiles-painted', painted);
      await setHidden(demo, true);
      await expectQuiet(demo);
      await setHidden(demo, false);
      await expect.poll(() => demo.evaluate(activity)).toBeGreaterThan(0);
    });
  });

  test('has a playground that runs the source it shows', async ({ demo, site, serve }) => {
    await demo.goto(`${await serve(site, { base: SUB_PATH })}#playground`);
    const heard = demo.locator('#lesson-log');
    const expectRun = async (file: string, results: string[], turns: number) => {
      await expect(demo.locator('#lesson-status')).toContainText('Finished');
      await expect(demo.locator('.result')).toHaveText(results);
      await expect(demo.locator('.turn')).toHaveCount(turns);
      const source = readFileSync(new URL(`../demo/playground/examples/${file}`, import.meta.url), 'utf8');
      await expect(demo.locator('#lesson-source pre').first()).toHaveText(source);
    };

    await expectRun('delay.ts', ['"done"'], 2);
    await expect(heard).toContainText(/Second turn.*First turn/);
    for (const [name, file, results, turns] of [
      ['Ordinary', 'account-calls.ts', ['100', '100', 'true', '70'], 8],
      ['Read-only', 'read-only.ts', ['100', '100', 'true', '70'], 8],
      ['Interleaving', 'interleaving.ts', ['100', '0', 'false', '70'], 8],
      ['Reentrant', 'reentrant.ts', ['100', '0', 'false', '-30'], 8],
      ['The cycle, allowed', 'cycle-allowed.ts', ['"3 reserved"', '', ''], 5],
      ['A transaction, undone', 'undone.ts', ['Error', '', '100'], 5],
      ['A cycle', 'cycle.ts', ['TIMEOUT', '', 'never ran'], 4],
    ] as const) {
      await demo.getByRole('radio', { name }).check();
      await expectRun(file, [...results], turns);
    }
    await expect(heard).toContainText(
      /suspected-deadlock.*Cart\/\d+\.checkout is calling Stock\/\d+\.reserve/,
    );
    await expectQuiet(demo);
  });

  test('brings a persistent grain back, and shows its key as text', async ({ demo, site, serve }) => {
    await demo.goto(`${await serve(site, { base: SUB_PATH })}#faults`);
    const counts = demo.locator('.counter > b');
    const heard = demo.locator('#fault-log');
    await demo.getByLabel('Grain key').fill(HTML_KEY);
    await demo.getByLabel('Grain key').press('Enter');

    for (const [index, fault] of ['Close the worker', 'Hang it in a loop', 'Reload the page'].entries()) {
      const saved = String(index + 1);
      await press(demo, 'Add one to both');
      await expect(counts).toHaveText(['1', saved]);
      await press(demo, fault);
      await expect(counts).toHaveText(['0', saved]);
      if (index < 2) await expect(heard.getByText('WORKER_LOST', { exact: true })).toHaveCount(index + 1);
      await expect(demo.locator('#SavedCounter-name')).toHaveText(`SavedCounter/${HTML_KEY}`);
      await expect(heard).toContainText(`SavedCounter/${HTML_KEY}`);
      await expect(demo.locator('main img')).toHaveCount(0);
    }

    await test.step('two hangs in a row', async () => {
      await demo.getByRole('button', { name: 'Hang it in a loop' }).dblclick();
      await expect(counts).toHaveText(['–', '–']);
      await expect(heard.getByText('WORKER_LOST', { exact: true })).toHaveCount(2);
      await press(demo, 'Add one to both');
      await expect(counts).toHaveText(['1', '4']);
      await expect(heard).toContainText('which replaces worker');
    });

    await test.step('an Add after the database was deleted starts from nothing', async () => {
      await demo.evaluate(async () => {
        for (const { name = '' } of await indexedDB.databases()) {
          await new Promise((resolve) => indexedDB.deleteDatabase(name).addEventListener('success', resolve));
        }
      });
      await press(demo, 'Add one to both');
      await expect(counts).toHaveText(['2', '1']);
      await expect(demo.locator('.problem')).toHaveText(['', '']);
    });

    await test.step('a start that fails is tried again', async () => {
      const mend = await demo.evaluateHandle(breakWorkers);
      await open(demo, 'Playground');
      await expect(demo.locator('#failure')).toContainText('No workers today');
      await mend.evaluate((mend) => mend());
      await press(demo, 'Try again');
      await expect(demo.locator('#lesson-log')).toContainText('First turn');
      await expect(demo.locator('#failure')).toBeHidden();
    });

    await test.step('going back keeps the key', async () => {
      await open(demo, 'Faults');
      await demo.getByLabel('Grain key').fill('later');
      await demo.evaluate(() => history.back());
      const address = () => demo.evaluate(() => location.search + location.hash);
      await expect.poll(address).toBe('?key=later#playground');
    });
  });

  test('is still, and fits a phone, with reduced motion and no isolation', async ({
    demo,
    site,
    serve,
    engine,
  }) => {
    test.skip(engine !== 'chromium', 'stock Firefox cannot emulate media');
    await demo.emulateMedia({ reducedMotion: 'reduce' });
    await demo.setViewportSize({ width: 360, height: 700 });
    await demo.goto(await serve(withoutServiceWorker(site), { base: SUB_PATH, headers: {} }));

    await expect(demo.locator('#not-isolated')).toBeVisible();
    await expect(demo.locator('#tiles-painted')).toHaveText('40');
    await expectQuiet(demo);
    await expect(demo.locator('#statistics li:last-child')).toHaveText(['1 processor']);
    await press(demo, 'Play');
    await expectAbove(demo, 'call-rate', 0);
    for (const tab of await demo.getByRole('tab').all()) {
      await tab.click();
      await expect(tab).toHaveAttribute('aria-selected', 'true');
      expect(await demo.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(360);
    }
    await expect(demo.locator('.counter > b')).toHaveText(['0', '0']);
  });
});

test('the built demo runs in each of its views', { tag: '@smoke' }, async ({
  tab,
  site,
  serve,
  isolated,
}) => {
  await tab.goto(await serve(isolated ? site : withoutServiceWorker(site), { base: SUB_PATH }));
  const expectText = (id: string, pattern: RegExp) =>
    expect.poll(() => tab.evaluate((id) => document.getElementById(id)?.textContent, id)).toMatch(pattern);

  for (const id of ['tiles-painted', 'call-rate']) await expectText(id, /^[1-9]/);
  expect(await tab.evaluate(() => document.getElementById('not-isolated')?.hidden)).toBe(isolated);
  expect(await tab.evaluate(coloursOf, 'fractal')).toBeGreaterThan(20);
  for (const [view, id, pattern] of [
    ['resources', 'lanes', isolated ? /batch owns/ : /interactive owns/],
    ['timeline', 'event-count', /^[1-9]/],
    ['playground', 'lesson-log', /returned "done"/],
    ['faults', 'SavedCounter-count', /^0$/],
  ] as const) {
    // A change of view clears it.
    await expectText('failure-text', /^$/);
    await tab.evaluate((view) => document.getElementById(`tab-${view}`)?.click(), view);
    await expectText(id, pattern);
  }
  await expectText('failure-text', /^$/);
});
