import { expect, scenario, until } from '../harness/scenario.js';
import { closeLock, range, withWorkers } from './admission.kit.js';
import type app from './stateless.grains.js';

const worker = () => new Worker(new URL('./stateless.grains.ts', import.meta.url), { type: 'module' });

scenario('a worker has one activation of a key, which serves one call at a time', async (t) => {
  const runtime = await t.start<typeof app>({ worker, ...withWorkers(2) });
  const replies = await Promise.all(range(500).map(() => runtime.grain('Pool', 'k').work()));
  const distinct = (field: keyof (typeof replies)[0]) => new Set(replies.map((reply) => reply[field]));
  expect(distinct('together')).toEqual(new Set([1]));
  expect(distinct('activation').size).toBe(distinct('workerId').size);
});

scenario(
  'one key keeps every worker busy',
  async (t) => {
    const runtime = await t.start<typeof app>({ worker, ...withWorkers(4) });
    for (const _workers of ['cold', 'warm']) {
      const controller = new AbortController();
      let started = 0;
      const calls = range(4).map(() => runtime.grain('Pool', 'k').spin(controller.signal, () => started++));
      await until(() => started === 4);
      controller.abort();
      expect(new Set(await Promise.all(calls)).size).toBe(4);
    }
  },
  { needs: 'four workers' },
);

scenario(
  'a slow call does not hold up the queued ones while another worker is free',
  async (t) => {
    const runtime = await t.start<typeof app>({ worker, ...withWorkers(2) });
    const pool = runtime.grain('Pool', 'k');
    const quickCalls = () => Promise.all(range(100).map(() => pool.work()));
    const open = await closeLock(t.name);
    t.defer(open);

    let started = 0;
    const awaiting = pool.wait(t.name, () => started++);
    const besideAwaiting = await quickCalls();
    await until(() => started === 1);
    open();
    expect(besideAwaiting.map(({ workerId }) => workerId)).not.toContain(await awaiting);

    const controller = new AbortController();
    const blocking = pool.spin(controller.signal, () => started++);
    await until(() => started === 2);
    const besideBlocking = await quickCalls();
    controller.abort();
    expect(besideBlocking.map(({ workerId }) => workerId)).not.toContain(await blocking);
  },
  { needs: 'two workers' },
);
