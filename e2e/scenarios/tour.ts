import { expect, scenario } from '../harness/scenario.js';

const worker = () => new Worker(new URL('./tour.grains.ts', import.meta.url), { type: 'module' });

scenario('one runtime serves every kind of call, before and after it loses a worker', async (t) => {
  const runtime = await t.start({ worker });
  const guide = runtime.grain('Guide', 'a');
  const ledger = runtime.grain('Ledger', 'a');
  for (const round of [1, 2]) {
    expect(await guide.add(1)).toBe(1);
    expect(await guide.relay(`b${round}`, 2)).toBe(2);
    expect(await guide.squareLater(3)).toBe(9);
    expect(await guide.addToSelf(1)).toBe(2);
    expect(await (await guide.echo(new Blob(['text']))).text()).toBe('text');
    const seen = [];
    for await (const item of guide.countTo(40, (n) => seen.push(n))) expect(seen).toContain(item);
    expect(seen).toHaveLength(40);
    const doubler = runtime.grain('Doubler', '');
    expect(await Promise.all([1, 2, 3].map((n) => doubler.double(n)))).toEqual([2, 4, 6]);
    expect(await ledger.add(5)).toBe(5 * round);
    await expect(guide.end()).rejects.toMatchObject({ code: 'WORKER_LOST' });
  }
  expect(t.diagnostics.map(({ kind }) => kind)).toEqual(['worker-lost', 'worker-lost']);
});
