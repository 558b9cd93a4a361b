import { startInProcess } from 'grainmill/testing';
import { Grain, host } from 'grainmill/worker';
import { expect, onTestFinished, test, vi } from 'vitest';
import { scenario, until } from './harness.fixture.js';
import { gate, outcome, range, sleep } from './helpers.fixture.js';
import { storedKeys, tap } from './saving-page.fixture.js';

const few = { seeds: 2 };
const once = { seeds: 1 };

/** `ticks` has the second at which each began. */
function remindedApp(onTick = (_ctx, _count) => {}, options = { persistent: true }) {
  const ticks = [];
  class Reminded extends Grain {
    static options = options;
    set(given, method = 'ring') {
      return this.ctx.setReminder(method, given);
    }
    cancel(method = 'ring') {
      return this.ctx.clearReminder(method);
    }
    ring() {
      return onTick(this.ctx, ticks.push(Math.floor(Date.now() / 1000)));
    }
    async *stream() {}
  }
  return { ticks, app: host({ grains: { Reminded } }) };
}
const remindedOf = (runtime, key = 'a') => runtime.grain('Reminded', key);
const sleepUntil = (second) => sleep(second * 1000 - Date.now());

scenario(
  'a reminder of a closed tab fires after the next start, in one of three tabs',
  async (t) => {
    const { app, ticks } = remindedApp(undefined, { persistent: true, scope: 'runtime' });
    const first = await t.start(app);
    await remindedOf(first).set({ dueMs: 1000, periodMs: 10_000 });
    await first.crash();
    await sleepUntil(35);
    const tabs = [await t.start(app), await t.start(app), await t.start(app)];
    await sleepUntil(55);
    expect(ticks).toEqual([35, 41, 51]);

    await remindedOf(tabs[0]).set({ dueMs: 2000 });
    await sleep(10);
    await tabs[0].crash();
    await sleepUntil(80);
    expect(ticks.slice(3)).toEqual([57]);
    await remindedOf(tabs[1]).set({ dueMs: 1000 });
    await remindedOf(tabs[2]).cancel();
    await sleepUntil(90);
    expect([ticks.length, storedKeys(t), t.diagnostics]).toEqual([4, [], []]);
  },
  few,
);

scenario(
  'a tick may set its next, also in a grain that is not persistent',
  async (t) => {
    const { app, ticks } = remindedApp(
      (ctx, count) => count < 3 && ctx.setReminder('ring', { dueMs: 2000 }),
      {},
    );
    const reminded = remindedOf(await t.start(app));
    await reminded.set({ dueMs: 0 });
    await sleepUntil(20);
    expect(ticks).toEqual([0, 2, 4]);
    for (const options of [undefined, {}, { dueMs: -1 }, { dueMs: Number.NaN }, { dueMs: 1, periodMs: 0 }])
      expect(await outcome(reminded.set(options))).toBe('INVALID_OPTION');
    expect(await outcome(reminded.set({ dueMs: 1 }, 'stream'))).toBe('INVALID_OPTION');
    expect(await outcome(reminded.set({ dueMs: 1 }, 'missing'))).toBe('NOT_FOUND');
    await reminded.set({ dueMs: Infinity });
    await sleepUntil(30);
    await reminded.cancel();
    expect([ticks.length, storedKeys(t)]).toEqual([3, []]);
  },
  once,
);

/** As a user's test would, with `grainmill/testing` alone. */
function underFakeTimers(app) {
  vi.useFakeTimers({ now: 0 });
  const name = expect.getState().currentTestName;
  const diagnostics = [];
  const runtimes = [];
  onTestFinished(async () => {
    for (const runtime of runtimes) await runtime.crash();
    vi.useRealTimers();
  });
  const start = async () => {
    runtimes.push(
      await startInProcess(app, { name, onDiagnostic: ({ message }) => diagnostics.push(message) }),
    );
    return runtimes.at(-1);
  };
  return { start, diagnostics };
}

test('a tick that throws is retried six times, and then at the next start', async () => {
  const { app, ticks } = remindedApp((_ctx, count) => count <= 7 && Promise.reject(new Error('not now')));
  const { start, diagnostics } = underFakeTimers(app);
  await remindedOf(await start()).set({ dueMs: 1000 });
  await vi.advanceTimersByTimeAsync(600_000);
  expect(ticks).toEqual([1, 3, 7, 15, 31, 63, 127]);
  expect(diagnostics).toEqual(Array(7).fill(expect.stringContaining('Reminded/a.ring failed')));
  await start();
  await vi.advanceTimersByTimeAsync(600_000);
  expect(ticks.slice(7)).toEqual([600]);
});

for (const [loss, lose] of Object.entries({
  worker: (runtime) => runtime.loseWorkerOf(remindedOf(runtime)),
  tab: (runtime) => runtime.crash(),
  runtime: (runtime) => runtime.stop({ graceMs: 0 }),
})) {
  scenario(
    `a long tick runs once, and again if its ${loss} ends`,
    async (t) => {
      const { app, ticks } = remindedApp((_ctx, count) => count === 1 && gate().opened);
      const first = await t.start(app);
      await remindedOf(first).set({ dueMs: 0 });
      await until(() => ticks.length);
      if (loss !== 'worker') await t.start(app);
      await sleepUntil(40);
      expect(ticks).toEqual([0]);
      await lose(first);
      await sleepUntil(60);
      expect([ticks.length, storedKeys(t)]).toEqual([2, []]);
    },
    { seeds: 1 },
  );
}

