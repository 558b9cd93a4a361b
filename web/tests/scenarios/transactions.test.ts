import { observer, oneWay, toChromeTrace, transfer, withOptions } from 'grainmill';
import { Grain, host } from 'grainmill/worker';
import { expect, test } from 'vitest';
import { scenario, until } from './harness.fixture.js';
import { collect, outcome, range, record, sleep } from './helpers.fixture.js';
import {
  Account,
  centsOf,
  Desk,
  log,
  Manual,
  Open,
  openBank,
  ownRecords,
  script,
  storedCents,
  Teller,
} from './transactions.fixture.js';

const few = { seeds: 3 };

scenario('a transfer is stored whole, and one that fails not at all, in memory too', async (t) => {
  const { a, b } = await openBank(t);
  expect(await a.pay('b', 30)).toBe(70);
  expect([storedCents(t, 'a'), storedCents(t, 'b')]).toEqual([70, 130]);
  await b.close();
  await expect(a.pay('b', 30)).rejects.toThrow(RangeError);
  expect(await centsOf(a, b)).toEqual([70, 130]);
  expect([storedCents(t, 'a'), storedCents(t, 'b')]).toEqual([70, 130]);
  expect(await b.plainly(script((self) => self.deposits))).toBe(0);
  await sleep(1000);
  expect([t.diagnostics, ownRecords(t, 'receipt')]).toEqual([[], []]);
});

scenario(
  'an error that is caught undoes all the same, and the root may throw its own',
  async (t) => {
    const { a, b } = await openBank(t);
    await b.close();
    const catching = script(async (self, ctx, own) => {
      self.state.cents = 0;
      try {
        await ctx.grain(Account, 'b').deposit(1);
      } catch {
        if (own) throw new TypeError(own);
      }
    });
    await expect(a.run(catching)).rejects.toThrow('closed');
    await expect(a.run(catching, 'mine')).rejects.toThrow('mine');
    expect(await centsOf(a, b)).toEqual([100, 100]);
  },
  few,
);

scenario('transfers in opposite directions all succeed, in the order of their sender', async (t) => {
  const { a, b, c } = await openBank(t);
  const calls = range(10).flatMap(() => [a.pay('b', 1), b.pay('c', 2), c.pay('a', 3), b.pay('a', 1)]);
  const last = a.cents();
  await Promise.all(calls);
  expect(await last).toBeGreaterThanOrEqual(await calls.at(-4));
  expect(await centsOf(a, b, c)).toEqual([130, 80, 90]);
  expect(t.diagnostics).toEqual([]);
});

scenario(
  'a rerun keeps its place, and takes effect once',
  async (t) => {
    const { a, b, desk } = await openBank(t);
    const appending = script(async (self, ctx, to, text) => {
      self.state.text = `${self.state.text ?? ''}${text}`;
      oneWay(ctx.grain(Desk, '')).note(text);
      await ctx.delay(5);
      await ctx.grain(Account, to).deposit(1);
    });
    const older = a.run(appending, 'b', 'x');
    await sleep(1);
    const calls = [b.run(appending, 'a', '1'), b.plainly(script((self) => (self.state.text += '2')))];
    expect((await Promise.all([older, ...calls]))[2]).toBe('12');
    expect(await centsOf(a, b)).toEqual([101, 101]);
    await sleep(10);
    expect((await desk.look()).sort()).toEqual(['1', 'x']);
  },
  few,
);

scenario(
  'transactions that only queue for one grain run once, and those that share none do not wait',
  async (t) => {
    const { runtime, a, c } = await openBank(t);
    const slow = a.pay('b', 1, 5000);
    await Promise.all(range(20).map((key) => runtime.grain('Account', `${key}`).pay('c', 1)));
    expect([await c.cents(), storedCents(t, 'a'), log.length]).toEqual([120, undefined, 21]);
    await slow;
  },
  few,
);

scenario(
  'a transaction gives way to an ordinary request that waits for it',
  async (t) => {
    const { a, b } = await openBank(t);
    const asking = script((_, ctx) => ctx.delay(10).then(() => ctx.grain(Account, 'a').cents()));
    await centsOf(a, b);
    expect(await Promise.all([b.plainly(asking), a.pay('b', 5, 5)])).toEqual([100, 95]);
    expect(t.diagnostics).toEqual([]);
  },
  few,
);

