import { expect, scenario } from '../harness/scenario.js';
import { ONE_WORKER, outcome, range } from './faults.support.js';

const worker = () => new Worker(new URL('./overload.grains.ts', import.meta.url), { type: 'module' });

const MIB = 2 ** 20;
const SAME_EVERYWHERE = 'it takes gigabytes, and the page counts in the same way in every engine';
const overloaded = (message: RegExp) => ({ code: 'OVERLOADED', message: expect.stringMatching(message) });

/** Makes the grain hold back ordinary calls until it is told to `open`. */
async function block(sink) {
  sink.wait().catch(() => {});
  await sink.peek();
  return sink;
}

/** Gives the index of the first call that was not served in its turn, or -1. */
const firstOutOfOrder = async (calls: Promise<number>[]) =>
  (await Promise.all(calls)).findIndex((turn, index) => turn !== index);

scenario(
  '1,000,000 calls made at once (200,000 outside isolated Chromium) all complete, in order, in the default region',
  async (t) => {
    const runtime = await t.start({ worker, callTimeoutMs: 120_000 });
    const sink = runtime.grain('Sink', 'a');
    // Either is more than the page lets into the region for one grain.
    const count = t.engine === 'chromium' && t.isolated ? 1_000_000 : 200_000;
    expect(await firstOutOfOrder(range(count).map((n) => sink.take(n)))).toBe(-1);
    expect(await sink.peek()).toBe(count);
  },
  { timeoutMs: 120_000 },
);

scenario(
  'a flood aimed at stuck grains leaves the others, and interleaving methods, reachable',
  async (t) => {
    const runtime = await t.start({ worker, memoryBytes: MIB, schedulers: ONE_WORKER });
    const floods = [];
    // Each flood is larger than the region.
    for (const key of range(6)) {
      const stuck = await block(runtime.grain('Sink', `stuck ${key}`));
      floods.push({ stuck, calls: range(3000).map(() => stuck.take('x'.repeat(400))) });
      expect(await stuck.peek()).toBe(0);
      expect(await runtime.grain('Sink', `other ${key}`).take()).toBe(0);
    }
    await Promise.all(floods.map(({ stuck }) => stuck.open()));
    for (const { calls } of floods) expect(await firstOutOfOrder(calls)).toBe(-1);
  },
);

scenario('calls beyond maxQueuedCalls are refused while the grain is still stuck', async (t) => {
  const runtime = await t.start({ worker, schedulers: ONE_WORKER });
  const narrow = await block(runtime.grain('Narrow', 'a'));
  const accepted = range(10).map(() => narrow.take());
  await expect(narrow.take()).rejects.toMatchObject(overloaded(/Narrow\/a\.take.*10 calls.*maxQueuedCalls/));
  await narrow.open();
  expect(await firstOutOfOrder(accepted)).toBe(-1);
  expect(await narrow.take()).toBe(10);
});

scenario('the page holds back 256 MiB of calls, and refuses more', async (t) => {
  const runtime = await t.start({ worker, schedulers: ONE_WORKER });
  const sink = await block(runtime.grain('Sink', 'a'));
  const payload = new Uint8Array(900_000);
  const calls = range(320).map(() => sink.take(payload).catch((error) => error));
  expect(await calls.at(-1)).toMatchObject(overloaded(/Sink\/a\.take.*holds back at most/));
  await sink.open();
  const served = (await Promise.all(calls)).filter((result) => !(result instanceof Error));
  expect(served.length * payload.length).toBeGreaterThan(256 * MIB);
  expect(served).toEqual(range(served.length));
  expect(await sink.take(payload)).toBe(served.length);
});

