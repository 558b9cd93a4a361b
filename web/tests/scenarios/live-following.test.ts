import { live, withOptions } from 'grainmill';
import { Grain, host } from 'grainmill/worker';
import { expect } from 'vitest';
import { scenario, until } from './harness.fixture.js';
import { collect, gate, keepBusy, range, sleep } from './helpers.fixture.js';
import { Account, Desk, log, Open, openBank, script, Teller } from './transactions.fixture.js';

const few = { seeds: 3 };

function watch(t, store) {
  const values = [];
  t.defer(store.subscribe(({ status, value, error }) => status === 'pending' || values.push(error ?? value)));
  return values;
}

const summing = script(async (_, ctx, keys, type = 'Account') => {
  log.push('sum');
  const cents = await Promise.all(
    keys.map((key) => ctx.grain(type === 'Open' ? Open : Account, key).cents()),
  );
  return cents.reduce((sum, each) => sum + each);
});
const inTurn = script(async (_, ctx, keys, type) => {
  const cents = [];
  for (const key of keys) cents.push(await ctx.grain(type === 'Open' ? Open : Account, key).cents());
  return cents;
});

scenario(
  'a live value follows the grains that it read, at any depth and in any tab, and then rests',
  async (t) => {
    const { runtime, a, desk } = await openBank(t);
    const other = await openBank(t);
    await other.b.cents();
    const deep = script(async (_, ctx) => {
      await sleep(1);
      return ctx.grain(Teller, '').plainly(summing, ['a', 'b']);
    });
    const [total, second] = [live(desk).plainly(deep), live(desk).plainly(summing, ['b', 'a'])];
    const values = [watch(t, total), watch(t, second)];
    const reach = (cents) => until(() => values.every((each) => each.at(-1) === cents));
    await reach(200);
    await a.deposit(1);
    await reach(201);
    await other.b.deposit(1);
    await reach(202);
    await other.runtime.crash();
    await sleep(500);
    await runtime.grain('Account', 'b').deposit(1);
    await reach(203);
    await runtime.storage.clear();
    await reach(200);
    await sleep(60_000);
    log.length = 0;
    await sleep(10_000);
    expect(log).toEqual([]);
  },
);

scenario(
  'a hundred changes at once cause a few runs',
  async (t) => {
    const { runtime, desk } = await openBank(t);
    const keys = range(200).map(String);
    const values = watch(t, live(desk).look(summing, keys));
    await until(() => values.length > 0);
    log.length = 0;
    await Promise.all(keys.slice(100).map((key) => runtime.grain('Account', key).deposit(1)));
    await until(() => values.at(-1) === 20_100);
    expect(log.length).toBeLessThan(8);
  },
  { seeds: 1 },
);

for (const type of ['Account', 'Open'])
  scenario(
    `under transfers that never pause, it goes on showing states that existed together (${type})`,
    async (t) => {
      const { runtime, desk } = await openBank(t);
      const keys = ['a', 'b', 'c', 'd'];
      const moving = script(async (self, ctx, to) => {
        self.state.cents--;
        await ctx.grain(type === 'Open' ? Open : Account, to).deposit(1);
      });
      const stop = keepBusy(t, 3, (lane) => runtime.grain(type, keys[lane]).run(moving, keys[3 - lane]));
      const values = watch(t, live(desk).look(inTurn, keys, type));
      const atAnAccount = watch(t, live(runtime.grain(type, 'a')).plainly(inTurn, keys.slice(1), type));
      await until(() => values.length > 4 && atAnAccount.length > 2);
      await stop();
      expect(new Set(values.map((cents) => cents.reduce((sum, each) => sum + each)))).toEqual(new Set([400]));
      expect(t.diagnostics).toEqual([]);
    },
    few,
  );

scenario(
  'a run that waits for a transaction does not keep that from its own grain',
  async (t) => {
    const { a, b } = await openBank(t);
    const values = watch(t, live(a).plainly(summing, ['b']));
    await until(() => values.length > 0);
    const twoSteps = script(async (_, ctx) => {
      log.push('run');
      await ctx.grain(Account, 'b').deposit(1);
      await ctx.delay(50);
      await ctx.grain(Account, 'a').deposit(1);
    });
    await b.run(twoSteps);
    await until(() => values.at(-1) === 101);
    expect(log.filter((entry) => entry === 'run')).toEqual(['run']);
  },
  few,
);

