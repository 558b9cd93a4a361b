import { expect, test } from 'vitest';
import { buildMinimalApp, clientSize } from '../../e2e/bench/build.js';

/** Gzipped kB. Lower them when the app gets smaller. */
const CEILINGS = { isolated: { page: 45.3, worker: 47.4 }, plain: { page: 35.4, worker: 51.2 } };
const ONLY_WHEN_USED =
  /web\/(storage\/|state\/|remote\/|hosts\/tabs\/|calls\/filters\/(?!checks)|testing|react|dev\/|live\/|transactions\/|hosts\/page\/(saving|origins)|region\/migration|(?!.*(cluster|plain-silo)).*\.lazy\.js)/;

test('the minimal app stays small, and loads no feature that it does not use', {
  timeout: 60_000,
}, async () => {
  const { scripts, sizes } = await buildMinimalApp();
  for (const [mode, sides] of Object.entries(CEILINGS))
    for (const side of ['page', 'worker'])
      expect(sizes[mode][side], `${mode} ${side}`).toBeLessThan(sides[side]);
  const loaded = scripts.flatMap(({ modes, chunk }) => (modes.length > 0 ? chunk.moduleIds : []));
  expect(loaded.filter((id) => ONLY_WHEN_USED.test(id))).toEqual([]);

  // Each kind of page loads one script for its cluster, and only an isolated one has the Wasm.
  const own = (mode) => scripts.filter(({ modes }) => `${modes}` === mode).map(({ side }) => side);
  expect([own('isolated'), own('plain').sort()]).toEqual([['page'], ['page', 'worker']]);
  const wasm = scripts.filter(({ chunk }) => chunk.code.includes('0061736d01000000'));
  expect(wasm.map(({ modes }) => modes)).toEqual([['isolated']]);

  // A script that imported an entry would wait for ever on one that awaits `start`, and in WebKit run it twice.
  const later = scripts.filter(({ isEager }) => !isEager);
  expect(new Set(later.map(({ side }) => side))).toEqual(new Set(['page', 'worker']));
  expect(later.flatMap(({ chunk }) => chunk.imports)).toEqual([]);

  // Tables have a script to themselves, so an app that only stores state does not load them with that.
  const having = (text) => later.filter(({ chunk }) => chunk.code.includes(text));
  const [tables, ...others] = ['has no index named', 'was written by another tab', 'VersionError'].map(
    having,
  );
  expect([tables, ...others].map(({ length }) => length > 0)).toEqual([true, true, true]);
  expect(others.flat().filter((script) => tables.includes(script))).toEqual([]);
});

test('all of grainmill/client is at most 20 kB', async () => {
  expect(await clientSize()).toBeLessThan(20);
});
