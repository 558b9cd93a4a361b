// The chaos scenario's bank, in one runtime, for SOAK_MINUTES.

import { expect, test } from '../harness/fixtures.js';
import { seed } from '../harness/run.js';
import { prepareSite, siteFolder } from '../harness/site.js';

interface Round {
  peakBytes: number;
  restBytes: number;
}

declare const bank: { round(): Promise<Round>; counts: object; unmet: string[]; close(): Promise<void> };

const minutes = Number(process.env.SOAK_MINUTES || 1);
if (!(minutes > 0)) throw new Error(`SOAK_MINUTES must be above 0, not ${process.env.SOAK_MINUTES}.`);

const PERIODS = 10;
/** How much the bytes at rest may rise: they vary with the number of workers and of active grains. */
const SLACK_BYTES = 4096;

await prepareSite(new URL('scenarios', import.meta.url));

test(`the bank loses nothing in ${minutes} min, and its memory is flat`, async ({ tab, serve }) => {
  test.setTimeout((minutes + 5) * 60_000);
  console.log(`E2E_SEED=${seed}`);
  await tab.goto(await serve(siteFolder));
  await tab.evaluate(`import('/registry.js').then(({ load }) => load('bank', async () => {
    const { Bank } = await import('/topics/bank.js');
    globalThis.pageErrors = [];
    addEventListener('error', ({ message }) => pageErrors.push(message));
    addEventListener('unhandledrejection', ({ reason }) => pageErrors.push(String(reason)));
    globalThis.bank = await Bank.open(${seed}, 'soak');
  }))`);

  const began = performance.now();
  // The least of each period: a leak raises the floor, and passing load does not.
  const floors: number[] = [];
  for (let period = 1; period <= PERIODS; period++) {
    let floor = Infinity;
    let peak = 0;
    do {
      const { restBytes, peakBytes } = await tab.evaluate(() => bank.round());
      floor = Math.min(floor, restBytes);
      peak = Math.max(peak, peakBytes);
      expect(await tab.evaluate('pageErrors')).toEqual([]);
    } while (performance.now() - began < (minutes * 60_000 * period) / PERIODS);
    floors.push(floor);
    const seconds = Math.round((performance.now() - began) / 1000);
    const counts = JSON.stringify(await tab.evaluate(() => bank.counts));
    console.log(`${seconds} s: ${floor} bytes used at rest, ${peak} at most; ${counts}`);
  }

  expect(await tab.evaluate(() => bank.unmet), 'what never happened').toEqual([]);
  const early = Math.max(...floors.slice(0, 3));
  const late = Math.min(...floors.slice(-3));
  expect(late, 'bytes used at rest, late in the run').toBeLessThanOrEqual(early + SLACK_BYTES);
  await tab.evaluate(() => bank.close());
});