scenario(
  'a call that another request makes beside a run is no part of that',
  async (t) => {
    const { a, b, desk } = await openBank(t);
    await b.close();
    const slowly = script((_, ctx) =>
      ctx
        .grain(Account, 'a')
        .cents()
        .finally(() => ctx.delay(20)),
    );
    const values = watch(t, live(desk).look(slowly));
    const paying = script((_, ctx, to) => ctx.delay(5).then(() => ctx.grain(Account, 'a').pay(to, 1)));
    await Promise.allSettled([desk.look(paying, 'b'), desk.look(paying, 'c')]);
    await until(() => values.at(-1) === 99);
    expect([await a.cents(), await b.cents()]).toEqual([99, 100]);
  },
  few,
);

scenario(
  'a run gives way to a request that its call is waiting for',
  async (t) => {
    const { a, desk } = await openBank(t);
    const values = watch(t, live(desk).look(summing, ['a']));
    const adding = script(async (self, ctx) => {
      await ctx.delay(5);
      await ctx.grain(Desk, '').note(++self.state.cents);
    });
    const began = Date.now();
    await Promise.all(range(3).map(() => a.plainly(adding)));
    await until(() => values.at(-1) === 103);
    expect([Date.now() - began < 2000, t.diagnostics]).toEqual([true, []]);
  },
  few,
);

scenario(
  'the ordinary methods that runs call take turns, and so keep their context',
  async (t) => {
    const { desk } = await openBank(t);
    const naming = script((_, ctx) => ctx.delay(5).then(() => ctx.requestContext.user));
    const twice = script((_, ctx) => Promise.all([1, 2].map(() => ctx.grain(Account, 'a').plainly(naming))));
    const values = watch(t, live(withOptions(desk, { context: { user: 'ada' } })).look(twice));
    await until(() => values.length > 0);
    expect(values).toEqual([['ada', 'ada']]);
  },
  few,
);

const listed = script(async (_, ctx, pauseMs = 0) => {
  const keys = await collect(ctx.storedKeys(Account));
  await ctx.delay(pauseMs);
  let cents = 0;
  for (const key of keys) cents += (await ctx.grain(Account, key).cents()) - 100;
  return `${keys} ${cents}`;
});

scenario(
  'a live value and a transaction that list the stored keys miss no grain that another tab makes',
  async (t) => {
    const { runtime, a, desk } = await openBank(t);
    const other = await openBank(t);
    const values = watch(t, live(runtime.grain('Desk', 'view')).look(listed, 20));
    await until(() => values.length > 0);
    await other.a.pay('b', 1);
    await until(() => values.at(-1) === 'a,b 0');
    const auditing = desk.run(listed, 50);
    await a.pay('b', 1);
    await sleep(10);
    await other.a.pay('c', 1);
    expect(await auditing).toBe('a,b,c 0');
    await other.runtime.grain('Account', 'd').deposit(1);
    await until(() => values.at(-1) === 'a,b,c,d 1');
    expect(values.filter((value) => !/^( 0|a,b 0|a,b,c 0|a,b,c,d 1)$/.test(value))).toEqual([]);
  },
  few,
);

scenario(
  'it follows a stream and an error, and tries again for a grain that could not be activated',
  async (t) => {
    let isBroken = true;
    class Flaky extends Grain {
      onActivate() {
        if (isBroken) throw new Error('broken');
      }
      name() {
        return 'flaky';
      }
    }
    class View extends Grain {
      async all() {
        const items = [];
        for await (const item of this.ctx.grain(Desk, '').items()) items.push(item);
        const flaky = this.ctx.grain(Flaky, '');
        return [...items, await flaky.name().catch(({ message }) => message)].join();
      }
    }
    const { grain } = await t.start(host({ grains: { Flaky, View, Desk } }));
    const values = watch(t, live(grain('View', '')).all());
    await until(() => values.at(-1) === 'broken');
    isBroken = false;
    await until(() => values.at(-1) === 'flaky');
    await grain('Desk', '').note('x');
    await until(() => values.at(-1) === 'x,flaky');
  },
  few,
);