scenario(
  'rows and reminders are part of it, and its own reads see them',
  async (t) => {
    const { a, b } = await openBank(t);
    const booking = script(async (self, ctx, rows) => {
      for (const row of range(rows)) self.entries.put(row, { text: 'x'.repeat(200) });
      await ctx.setReminder('ring', { dueMs: 100 });
      await ctx.writeState();
      return [await self.entries.count(), (await ctx.getReminder('ring')) !== undefined];
    });
    const both = script(async (self, ctx, fails) => {
      const found = [await self.run(booking, 3), await ctx.grain(Account, 'b').plainly(booking, 500)];
      if (fails) throw new RangeError(JSON.stringify(found));
    });
    const counting = script((self) => self.entries.count());
    await expect(a.run(both, true)).rejects.toThrow('[[3,true],[500,true]]');
    await sleep(3000);
    expect([await a.plainly(counting), await b.plainly(counting), log]).toEqual([0, 0, []]);
    await a.run(both, false);
    await sleep(500);
    expect(log.sort()).toEqual(['ring a', 'ring b']);
    await b.plainly(script((_, ctx) => ctx.requestDeactivation()));
    expect([await a.plainly(counting), await b.plainly(counting)]).toEqual([3, 500]);

    const clearing = script(async (_, ctx) => ctx.clearState());
    const clearB = script(async (_, ctx, fails) => {
      await ctx.grain(Account, 'b').plainly(clearing);
      if (fails) throw new RangeError('no');
    });
    await outcome(a.run(clearB, true));
    expect(await b.plainly(counting)).toBe(500);
    await a.run(clearB, false);
    expect([await b.plainly(counting), ownRecords(t, 'page')]).toEqual([0, []]);
  },
  few,
);

scenario(
  'a grain without autoSave joins with what it wrote, and an undo keeps what it had not saved before',
  async (t) => {
    const { runtime, a } = await openBank(t);
    const manual = runtime.grain('Manual', 'm');
    const adding = script(async (self, ctx, writes) => {
      self.state.cents += 10;
      if (writes) await ctx.writeState();
    });
    const paying = script(async (self, ctx, writes, fails) => {
      self.state.cents -= 10;
      await ctx.grain(Manual, 'm').plainly(adding, writes);
      if (fails) throw new RangeError('no');
    });
    await manual.plainly(script((self, ctx) => [self.deposit(1), ctx.setTimer('ring', { dueMs: 5000 })]));
    await outcome(a.run(paying, true, true));
    expect([await manual.cents(), storedCents(t, 'm', 'Manual')]).toEqual([101, undefined]);
    await a.run(paying, false, false);
    expect([await manual.cents(), storedCents(t, 'm', 'Manual')]).toEqual([111, undefined]);
    await a.run(paying, true, false);
    expect([await a.cents(), storedCents(t, 'm', 'Manual')]).toEqual([80, 121]);
    await until(() => log.includes('ring m'));
  },
  few,
);

scenario(
  'one-way calls, callbacks, notifications and timers come after the commit, or never',
  async (t) => {
    const { a, b, desk } = await openBank(t);
    const heard = [];
    const hear = (what) => heard.push([what, storedCents(t, 'a')]);
    const telling = script(async (self, ctx, callback, fails) => {
      self.state.cents--;
      callback('callback');
      oneWay(ctx.grain(Desk, '')).note(self.state.cents);
      ctx.setTimer('ring', { dueMs: 0 });
      await ctx.grain(Account, 'b').deposit(1);
      await ctx.delay(50);
      if (fails) throw new RangeError('no');
    });
    await b.watch(observer(hear));
    await a.run(telling, hear, false);
    await b.watch(observer(hear));
    await outcome(a.run(telling, hear, true));
    await sleep(100);
    expect(heard.sort()).toEqual([
      [101, 99],
      ['callback', 99],
    ]);
    expect([await desk.look(), log, t.diagnostics]).toEqual([[99], ['ring a'], []]);
    const asking = script((_, __, ask) => ask());
    await expect(a.run(asking, () => 1)).rejects.toThrow('callbacks run only after the commit');
  },
  few,
);

scenario(
  'calls that it did not await are waited for, and their errors count',
  async (t) => {
    const { a, b, c } = await openBank(t);
    const careless = script((self, ctx) => {
      self.state.cents -= 2;
      const [first, second] = ['b', 'c'].map((key) => ctx.grain(Account, key));
      first.deposit(1).then(
        () => void second.deposit(1),
        () => {},
      );
    });
    await a.run(careless);
    expect(['a', 'b', 'c'].map((key) => storedCents(t, key))).toEqual([98, 101, 101]);
    await c.close();
    await expect(a.run(careless)).rejects.toThrow('closed');
    expect(await centsOf(a, b, c)).toEqual([98, 101, 101]);
  },
  few,
);

