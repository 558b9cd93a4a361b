import { transfer } from 'grainmill';
import { host } from 'grainmill/worker';
import { expect, vi } from 'vitest';
import { Scheduler } from '../../testing/scheduler.js';
import { scenario, until } from './harness.fixture.js';
import { collect, range, sleep, thread, withWorkers } from './helpers.fixture.js';

const seen = { started: [], running: 0, most: 0 };

async function slowly(value, ms = 0) {
  seen.started.push(value);
  seen.most = Math.max(seen.most, ++seen.running);
  await sleep(ms);
  seen.running--;
  if (value === 'bad') throw new RangeError('a bad input');
  return value;
}

const answer = { n: 0 };

/** It gives the same object every time, unless it is told to be odd. */
function quickly({ n }, odd, extra) {
  seen.started.push(n);
  if (odd === 'throws') throw new RangeError('a bad input');
  if (odd === 'callback') return extra();
  if (odd === 'function') return { f() {} };
  if (odd === 'waits') return sleep(5).then(() => odd);
  if (odd === 'burns') thread.burn(10);
  const buffer = odd === 'gives' && new ArrayBuffer(3);
  if (buffer) return transfer(buffer, [buffer]);
  return odd ? (extra?.byteLength ?? extra?.length ?? odd) : Object.assign(answer, { n });
}

const app = host({ tasks: { quickly, slowly, sizeOf: (buffer) => buffer.byteLength, async *items() {} } });
const few = { seeds: 3 };

function begin(t) {
  Object.assign(seen, { started: [], running: 0, most: 0 });
  return t.start(app, withWorkers(2));
}

/** An endless source, which counts what is read of it. */
function counting(argsOf) {
  const source = { read: 0, isClosed: false };
  source[Symbol.iterator] = function* () {
    try {
      for (;;) yield argsOf(source.read++);
    } finally {
      source.isClosed = true;
    }
  };
  return source;
}

scenario(
  'results come in order, from any kind of source',
  async (t) => {
    const runtime = await begin(t);
    const inputs = range(30).map((n) => [n, (n * 7) % 11]);
    async function* later() {
      for (const input of inputs) yield await sleep(1).then(() => input);
    }
    for (const source of [inputs, later()])
      expect(await collect(runtime.map('slowly', source))).toEqual(range(30));
    expect(await collect(runtime.map('slowly', []))).toEqual([]);
  },
  few,
);

scenario(
  'a slow reader holds the source back, and leaving the loop closes it',
  async (t) => {
    const runtime = await begin(t);
    const source = counting((n) => [n, 20]);
    for await (const n of runtime.map('slowly', source)) {
      await sleep(100);
      expect(source.read - n).toBeLessThanOrEqual(10);
      if (n === 20) break;
    }
    expect(source.isClosed).toBe(true);
  },
  few,
);

scenario(
  'a slow task does not stop the later ones, and concurrency limits them',
  async (t) => {
    const runtime = await begin(t);
    const source = counting((n) => [n, n === 0 ? 1000 : 10]);
    for await (const _ of runtime.map('slowly', source, { concurrency: 3 })) break;
    expect([seen.most, source.read]).toEqual([3, 24]);
  },
  few,
);

scenario(
  'the first failure comes after the results that were ready, and ends the rest',
  async (t) => {
    const runtime = await begin(t);
    const source = counting(
      (n) =>
        [
          ['first', 0],
          ['slow', 5000],
          ['bad', 50],
        ][n] ?? [n, 5000],
    );
    const results = [];
    const began = Date.now();
    const reading = async () => {
      for await (const result of runtime.map('slowly', source)) results.push(result);
    };
    await expect(reading()).rejects.toThrow('a bad input');
    expect([results, source.isClosed, Date.now() - began < 1000]).toEqual([['first'], true, true]);
  },
  few,
);

scenario(
  'an abort ends it even while its source is silent, and so does an error of the source',
  async (t) => {
    const runtime = await begin(t);
    async function* source(then) {
      yield [1];
      await then();
    }
    const controller = new AbortController();
    const reading = collect(
      runtime.map(
        'slowly',
        source(() => new Promise(() => {})),
        { signal: controller.signal },
      ),
    );
    await until(() => seen.started.length > 0);
    controller.abort('enough');
    await expect(reading).rejects.toBe('enough');
    await expect(
      collect(
        runtime.map(
          'slowly',
          source(() => Promise.reject('broken')),
        ),
      ),
    ).rejects.toBe('broken');
  },
  few,
);

