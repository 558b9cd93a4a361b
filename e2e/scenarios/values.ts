import { withOptions } from 'grainmill';
import { expect, scenario } from '../harness/scenario.js';

const worker = () => new Worker(new URL('./values.grains.ts', import.meta.url), { type: 'module' });

const codecChecks = () => import('../../web/codec/codec.check.js');
const slow = { timeoutMs: 60_000 };

scenario(
  'the codec agrees with structuredClone on the page and in a worker',
  async (t) => {
    const runtime = await t.start({ worker, callTimeoutMs: Infinity });
    const inWorker = runtime.run('checkCodec', [t.seed + 1]);
    const { checkCodec } = await codecChecks();
    expect(() => checkCodec(t.seed)).not.toThrow();
    await expect(inWorker).resolves.toBeUndefined();
  },
  slow,
);

scenario(
  'trap values and random graphs come back through two grains as structuredClone gives them',
  async (t) => {
    const [{ anyValue, assertSame, traps }, { sample }] = await Promise.all([
      codecChecks(),
      import('fast-check'),
    ]);
    const mirror = (await t.start({ worker })).grain('Mirror', 'a');
    const random = sample(anyValue, { seed: t.seed, numRuns: 30 }).entries();
    const cases = [
      ...Object.entries(traps),
      ...Array.from(random, ([index, value]) => [`random value ${index}`, () => value]),
    ];
    for (const [name, make] of cases) {
      const copy = await mirror.forward('b', 'echo', make());
      expect(() => assertSame(copy, structuredClone(make())), name).not.toThrow();
    }
    const file = await mirror.forward('b', 'echo', new File(['rye'], 'grain.txt'));
    expect([file.name, await file.text()]).toEqual(['grain.txt', 'rye']);
  },
  slow,
);

scenario('long text comes back whole and in order, past a call that is aborted', async (t) => {
  const mirror = (await t.start({ worker })).grain('Mirror', 'a');
  await mirror.echo(0);
  const textOf = (n) => (n % 3 ? `${n} é\ud800`.padEnd(100_000, '.') : `${n}`);
  const controller = new AbortController();
  const order = [];
  const calls = Array.from({ length: 30 }, async (_, n) => {
    if (n === 10)
      withOptions(mirror, { signal: controller.signal })
        .echo(textOf(1))
        .catch(() => {});
    const isWhole = (await mirror.echo(textOf(n))) === textOf(n);
    order.push(isWhole && n);
  });
  controller.abort();
  await Promise.all(calls);
  expect(order).toEqual([...calls.keys()]);
});