scenario(
  'it may call a grain many times and at once, call back, and begin another, which joins it',
  async (t) => {
    const { a, b, c } = await openBank(t);
    const slowly = script(async (self, ctx) => {
      const { cents } = self.state;
      await ctx.delay(1);
      self.state.cents = cents + 1;
    });
    const busy = script(async (_, ctx, fails) => {
      const [other, third] = ['b', 'c'].map((key) => ctx.grain(Account, key));
      await Promise.all([other.plainly(slowly), other.plainly(slowly), third.pay('b', 10)]);
      await other.pay('a', 5);
      await ctx.self().pay('a', 1);
      if (fails) throw new RangeError('no');
    });
    await expect(a.run(busy, true)).rejects.toThrow('no');
    await a.run(busy, false);
    expect(await centsOf(a, b, c)).toEqual([105, 107, 90]);
  },
  few,
);

scenario(
  'a grain that is not persistent may be the root, or be read, or be stateless, and is otherwise refused',
  async (t) => {
    const { runtime, a, b, desk } = await openBank(t);
    const moving = script((_, ctx) => ctx.grain(Account, 'a').pay('b', 1));
    const teller = runtime.grain('Teller', '');
    await Promise.all([desk.run(moving), ...range(4).map(() => teller.run(moving))]);
    const through = script(async (_, ctx) => {
      const other = ctx.grain(Teller, '');
      await Promise.all([other.plainly(moving), other.plainly(moving), ctx.grain(Desk, '').look()]);
    });
    await b.run(through);
    expect(await centsOf(a, b)).toEqual([93, 107]);
    await expect(a.run(script((_, ctx) => ctx.grain(Desk, '').note(1)))).rejects.toThrow('oneWay');
    await expect(a.run(script((_, ctx) => ctx.grain(Teller, '').items().next()))).rejects.toThrow('stream');
    expect(await desk.look()).toEqual([]);
  },
  few,
);

scenario(
  'nothing interleaves with it, and a request that it wakes shows only what is committed',
  async (t) => {
    const { runtime, a, b } = await openBank(t);
    const failing = script(async (_, ctx, type) => {
      await ctx.grain(type === 'Open' ? Open : Account, 'b').deposit(50);
      await ctx.delay(100);
      throw new RangeError('no');
    });
    const woken = outcome(b.next());
    await b.cents();
    const undone = outcome(a.run(failing));
    await sleep(1050);
    expect([await b.peek(), await woken]).toEqual([100, 'STATE_CONFLICT']);
    await undone;
    const next = b.next();
    await a.pay('b', 1);
    expect(await next).toBe(101);

    const open = runtime.grain('Open', 'b');
    const adding = open.plainly(script((self) => sleep(50).then(() => ++self.state.cents)));
    await Promise.all([sleep(5).then(() => outcome(a.run(failing, 'Open'))), adding]);
    expect(await open.cents()).toBe(101);
  },
  few,
);

scenario(
  'the ticks of timers and reminders can be transactions',
  async (t) => {
    class Saver extends Account {
      static options = { methods: { sweep: 'transaction' } };
      async sweep() {
        this.state.cents -= 10;
        await this.ctx.grain(Pot, '').deposit(10);
      }
      async plan() {
        this.ctx.setTimer('sweep', { dueMs: 10 });
        await this.ctx.setReminder('sweep', { dueMs: 100 });
      }
    }
    class Pot extends Account {}
    const { grain } = await t.start(host({ grains: { Saver, Pot } }));
    const [saver, pot] = [grain('Saver', ''), grain('Pot', '')];
    await saver.plan();
    await sleep(10_000);
    expect(await centsOf(saver, pot)).toEqual([80, 120]);
    await pot.close();
    await saver.plan();
    await sleep(500);
    expect(await centsOf(saver, pot)).toEqual([80, 120]);
    expect(t.diagnostics.map(({ message }) => message.split(' ')[1])).toEqual(['timer', 'reminder']);
  },
  few,
);

scenario(
  'each run gets its own copy of the arguments, and a result that cannot be copied undoes it',
  async (t) => {
    const { a, b } = await openBank(t);
    const spending = script(async (_, ctx, to, bytes) => {
      const seen = new Uint8Array(bytes)[0]++;
      await ctx.delay(5);
      await ctx.grain(Account, to).deposit(1);
      return seen;
    });
    const buffer = () => ((bytes) => transfer(bytes, [bytes]))(new ArrayBuffer(8));
    expect(await Promise.all([a.run(spending, 'b', buffer()), b.run(spending, 'a', buffer())])).toEqual([
      0, 0,
    ]);
    const odd = script((self) => ({ cents: self.state.cents--, set: new WeakSet() }));
    await expect(a.run(odd)).rejects.toThrow('Account/a.run: result.set');
    expect(await a.cents()).toBe(101);
  },
  few,
);