scenario(
  'what is wrong with a map is named',
  async (t) => {
    const runtime = await begin(t);
    for (const [args, message] of [
      [['missing', [[]]], 'No task named missing'],
      [['slowly', 3], 'The inputs of map must be an iterable'],
      [['slowly', [1]], 'The arguments of slowly must be an array'],
      [['slowly', [], { concurrency: 0 }], 'options.concurrency'],
      [['items', [[]]], 'generator'],
    ])
      await expect(collect(runtime.map(...args))).rejects.toThrow(message);
  },
  { seeds: 1 },
);

scenario(
  'buffers that are transferred do not count against the limit on waiting arguments',
  async (t) => {
    const runtime = await begin(t);
    const send = (buffer) => runtime.run('sizeOf', [transfer(buffer, [buffer])]);
    const sizes = await Promise.all(range(40).map(() => send(new ArrayBuffer(12e6))));
    expect(sizes).toEqual(Array(40).fill(12e6));
  },
  { seeds: 1 },
);

// Quick tasks go several to a call.

/** A simulated step takes so long that no task would count as quick. */
function hurry(t) {
  const spy = vi.spyOn(Scheduler.prototype, 'step').mockImplementation(function () {
    this.now += 0.002;
    return this.now;
  });
  t.defer(() => spy.mockRestore());
  t.makeWorkInstant();
}

/** Gives the results, and how many calls took them. */
async function mapQuickly(t, task, inputs, runtime = undefined) {
  hurry(t);
  runtime ??= await begin(t);
  const results = [];
  let error: unknown;
  try {
    for await (const result of runtime.map(task, inputs)) results.push(result);
  } catch (thrown) {
    error = thrown;
  }
  return { results, error, calls: (await runtime.inspect()).schedulers[0].completed };
}

scenario(
  'quick tasks share calls, and each input and result is still copied at its own moment',
  async (t) => {
    const reused = { n: 0 };
    function* source() {
      for (; reused.n < 900; reused.n++) yield [reused];
    }
    async function* later() {
      reused.n = 0;
      yield* source();
    }
    for (const inputs of [source(), later()]) {
      const { results, calls } = await mapQuickly(t, 'quickly', inputs);
      expect(results).toEqual(range(900).map((n) => ({ n })));
      expect(calls).toBeLessThan(900 / 2);
    }
  },
  few,
);

scenario(
  'whatever needs a call to itself gets one in the midst of quick tasks, and no task runs twice',
  async (t) => {
    for (const odd of ['callback', 'transfer', 'long', 'waits', 'gives', 'burns']) {
      const buffer = new ArrayBuffer(8);
      const extra = { callback: () => 'called', long: 'x'.repeat(5000) }[odd];
      function* source() {
        for (const n of range(900))
          yield n === 700 ? [{ n }, odd, odd === 'transfer' ? transfer(buffer, [buffer]) : extra] : [{ n }];
      }
      const { results } = await mapQuickly(t, 'quickly', source());
      const expected = { callback: 'called', transfer: 8, long: 5000, gives: new ArrayBuffer(3) }[odd] ?? odd;
      expect(results, odd).toEqual(range(900).map((n) => (n === 700 ? expected : { n })));
      expect(seen.started.toSorted((a, b) => a - b)).toEqual(range(900));
      expect(buffer.byteLength).toBe(odd === 'transfer' ? 0 : 8);
    }
  },
  { seeds: 1 },
);

scenario(
  'a failure among quick tasks comes after the results before it',
  async (t) => {
    const runtime = await t.start(app, withWorkers(1));
    seen.started = [];
    const inputs = range(900).map((n) => [{ n }, n === 700 && 'throws']);
    const { results, error } = await mapQuickly(t, 'quickly', inputs, runtime);
    expect([results.length, error]).toEqual([700, new RangeError('a bad input')]);
  },
  few,
);

scenario(
  'a result among quick ones that cannot be copied is named by its own path',
  async (t) => {
    const inputs = range(900).map((n) => [{ n }, n === 700 && 'function']);
    expect((await mapQuickly(t, 'quickly', inputs)).error.message).toContain('result.f is a function');
  },
  few,
);

scenario(
  'quick inputs do not wait for a source that falls silent',
  async (t) => {
    hurry(t);
    const runtime = await begin(t);
    async function* source() {
      for (const n of range(701)) yield [{ n }];
      await new Promise(() => {});
    }
    for await (const { n } of runtime.map('quickly', source())) if (n === 700) break;
    expect(seen.started).toHaveLength(701);
  },
  few,
);
