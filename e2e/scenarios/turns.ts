import { oneWay, ResourceManager } from 'grainmill';
import { expect, scenario, until } from '../harness/scenario.js';
import { range } from './load.helpers.js';

const worker = () => new Worker(new URL('./turns.grains.ts', import.meta.url), { type: 'module' });
const startOn = (t, hardwareThreads, options = {}) =>
  t.start({ worker, resourceManager: new ResourceManager({ hardwareThreads }), ...options });

scenario('a method with a delay is two turns, and another grain runs between them', async (t) => {
  const runtime = await startOn(t, 1);
  const events = [];
  const stopTrace = runtime.trace((batch) => events.push(...batch));
  const [delayed, other] = [runtime.grain('Logger', 'delayed'), runtime.grain('Logger', 'other')];
  const calls = [delayed.delayExecution(), delayed.note('next request')];
  await until(async () => (await other.note('other grain')).includes('first task'));
  const [, log] = await Promise.all(calls);
  expect(log.slice(log.indexOf('first task'))).toEqual([
    'first task',
    'other grain',
    'second task',
    'next request',
  ]);
  await stopTrace();
  const turns = events.filter(({ method }) => method === 'delayExecution');
  expect(turns).toHaveLength(2);
  expect(turns[1].at - turns[0].at).toBeGreaterThan(990);
});

for (const workers of [1, 2, 8]) {
  scenario(
    `100,000 increments from the page and from grains all count, in order, on ${workers} worker(s)`,
    async (t) => {
      const runtime = await startOn(t, workers, { callTimeoutMs: Infinity });
      const keys = range(100).map(String);
      const counters = keys.map((key) => runtime.grain('Counter', key));
      const calls = range(5).map((index) => runtime.grain('Sender', `sender ${index}`).send(keys, 100));
      for (const number of range(500))
        for (const counter of counters) calls.push(counter.increment('page', number));
      await Promise.all(calls);
      const reports = await Promise.all(counters.map((counter) => counter.report()));
      expect(reports).toMatchObject(keys.map(() => ({ count: 1000, outOfOrder: 0 })));
      expect(new Set(reports.map(({ workerId }) => workerId)).size).toBe(workers);
    },
    { timeoutMs: 60_000, ...(workers > 1 && { needs: 'several workers' }) },
  );
}

scenario(
  'grains activated one by one by trivial calls later run on every worker at once, and so do tasks',
  async (t) => {
    const runtime = await startOn(t, 4);
    const members = range(12).map((index) => runtime.grain('Member', `${index}`));
    const byWorker = new Map();
    for (const member of members) byWorker.set(await member.workerId(), member);
    expect(byWorker.size).toBe(4);
    const place = new SharedArrayBuffer(8);
    const met = await Promise.all([...byWorker.values()].map((member) => member.meet(place, 4)));
    expect(met).toEqual([true, true, true, true]);
    expect(await members[0].meetInTasks(4)).toEqual([true, true, true, true]);
  },
  { needs: 'several workers', timeoutMs: 40_000 },
);

scenario('a grain that always has work starves neither neighbours nor their fetch and timers', async (t) => {
  const runtime = await startOn(t, 1);
  const hogs = ['callSelf', 'loop'].map((method) => {
    const hog = runtime.grain('Hog', method);
    oneWay(hog)[method]();
    return hog;
  });
  const before = await Promise.all(hogs.map((hog) => hog.turns()));
  for (const key of ['a', 'b', 'c']) expect(await runtime.grain('Neighbour', key).useEventLoop()).toBe(200);
  for (const [index, hog] of hogs.entries()) expect(await hog.turns()).toBeGreaterThan(before[index]);
});