scenario(
  'an assumed value shows at once, until a result that is as new has come, or its call has failed',
  async (t) => {
    const { a } = await openBank(t);
    const setting = script(async (self, ctx, cents) => {
      await ctx.delay(30);
      if (cents < 0) throw new RangeError('no');
      self.state.cents = Math.min(cents, 5);
    });
    const store = live(a).cents();
    const values = watch(t, store);
    await until(() => values.length > 0);
    for (const cents of [1, 2, 3]) {
      store.assume(cents, a.plainly(setting, cents));
      expect(store.current.value).toBe(cents);
      await sleep(20);
    }
    await sleep(500);
    expect(values).toEqual([100, 1, 2, 3, 3]);
    store.assume(9, a.plainly(setting, 9));
    await until(() => values.at(-1) === 5);
    store.assume(9, a.plainly(setting, 9));
    await until(() => values.at(-1) === 5);
    store.assume(-1, a.plainly(setting, -1));
    await until(() => values.at(-1) === 5);
    const { opened, open } = gate();
    store.assume(7, opened);
    await a.deposit(1);
    await sleep(500);
    open();
    await until(() => values.at(-1) === 6);
    expect(values.splice(0).slice(5)).toEqual([9, 5, 9, 5, -1, 5, 7, 6]);
    for (const cents of [1, 2, -1]) store.assume(cents, a.plainly(setting, cents));
    await sleep(500);
    expect(values).toEqual([1, 2, -1, 2]);
  },
  few,
);

scenario(
  'a run that a transaction has gone ahead of shows nothing',
  async (t) => {
    const { a, b, desk } = await openBank(t);
    const change = script(async (self, ctx) => {
      const before = self.state.cents;
      await ctx.delay(10);
      return self.state.cents - before;
    });
    const asking = script((_, ctx) => ctx.grain(Account, 'a').plainly(change));
    const values = [watch(t, live(a).plainly(change)), watch(t, live(desk).look(asking))];
    for (const round of range(20)) await Promise.all([b.pay('a', 1), sleep(round * 3)]);
    await sleep(1000);
    expect(values).toEqual([[0], [0]]);
  },
  few,
);

scenario(
  'a live value that interleaves catches up beside a long request',
  async (t) => {
    const { a, b } = await openBank(t);
    const pausing = script((_, ctx, ms) => ctx.delay(ms));
    const reading = script((_, ctx) =>
      Promise.all([ctx.grain(Account, 'b').peek(), ctx.grain(Account, 'c').peek(), ctx.delay(10)]),
    );
    const values = watch(t, live(a).glance(reading));
    await until(() => values.length > 0);
    const long = a.plainly(pausing, 20_000);
    for (const _ of range(40)) await Promise.all([b.deposit(1), sleep(3)]);
    await until(() => values.at(-1)[0] === 140, 2000);
    await long;
  },
  few,
);

scenario(
  'a live value comes to rest though it counts its runs in another grain, or has that fill in its state',
  async (t) => {
    const { a, b, c, desk } = await openBank(t);
    const counting = script(async (_, ctx) => {
      await ctx.grain(Account, 'b').deposit(1);
      return ctx.grain(Account, 'a').cents();
    });
    const opening = script((self) => {
      self.state.opened ??= self.state.cents;
      return self.state.cents;
    });
    const asking = script((_, ctx) => ctx.grain(Account, 'c').plainly(opening));
    const values = [counting, asking].map((each) => watch(t, live(desk).look(each)));
    values.push(watch(t, live(desk).plainly(counting)));
    await sleep(5000);
    const counted = await b.cents();
    await sleep(5000);
    expect(await b.cents()).toBe(counted);
    await Promise.all([a.deposit(1), c.deposit(1)]);
    await sleep(5000);
    expect(values.map((each) => each.at(-1))).toEqual([101, 101, 101]);
  },
  few,
);

scenario(
  'a live value does not hold up the calls of a reentrant grain to itself',
  async (t) => {
    const open = (await openBank(t)).runtime.grain('Open', '');
    const slow = script((self) => sleep(5).then(() => self.state.cents));
    const depositing = script(async (_, ctx) => {
      for (const _ of range(30)) await sleep(1).then(() => ctx.self().deposit(1));
    });
    const values = watch(t, live(open).plainly(slow));
    await until(() => values.length > 0);
    const began = Date.now();
    await open.plainly(depositing);
    expect(Date.now() - began).toBeLessThan(900);
    await until(() => values.at(-1) === 130);
  },
  few,
);