scenario(
  'a tick that was claimed just before a clear does not run',
  async (t) => {
    const { app, ticks } = remindedApp();
    const storage = tap();
    const runtime = await t.start(app, {}, storage.conditions);
    await remindedOf(runtime).set({ dueMs: 1000 });
    const claiming = storage.hold((method) => method === 'commit', 'after');
    await claiming.reached;
    await runtime.storage.clear();
    claiming.release();
    await sleepUntil(10);
    expect(ticks).toEqual([]);
  },
  once,
);

test('reminders follow jumps of the clock', async () => {
  const { app, ticks } = remindedApp();
  await remindedOf(await underFakeTimers(app).start()).set({ dueMs: 100_000, periodMs: 1_000_000 });
  vi.setSystemTime(-200_000);
  await vi.advanceTimersByTimeAsync(290_000);
  expect(ticks).toEqual([]);
  vi.setSystemTime(10_000_000);
  await vi.advanceTimersByTimeAsync(1_200_000);
  expect(ticks[0]).toBeLessThanOrEqual(10_060);
  expect(ticks.slice(1)).toEqual([10_100, 11_100]);
});

scenario(
  'a method or type that is gone, or a record that cannot be read, holds up no other reminder',
  async (t) => {
    const { app, ticks } = remindedApp();
    const storage = tap();
    const runtime = await t.start(app, {}, storage.conditions);
    const entry = (type, key, method, dueAt = 101_000) => ({
      type,
      key,
      version: 0,
      reminders: [{ method, dueAt }],
    });
    await sleepUntil(100);
    await runtime.storage.import([
      entry('Reminded', 'a', 'renamed', 0),
      entry('Gone', 'a', 'ring', 0),
      entry('Reminded', 'damaged', 'ring'),
      entry('Reminded', 'sound', 'ring'),
    ]);
    storage.before = (method, key) =>
      method === 'read' && key[1].includes('damaged') && Promise.reject(new Error('damaged'));
    await sleepUntil(102);
    expect(ticks).toEqual([101]);
    expect(new Set(t.diagnostics.flatMap(({ grains }) => grains))).toEqual(
      new Set(['Reminded/a', 'Gone/a', 'Reminded/damaged']),
    );
    storage.before = undefined;
    await remindedOf(runtime).cancel('renamed');
    await runtime.storage.import([{ type: 'Gone', key: 'a', version: 0 }]);
    await sleepUntil(110);
    expect([ticks.length, storedKeys(t)]).toEqual([2, []]);
  },
  once,
);

/** More than one page of the index. */
const MANY = 300;

scenario(
  'waiting for many reminders costs one timer and no reads, and each fires once',
  async (t) => {
    const fired = [];
    const { app } = remindedApp((ctx) => void fired.push(ctx.key), {});
    const storage = tap();
    const runtime = await t.start(app, {}, storage.conditions);
    await sleepUntil(5);
    const idleTimers = vi.getTimerCount();
    const reminded = (n) => ({
      type: 'Reminded',
      key: `${n}`,
      version: 0,
      reminders: [{ method: 'ring', dueAt: 50_000 + (n % 7) }],
    });
    await runtime.storage.import(range(MANY).map(reminded));
    await sleepUntil(10);
    const counts = { ...storage.counts };
    await sleepUntil(49);
    expect(vi.getTimerCount()).toBeLessThanOrEqual(idleTimers + 1);
    expect(storage.counts).toEqual(counts);
    await sleepUntil(100);
    expect([fired.length, new Set(fired).size, storedKeys(t), t.diagnostics]).toEqual([MANY, MANY, [], []]);
  },
  once,
);

for (const options of [{}, { persistent: true }, { autoSave: true }]) {
  scenario(
    `with ${JSON.stringify(options)}, a tick that waits does not run once its reminder is cleared or set anew`,
    async (t) => {
      const ticks = [];
      class Lease extends Grain {
        static options = options;
        state = 0;
        async hold(thenMs) {
          await this.ctx.setReminder('expire', { dueMs: 1000 });
          if (options.autoSave) await this.ctx.writeState();
          await this.ctx.delay(2000);
          await (thenMs
            ? this.ctx.setReminder('expire', { dueMs: thenMs })
            : this.ctx.clearReminder('expire'));
          // The tick then reaches an activation that knows nothing of this one.
          if (t.seed % 2) this.ctx.requestDeactivation();
        }
        expire() {
          ticks.push([this.ctx.key, Math.floor(Date.now() / 1000)]);
        }
      }
      const app = host({ grains: { Lease } });
      const [{ grain }] = [await t.start(app), await t.start(app)];
      await Promise.all([grain('Lease', 'cleared').hold(), grain('Lease', 'renewed').hold(5000)]);
      await sleepUntil(20);
      expect([ticks, t.diagnostics]).toEqual([[['renewed', 7]], []]);
    },
    { seeds: 4 },
  );
}

scenario(
  'a reminder is not stored without the state of a writeState that is refused ahead of it',
  async (t) => {
    class Order extends Grain {
      static options = { autoSave: true, scope: 'runtime' };
      state = 0;
      count() {
        return ++this.state;
      }
      place() {
        this.state++;
        this.ctx.writeState().catch(() => {});
        void this.ctx.setReminder('count', { dueMs: 60_000 });
      }
    }
    const app = host({ grains: { Order } });
    const [mine, theirs] = [await t.start(app), await t.start(app)].map(({ grain }) => grain('Order', 'a'));
    await mine.count();
    await theirs.count();
    expect(await outcome(mine.place())).toBe('STATE_CONFLICT');
    await sleep(100);
    expect(storedKeys(t).filter((key) => key.includes('reminders'))).toEqual([]);
  },
  few,
);
