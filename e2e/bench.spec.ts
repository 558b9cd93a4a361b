import { buildPage } from './bench/build.js';
import { expect, test } from './harness/fixtures.js';

test.skip(({ isolated }) => !isolated, 'the benchmark is for an isolated page');

test('the benchmark page runs a case and charts every contender', async ({ tab, serve }) => {
  const site = test.info().outputPath('site');
  await buildPage(site);
  await tab.goto(`${await serve(site)}bench.html?tiny`);
  await tab.evaluate(() => document.querySelector<HTMLElement>('#objects button')?.click());

  const texts = (selector: string) =>
    tab.evaluate((all) => [...document.querySelectorAll(all)].map((each) => each.textContent), selector);
  await expect.poll(() => texts('#status'), { timeout: 30_000 }).toEqual(['Done.']);
  expect(await texts('#objects p')).toEqual([]);
  expect(await texts('#objects th')).toEqual([
    'grainmill',
    'Comlink',
    'birpc',
    'raw postMessage',
    'batched by hand',
  ]);
  expect(await texts('#objects .bench-figure')).toEqual(Array(5).fill(expect.stringMatching(/^[\d,.]+ µs$/)));
  expect((await texts('#markdown'))[0]).toMatch(/\| Comlink \| [\d,.]+ µs \| [\d,.]+× the speed /);
});
