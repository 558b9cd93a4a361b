import { ResourceManager, toChromeTrace } from 'grainmill';
import { expect, scenario, until } from '../harness/scenario.js';
import { processorsOf, takeThreads } from './load.helpers.js';

const worker = () => new Worker(new URL('./tracing.grains.ts', import.meta.url), { type: 'module' });
/** The clocks of two threads agree only roughly, and are coarse on a page that is not isolated. */
const CLOCK_ERROR_MS = 10;

function record(runtime) {
  const events = [];
  const stop = runtime.trace((batch) => events.push(...batch));
  const ofKind = (kind) => events.filter((event) => event.kind === kind);
  const turnsOf = (method) => ofKind('turn').filter((turn) => turn.method === method);
  return { events, stop, ofKind, turnsOf };
}

scenario("turns are traced on the page's clock, and exported with their keys intact", async (t) => {
  const runtime = await t.start({ worker });
  const key = '</script><b title="x">\\ & 🌾';
  const trace = record(runtime);
  const before = performance.now();
  const workerId = await runtime.grain('Subject', key).work(30);
  const after = performance.now();
  await runtime.run('burn', [0]);
  // Events come without the trace being stopped.
  await until(() => trace.turnsOf('burn').length > 0);
  await trace.stop();

  const grain = `Subject/${key}`;
  expect(trace.turnsOf('work')).toMatchObject([{ grain, workerId, scheduler: 'default' }]);
  expect(trace.turnsOf('burn')).toMatchObject([{ grain: '(task)/default' }]);
  const [{ at, durationMs }] = trace.turnsOf('work');
  expect(durationMs).toBeGreaterThan(29);
  expect(at).toBeGreaterThan(before - CLOCK_ERROR_MS);
  expect(at + 30).toBeLessThan(after + CLOCK_ERROR_MS);

  const { traceEvents } = JSON.parse(toChromeTrace(trace.events));
  expect(traceEvents.filter(({ name }) => name === `${grain}.work`)).toMatchObject([
    { ph: 'X', tid: workerId, ts: at * 1000, dur: durationMs * 1000 },
  ]);
  expect(traceEvents).toContainEqual(
    expect.objectContaining({ ph: 'M', name: 'thread_name', tid: workerId }),
  );
  expect(JSON.parse(toChromeTrace([])).traceEvents).toEqual([]);
});

scenario('a trace holds the turns between its start and its stop, and no others', async (t) => {
  const runtime = await t.start({ worker });
  const work = (key) => runtime.grain('Subject', key).work(0);
  const keysOf = (trace) => trace.turnsOf('work').map(({ grain }) => grain.split('/')[1]);
  await work('before');
  // A turn is recorded just after its reply is sent, and a worker answers this only between turns.
  await record(runtime).stop();
  const [short, long] = [record(runtime), record(runtime)];
  await work('both');
  await short.stop();
  await short.stop();
  await work('long');
  await long.stop();
  await work('between');
  await record(runtime).stop();
  const last = record(runtime);
  await work('last');
  await runtime.stop();
  await last.stop();
  expect([short, long, last].map(keysOf)).toEqual([['both'], ['both', 'long'], ['last']]);
  expect(() => runtime.trace('log')).toThrow(expect.objectContaining({ code: 'INVALID_OPTION' }));
});

scenario(
  'a recall shows as a migration and a removed processor, and its end as an added one',
  async (t) => {
    const runtime = await t.start({ worker, resourceManager: new ResourceManager({ hardwareThreads: 2 }) });
    const keyOn = new Map();
    for (const key of ['a', 'b']) keyOn.set(await runtime.grain('Subject', key).work(0), key);
    const before = await processorsOf(runtime);
    const trace = record(runtime);
    const giveBack = takeThreads(t, runtime.resourceManager, 1);
    const removed = await until(() => trace.ofKind('processor-removed')[0]);
    const migration = await until(() => trace.ofKind('migration')[0]);
    giveBack();
    const added = await until(() => trace.ofKind('processor-added')[0]);
    await trace.stop();

    const gone = before.find(({ id }) => id === removed.processorId);
    const kept = before.find((processor) => processor !== gone);
    for (const event of [removed, added])
      expect(event).toMatchObject({ scheduler: 'default', hardwareThread: gone.hardwareThread });
    expect((await processorsOf(runtime)).map(({ id }) => id)).toEqual([kept.id, added.processorId]);
    expect(migration).toMatchObject({
      grain: `Subject/${keyOn.get(gone.workerId)}`,
      fromWorkerId: gone.workerId,
      toWorkerId: kept.workerId,
    });
    const instants = JSON.parse(toChromeTrace(trace.events)).traceEvents.filter(({ ph }) => ph === 'i');
    expect(instants.map(({ name }) => name).sort()).toEqual([
      'migration',
      'processor-added',
      'processor-removed',
    ]);
  },
  { needs: 'two workers' },
);

scenario('every turn is either delivered or counted as dropped', async (t) => {
  const runtime = await t.start({
    worker,
    resourceManager: new ResourceManager({ hardwareThreads: 1 }),
    memoryBytes: 2 ** 20,
  });
  const subject = runtime.grain('Subject', 'a');
  const done = t.isolated ? new Int32Array(new SharedArrayBuffer(4)) : undefined;
  await subject.share(done);
  await record(runtime).stop();
  const trace = record(runtime);
  const call = subject.manyTurns(2000);
  if (done) {
    // While the page is blocked nobody reads the worker's ring, so it overflows.
    const deadline = performance.now() + 10_000;
    while (Atomics.load(done, 0) === 0 && performance.now() < deadline);
  }
  await call;
  const dropped = () => trace.ofKind('dropped').reduce((sum, { count }) => sum + count, 0);
  await trace.stop();
  expect(trace.ofKind('turn').length + dropped()).toBe(2000);
  if (done) expect(dropped()).toBeGreaterThan(0);
});
