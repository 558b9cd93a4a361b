import { fileURLToPath } from 'node:url';
import { build } from 'vite';
import { fromSources } from '../vite.config.js';
import type { Tab } from './harness/browser.js';
import { expect, test } from './harness/fixtures.js';
import { step } from './harness/step.js';

const ENDINGS = Number(process.env.E2E_ENDINGS ?? 2);
const TOTAL = 5000;

const site = step('bank', (outDir) =>
  build({
    configFile: false,
    root: fileURLToPath(new URL('apps/bank', import.meta.url)),
    logLevel: 'error',
    plugins: [fromSources],
    build: { outDir },
  }),
);

type Report = { done: string[]; failures: string[]; totals: number[] };
type Statement = { cents: number; entries: [id: string, cents: number][] };

const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);

test(`tabs are closed and reloaded ${ENDINGS} times in the middle of transfers, and the total never changes`, async ({
  newTab,
  serve,
}) => {
  test.setTimeout(60_000 + ENDINGS * 10_000);
  const url = await serve(await site());
  const done: string[] = [];
  const totals = new Set<number>();
  let pages = 0;
  const start = (tab: Tab) => tab.evaluate(`app.start('page ${pages++}')`).then(() => tab);
  const open = async () => {
    const tab = await newTab();
    await tab.goto(url);
    return start(tab);
  };
  const collect = async (tab: Tab) => {
    const report = (await tab.evaluate('app.report()')) as Report;
    expect(report.failures).toEqual([]);
    done.push(...report.done);
    for (const total of report.totals) totals.add(total);
  };

  // The older tab has most of the grains, so that is the one which ends.
  let [older, newer] = [await open(), await open()];
  for (let ending = 0; ending < ENDINGS; ending++) {
    await collect(older);
    const isReload = ending % 2 === 0;
    await (isReload ? older.reload() : older.close());
    [older, newer] = [newer, await (isReload ? start(older) : open())];
  }

  await older.evaluate('app.audit()');
  const statements = (await newer.evaluate('app.audit()')) as Statement[];
  for (const tab of [older, newer]) await collect(tab);
  expect([sum(statements.map(({ cents }) => cents)), ...totals]).toEqual([TOTAL, TOTAL]);
  const sides = new Map<string, number[]>();
  for (const { cents, entries } of statements) {
    expect(cents).toBe(TOTAL / statements.length + sum(entries.map(([, each]) => each)));
    for (const [id, each] of entries) sides.set(id, [...(sides.get(id) ?? []), each]);
  }
  expect([...sides].filter(([, both]) => both.length !== 2 || sum(both) !== 0)).toEqual([]);
  expect(done.filter((id) => !sides.has(id))).toEqual([]);
  expect(done.length).toBeGreaterThan(ENDINGS);
});
