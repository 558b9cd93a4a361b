// Tabs that run different builds of an app: who gets the grain, whose calls run, and who takes a reminder's tick.

import { expect, vi } from 'vitest';
import { live } from '../../index.js';
import { siteOf } from '../../testing/simulate.js';
import { Grain, host } from '../../worker.js';
import { scenario, until } from './harness.fixture.js';
import { outcome, range, sleep } from './helpers.fixture.js';
import { openTab } from './tabs.fixture.js';

const tabs = (title, body, seeds = 5) => scenario(title, body, { seeds });

/** Version 1 counts in euros, and version 2 in cents. `extra` is a method that only this build has. */
function build({ version = 1, extra = undefined, log = [] } = {}) {
  class Price extends Grain {
    static options = { autoSave: true, persistent: { version, upgrade: ({ n }) => ({ n: n * 100 }) } };
    state = { n: 0 };
    async set(n, afterMs = 0) {
      await this.ctx.delay(afterMs);
      this.state.n = n;
    }
    get() {
      return this.state.n;
    }
    note(what) {
      log.push(what);
      return this.ctx.config.tab;
    }
    ring() {
      log.push(`ring in version ${version}`);
    }
    remind(method, dueMs) {
      return this.ctx.setReminder(method, { dueMs });
    }
  }
  if (extra) Price.prototype[extra] = Price.prototype.note;
  return host({ grains: { Price } });
}

const open = (t, which?) => openTab(t, {}, build(which));
const priceIn = (tab, key = 'a') => tab.grain('Price', key);
const kinds = (t) => t.diagnostics.map(({ kind }) => kind);

tabs('a newer version takes the grain, and the older tab is outdated for good', async (t) => {
  const log = [];
  const [old, follower, newer] = [
    await open(t, { log }),
    await open(t, { log }),
    await open(t, { version: 2 }),
  ];
  await priceIn(old).set(5);
  const watched = live(priceIn(follower)).get();
  t.defer(watched.subscribe(() => {}));
  await until(() => watched.current.value === 5);
  const began = Date.now();
  const running = priceIn(old).set(6, 100);
  await sleep(10);
  const waiting = [old, follower].map((tab) => outcome(priceIn(tab).note('waiting')));
  expect(await priceIn(newer).get()).toBe(600);
  expect(Date.now() - began).toBeLessThan(500);
  expect(await Promise.all([running, ...waiting])).toEqual([undefined, 'OUTDATED', 'OUTDATED']);
  await until(() => watched.current.error?.code === 'OUTDATED');

  await priceIn(newer).set(700);
  await expect(priceIn(old).note('later')).rejects.toThrow(/Price\/a with a newer version.*Reload/);
  await old.stop();
  expect(await priceIn(newer).get()).toBe(700);
  await newer.stop();
  expect(await outcome(priceIn(follower).note('last'))).toBe('OUTDATED');
  expect([log, kinds(t)]).toEqual([[], ['outdated', 'outdated']]);
});

tabs(
  'an older tab never reaches a newer owner, even on a worker that starts after that has closed',
  async (t) => {
    const log = [];
    const [newer, old] = [await open(t, { version: 2, log }), await open(t, { log })];
    const keys = ['a', 'b', 'c'];
    const callAll = () => Promise.all(keys.map((key) => outcome(priceIn(old, key).note(key))));
    for (const key of keys) await priceIn(newer, key).get();
    expect(await callAll()).toEqual(keys.map(() => 'OUTDATED'));
    await newer.crash();
    await sleep(100);
    expect([log, kinds(t)]).toEqual([[], ['outdated']]);
    const { processors } = (await old.inspect()).schedulers[0];
    for (const { workerId } of processors) if (workerId) t.simulations.get(old).closeWorker(workerId);
    await sleep(2000);
    expect(await callAll()).toEqual(keys.map(() => 'OUTDATED'));
    expect(await priceIn(old, 'untouched').get()).toBe(0);
  },
);

tabs(
  'a tab takes the grain to call a method that the owner lacks, and its calls keep their order',
  async (t) => {
    const log = [];
    const all = [
      await open(t, { log, extra: 'gone' }),
      await open(t, { log }),
      await open(t, { log, extra: 'added' }),
    ];
    const [first, second, third] = all.map((tab) => priceIn(tab));
    await first.set(5);
    await second.get();
    expect((await Promise.all([third.note(1), third.added(2), third.note(3)])).slice(1)).toEqual([2, 2]);
    expect(log).toEqual([1, 2, 3]);
    expect([await first.get(), await second.note()]).toEqual([5, 2]);

    const both = range(10).flatMap(() => [first.gone(), third.added()]);
    expect(await Promise.all(both)).toEqual(range(10).flatMap(() => [0, 2]));
    expect(await outcome(second.misspelt())).toBe('NOT_FOUND');
    expect(t.diagnostics).toEqual([]);
  },
);

tabs('a reminder rings at once in the tab that has its method, whichever tab hosts the grain', async (t) => {
  const log = [];
  const [old, newer] = [await open(t), await open(t, { log, extra: 'added' })];
  await priceIn(old).get();
  await priceIn(newer).remind('note', 100_000);
  await priceIn(newer, 'b').remind('added', 1000);
  await priceIn(newer).added('set');
  await priceIn(newer).remind('added', 1000);
  await newer.stop();
  await priceIn(old).get();
  await open(t, { log, extra: 'added' });
  await sleep(1500);
  expect([log, t.diagnostics]).toEqual([['set', undefined, undefined], []]);
});

tabs(
  'reminders that no open tab can run cost nothing, block no other, and ring when such a tab starts',
  async (t) => {
    const log = [];
    const [old, newer] = [await open(t, { log }), await open(t, { extra: 'added' })];
    await Promise.all(range(300).map((key) => priceIn(newer, `${key}`).remind('added', 5000)));
    await newer.stop();
    await priceIn(old).remind('ring', 10_000);
    await sleep(20_000);
    expect(log.splice(0)).toEqual(['ring in version 1']);
    const looks = vi.spyOn(siteOf(t.name).records.byKey, 'get');
    await sleep(70_000);
    expect(looks).not.toHaveBeenCalled();
    await open(t, { log, extra: 'added' });
    await until(() => log.length === 300, 5000);
    expect(t.diagnostics).toEqual([]);
  },
  1,
);

tabs("an outdated tab leaves a reminder's tick to the newer one", async (t) => {
  const log = [];
  const [old, newer] = [await open(t, { log }), await open(t, { version: 2, log })];
  await priceIn(old).remind('ring', 1000);
  await priceIn(newer).get();
  await newer.stop();
  await sleep(10_000);
  expect(log).toEqual([]);
  await open(t, { version: 2, log });
  await sleep(500);
  expect([log, kinds(t)]).toEqual([['ring in version 2'], ['outdated']]);
});
