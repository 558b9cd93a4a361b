import { ResourceManager, transfer } from 'grainmill';
import { expect, scenario } from '../harness/scenario.js';
import { StockError } from './values.helpers.js';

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

scenario('values are copied at the call, even within one worker, unless they are transferred', async (t) => {
  const runtime = await t.start({ worker, resourceManager: new ResourceManager({ hardwareThreads: 1 }) });
  const mirror = runtime.grain('Mirror', 'a');
  expect(await mirror.shareAndChange('b')).toEqual({ list: [1] });
  for (const length of [4, 2_000_000]) {
    const bytes = new Uint8Array(length);
    const reply = mirror.echo(bytes);
    bytes[0] = 1;
    expect((await reply)[0]).toBe(0);
  }
  expect(await mirror.echo(new Proxy({ list: new Proxy([1], {}) }, {}))).toEqual({ list: [1] });

  const bytes = Uint8Array.of(1, 2, 3);
  const reply = mirror.giveBack(transfer(bytes, [bytes.buffer]));
  expect(bytes).toHaveLength(0);
  expect([...(await reply)]).toEqual([1, 2, 3]);
  expect(await mirror.keptLength()).toBe(0);
});

scenario('what is thrown crosses two grains whole: class, cause, fields and stack', async (t) => {
  const runtime = await t.start({ worker, errors: { StockError } });
  const mirror = runtime.grain('Mirror', 'a');
  const thrownBy = (...call) =>
    mirror.forward('b', ...call).then(
      () => 'nothing was thrown',
      (error) => error,
    );
  const error = await thrownBy('reserveFlour');
  expect(error).toBeInstanceOf(StockError);
  expect(error).toMatchObject({ name: 'StockError', message: 'No more flour', item: 'flour' });
  expect(error.cause).toBeInstanceOf(TypeError);
  expect(error.cause).toMatchObject({ message: 'inner', cause: { at: new Date(5) } });
  expect(error.stack).toContain('reserveFlour');
  expect(error.stack).toContain(await runtime.grain('Mirror', 'b').look());
  expect(await mirror.catchFrom('b')).toBe(true);

  const unlisted = await thrownBy('failUnlisted');
  expect(unlisted).toBeInstanceOf(Error);
  expect(unlisted).toMatchObject({ name: 'Unlisted', message: 'teapot', status: 418 });

  for (const method of ['throwNow', 'throwLater'])
    for (const value of ['a string', undefined, null, 0, { reason: 'plain' }])
      expect(await thrownBy(method, value)).toStrictEqual(value);
  expect(t.diagnostics).toEqual([]);
});
