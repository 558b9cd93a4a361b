import { transfer } from 'grainmill';
import { host } from 'grainmill/worker';
import { expect } from 'vitest';
import { scenario, until } from './harness.fixture.js';
import { collect, range, sleep, withWorkers } from './helpers.fixture.js';

const seen = { started: [], running: 0, most: 0 };

async function slowly(value, ms = 0) {
  seen.started.push(value);
  seen.most = Math.max(seen.most, ++seen.running);
  await sleep(ms);
  seen.running--;
  if (value === 'bad') throw new RangeError('a bad input');
  return value;
}

const app = host({ tasks: { slowly, sizeOf: (buffer) => buffer.byteLength, async *items() {} } });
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