scenario("a grain's calls are refused when the region is full, and its reply still arrives", async (t) => {
  const runtime = await t.start({ worker, memoryBytes: MIB, schedulers: ONE_WORKER });
  const stuck = await block(runtime.grain('Sink', 'stuck'));
  const sender = runtime.grain('Sink', 'sender');
  const { refusals, ballast } = await sender.fill('stuck', 500, 4000);
  expect(ballast.length === 16_000 && ballast.every((byte) => byte === 7)).toBe(true);
  expect(refusals).toEqual(refusals.map(() => overloaded(/Sink\/stuck\.take.*region is full.*memoryBytes/)));
  expect(refusals.length).toBeGreaterThan(0);
  expect(refusals.length).toBeLessThan(450);

  await stuck.open();
  expect(await sender.served()).toEqual(range(500 - refusals.length));
  expect(await stuck.echo(ballast)).toHaveLength(16_000);
});

scenario('a grain that the directory has no room for is refused until others have left', async (t) => {
  const runtime = await t.start({ worker, memoryBytes: MIB, schedulers: ONE_WORKER });
  const sink = (key: number) => runtime.grain('Sink', `${key}`);
  const outcomes = [];
  while (outcomes.length < 10_000 && !outcomes.includes('OVERLOADED')) {
    const first = outcomes.length;
    outcomes.push(...(await Promise.all(range(500).map((n) => outcome(sink(first + n).take())))));
  }
  expect(new Set(outcomes)).toEqual(new Set([0, 'OVERLOADED']));
  expect(outcomes.indexOf('OVERLOADED')).toBeGreaterThan(2000);
  await expect(sink(-1).take()).rejects.toMatchObject(overloaded(/no room for another grain.*idleTimeoutMs/));
  expect(await sink(0).take()).toBe(1);

  await Promise.all(range(500).map((key) => sink(key).leave()));
  expect(await sink(500).take()).toBe(1);
  expect(await Promise.all(range(100).map((n) => sink(-1 - n).take()))).toEqual(Array(100).fill(0));
});

scenario('a value nested too deep and a key that is too long are refused', async (t) => {
  const runtime = await t.start({ worker, schedulers: ONE_WORKER });
  const sink = runtime.grain('Sink', 'k'.repeat(8192));
  const nest = (depth: number) => range(depth).reduce((inner) => [inner], 'core');
  const tooDeep = { code: 'NOT_COPYABLE', message: expect.stringContaining('nested more than 1000 deep') };
  for (const depth of [1001, 100_000]) {
    await expect(sink.echo(nest(depth))).rejects.toMatchObject(tooDeep);
    await expect(sink.nest(depth)).rejects.toMatchObject(tooDeep);
  }
  // The list of arguments is itself a level.
  expect(JSON.stringify(await sink.echo(nest(999)))).toBe(JSON.stringify(nest(999)));
  expect(JSON.stringify(await sink.nest(1000))).toBe(JSON.stringify(nest(1000)));

  expect(() => runtime.grain('Sink', 'k'.repeat(8193))).toThrow(
    expect.objectContaining({ code: 'INVALID_OPTION', message: expect.stringMatching(/8,?192/) }),
  );
  expect(await sink.take()).toBe(0);
});

scenario(
  'the page holds back 2,000,000 calls, and refuses more',
  async (t) => {
    const runtime = await t.start({ worker, memoryBytes: MIB, callTimeoutMs: Infinity });
    const sinks = await Promise.all(range(3).map((key) => block(runtime.grain('Sink', `${key}`))));
    const refusals = [];
    const refused = (error) => refusals.push(error);
    // Some 2,000 calls to each grain fit in the region.
    const lastCalls = sinks.map((sink) => {
      for (let count = 1; count < 669_000; count++) sink.take().catch(refused);
      return sink.take().catch(refused);
    });
    await lastCalls[2];
    expect(refusals.at(-1)).toMatchObject(overloaded(/holds back at most 2000000 calls/));
    expect(refusals.length).toBeLessThanOrEqual(7000);

    await Promise.all(sinks.map((sink) => sink.open()));
    await Promise.all(lastCalls);
    const taken = await Promise.all(sinks.map((sink) => sink.take()));
    expect(taken).toEqual([669_000, 669_000, 669_000 - refusals.length]);
  },
  { timeoutMs: 180_000, needs: 'only one run', skip: { firefox: SAME_EVERYWHERE, webkit: SAME_EVERYWHERE } },
);
