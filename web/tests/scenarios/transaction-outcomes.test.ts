// What a transaction leaves, and what its caller is told, when time runs out or a thread or the storage fails.

import { observer, oneWay, withOptions } from 'grainmill';
import { expect } from 'vitest';
import { scenario } from './harness.fixture.js';
import { outcome, range, sleep } from './helpers.fixture.js';
import { Account, centsOf, log, openBank, script } from './transactions.fixture.js';

const few = { seeds: 3 };
const disconnect = () => Promise.reject(new Error('disconnected'));
/** A transfer is stored at once, but its commit ends only with `ending`. */
const transfersEnding = (ending, replaced = {}) => ({
  wrapStorage: (storage) => ({
    ...Object.fromEntries(['read', 'list', 'clear'].map((name) => [name, storage[name].bind(storage)])),
    commit: (commit) => storage.commit(commit).finally(() => commit.changes.length > 2 && ending()),
    ...replaced,
  }),
});
const slowTransfers = transfersEnding(() => sleep(3000));

scenario(
  'a timeout or an abort undoes it, and frees its grains at once',
  async (t) => {
    const { a, b } = await openBank(t);
    const stuck = script(async (self, ctx) => {
      const other = ctx.grain(Account, 'b');
      await other.deposit(1);
      await sleep(500);
      self.state.cents--;
      await other.deposit(1);
    });
    await centsOf(a, b);
    const began = Date.now();
    expect(await outcome(withOptions(a, { timeoutMs: 50 }).run(stuck))).toBe('TIMEOUT');
    const controller = new AbortController();
    sleep(50).then(() => controller.abort('enough'));
    expect(await outcome(withOptions(a, { signal: controller.signal }).run(stuck))).toBe('enough');
    expect(await centsOf(a, b)).toEqual([100, 100]);
    expect(Date.now() - began).toBeLessThan(400);
    await sleep(1000);
    expect(await centsOf(a, b)).toEqual([100, 100]);
  },
  few,
);

scenario(
  'a timeout that comes during the commit gives way to the true outcome',
  async (t) => {
    const { a } = await openBank(t, {}, slowTransfers);
    expect(await withOptions(a, { timeoutMs: 300 }).pay('b', 5)).toBe(95);
  },
  few,
);

scenario(
  'a commit that fails after its caller has taken the result is not undone in memory',
  async (t) => {
    const failingLate = transfersEnding(() => sleep(3000).then(disconnect));
    const { a, b } = await openBank(t, {}, failingLate);
    expect(await withOptions(a, { timeoutMs: 300 }).pay('b', 5)).toBe(95);
    expect(await centsOf(a, b)).toEqual([95, 105]);
  },
  few,
);

scenario(
  'a clear that fails does not hide a commit from its caller',
  async (t) => {
    const unclearable = transfersEnding(() => sleep(3000), { clear: disconnect });
    const { runtime, a, b } = await openBank(t, {}, unclearable);
    const paying = outcome(a.pay('b', 5));
    await sleep(300);
    expect(await outcome(runtime.storage.clear())).toBe('STORAGE_FAILED');
    expect(await paying).toBe(95);
    expect(await centsOf(a, b)).toEqual([95, 105]);
  },
  few,
);

scenario('a caller whose worker or tab is lost gets the result, and the transfer counts once', async (t) => {
  const { runtime, a, b } = await openBank(t);
  const other = (await openBank(t)).runtime;
  await other.grain('Account', 'b').cents();
  for (const round of range(6)) {
    // After a loss the page may not have heard of it yet.
    await sleep(50);
    await a.cents();
    const paying = round % 2 ? a.pay('b', 1) : b.pay('a', -1);
    const { scheduler, workerIds, closeWorker } = t.simulations.get(runtime);
    const tasks = (t.seed >> round) % 60;
    await scheduler.until((count) => count >= tasks);
    if (round === 4) await other.crash();
    else for (const workerId of workerIds()) closeWorker(workerId);
    await paying;
  }
  await sleep(100);
  expect(await centsOf(a, b)).toEqual([94, 106]);
});

scenario(
  'code that outlasts a failed transaction has no effect, and one that refuses at once keeps its activation',
  async (t) => {
    const { runtime, a, b, c, desk } = await openBank(t);
    await b.close();
    const branching = script((_, ctx, isRaw) =>
      Promise.all([
        ctx.grain(Account, 'b').deposit(1),
        (isRaw ? sleep(50) : ctx.delay(50)).then(() => ctx.grain(Account, 'c').deposit(1)),
      ]),
    );
    for (const [root, isRaw] of [[a, true], [a], [runtime.grain('Teller', ''), true], [desk]])
      await expect(root.run(branching, isRaw)).rejects.toThrow('closed');
    await sleep(500);
    expect(await c.cents()).toBe(100);

    const listener = observer(() => {});
    await a.watch(listener);
    const refusing = script(async () => {
      throw new RangeError('no');
    });
    await expect(a.run(refusing)).rejects.toThrow('no');
    await sleep(10);
    expect(listener.signal.aborted).toBe(false);
  },
  few,
);

scenario('one that only sends something does so once, though its reply is lost', async (t) => {
  const other = await openBank(t);
  await centsOf(other.a, other.c);
  const { runtime, a } = await openBank(t);
  const { workerIds, closeWorker } = t.simulations.get(runtime);
  let runs = 0;
  const sending = script((_, ctx) => {
    oneWay(ctx.grain(Account, 'c')).ring();
    if (runs++ === 0) for (const workerId of workerIds()) closeWorker(workerId);
  });
  await a.run(sending);
  await sleep(1000);
  expect(log).toEqual(['ring c']);
});

scenario(
  'a call that waits for a commit is not lost when the tab of its grain is frozen for a moment',
  async (t) => {
    const { runtime, a, b } = await openBank(t, {}, slowTransfers);
    await centsOf(a, b);
    const other = await openBank(t);
    const paying = a.pay('b', 1);
    await sleep(100);
    const joining = other.c.pay('a', 5);
    await sleep(100);
    const thaw = await t.simulations.get(runtime).freeze(true);
    thaw();
    expect(await Promise.all([paying, joining])).toEqual([99, 95]);
  },
  few,
);