scenario(
  'a trace shows transactions, their waits and their reruns',
  async (t) => {
    const { runtime, a, b } = await openBank(t);
    await centsOf(a, b);
    const trace = record(runtime);
    await Promise.all([a.pay('b', 1, 20), b.pay('a', 1, 20)]);
    await trace.stop();
    const runs = trace.ofKind('transaction');
    expect(runs.map(({ outcome, run }) => `${outcome} ${run}`).sort()).toEqual([
      'committed 1',
      'committed 2',
      'rerun 1',
    ]);
    expect(new Set(runs.map(({ transaction }) => transaction)).size).toBe(2);
    expect(trace.ofKind('transaction-wait')[0]).toMatchObject({ method: 'deposit' });
    expect(toChromeTrace(trace.events)).toContain('transaction Account/a.pay');
  },
  few,
);

scenario('of two transactions that each make a grain if they list none, one does', async (t) => {
  const { a, b } = await openBank(t);
  const booking = script(async (_, ctx) => {
    if ((await collect(ctx.storedKeys(Account, { prefix: 'seat' }))).length > 0) return 'full';
    await ctx.grain(Account, `seat ${ctx.key}`).deposit(1);
    return 'booked';
  });
  expect((await Promise.all([a.run(booking), b.run(booking)])).sort()).toEqual(['booked', 'full']);
});

scenario(
  'it may call back a request that allows it, and readState takes back only its own request',
  async (t) => {
    const { a, b } = await openBank(t);
    const rereading = script((self, ctx) => {
      self.state.cents = 0;
      return ctx.readState();
    });
    const inner = script(async (_, ctx) => {
      await ctx.grain(Account, 'a').deposit(1);
      await ctx.grain(Account, 'a').plainly(rereading);
    });
    const options = { allowCallChainReentrancy: true };
    await b.run(inner);
    await a.plainly(script((_, ctx) => withOptions(ctx.grain(Account, 'b'), options).pay('a', 5)));
    expect(await centsOf(a, b)).toEqual([106, 95]);
  },
  few,
);

scenario(
  'grains whose onActivate reads a joined one cost a short wait each, and an undo does not put off their timers',
  async (t) => {
    class Cold extends Account {
      async onActivate() {
        this.ctx.setTimer('ring', { dueMs: 5000 });
        await this.ctx.grain(Account, 'a').cents();
      }
    }
    log.length = 0;
    const { grain } = await t.start(host({ grains: { Account, Cold } }));
    const visiting = script(async (_, ctx, count) => {
      for (const key of range(count)) await ctx.grain(Cold, `${key}`).deposit(1);
      if (count === 1) throw new RangeError('no');
    });
    const began = Date.now();
    await grain('Account', 'a').run(visiting, 8);
    expect(Date.now() - began).toBeLessThan(3000);
    while (!log.includes('ring 0')) {
      await outcome(grain('Account', 'b').run(visiting, 1));
      await sleep(1000);
      expect(Date.now() - began).toBeLessThan(9000);
    }
  },
  { seeds: 1 },
);

scenario(
  'a callback may be passed on, and a task may not be given a reference',
  async (t) => {
    const look = (account) => account.cents();
    const { grain } = await t.start(host({ grains: { Account }, tasks: { look } }));
    const heard = [];
    const using = script((_, __, callback) => void callback('heard'));
    const passing = script((_, ctx, callback) => ctx.grain(Account, 'b').plainly(using, callback));
    await grain('Account', 'a').run(passing, (text) => heard.push(text));
    const tasking = script((_, ctx) => ctx.run(look, [ctx.self()]));
    await expect(grain('Account', 'a').run(tasking)).rejects.toThrow('grain reference');
    expect([heard, t.diagnostics]).toEqual([['heard'], []]);
  },
  few,
);

scenario(
  'a circle through a request that interleaves and a waiting transaction ends soon, and fails neither',
  async (t) => {
    const { runtime, b, desk } = await openBank(t);
    const open = runtime.grain('Open', '');
    const depositing = script(async (_, ctx, pauseMs) => {
      await ctx.delay(pauseMs);
      await ctx.grain(Open, '').deposit(1);
    });
    const failing = script(async (self) => {
      await self.run(depositing, 20);
      throw new RangeError('planned');
    });
    const asking = script((_, ctx) => ctx.grain(Account, 'b').cents());
    await centsOf(open, b);
    t.makeWorkInstant();
    const began = Date.now();
    const calls = [b.run(depositing, 40), desk.run(failing), sleep(10).then(() => open.plainly(asking))];
    expect(await Promise.all(calls.map(outcome))).toEqual([undefined, new RangeError('planned'), 100]);
    expect(Date.now() - began).toBeLessThan(500);
    expect(t.diagnostics).toEqual([]);
  },
  few,
);

test('a stream cannot be a transaction', () => {
  class Feed extends Grain {
    static options = { methods: { items: 'transaction' } };
    async *items() {}
  }
  expect(() => host({ grains: { Feed } })).toThrow(/Feed.options.methods.items.*stream/);
});
