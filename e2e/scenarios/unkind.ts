import { wrap } from 'comlink';
import { ONE_WORKER, outcome, record, sleep } from '../../web/tests/scenarios/helpers.fixture.js';
import { expect, scenario } from '../harness/scenario.js';
import { blockSiteData } from './environment.faults.js';
import { settled } from './indexeddb.helpers.js';

const entry = (name) => () =>
  new Worker(new URL('./unkind.grains.ts', import.meta.url), { type: 'module', name });
const start = (t, name) => t.start({ worker: entry(name), schedulers: ONE_WORKER });

function remove(t, owner, name) {
  const descriptor = Object.getOwnPropertyDescriptor(owner, name);
  const restore = () => descriptor && Object.defineProperty(owner, name, descriptor);
  t.defer(restore);
  delete owner[name];
  return restore;
}

scenario("an entry can expose its own API with Comlink on the runtime's own worker", async (t) => {
  const worker = entry('')();
  const runtime = await t.start({ worker: () => worker, schedulers: ONE_WORKER });
  const own = wrap(worker);
  expect(await Promise.all([own.double(2), runtime.grain('Counter', '').add(new Blob([]))])).toEqual([4, 1]);
  expect((await runtime.inspect()).schedulers[0].completed).toBe(1);
});

scenario('with site data blocked, a lost worker is replaced', async (t) => {
  t.defer(blockSiteData());
  const counter = (await start(t, 'no site data')).grain('Counter', '');
  expect([await counter.add(), await counter.add()]).toEqual([1, 2]);
  expect(await outcome(counter.close())).toBe('WORKER_LOST');
  expect(await counter.add()).toBe(1);
  expect(t.diagnostics.map(({ kind }) => kind)).toEqual(['worker-lost']);
});

scenario(
  'a worker whose wait ends only with its next message, as now and then in WebKitGTK, still answers',
  async (t) => {
    const counter = (await start(t, 'oversleeps')).grain('Counter', '');
    for (const count of [1, 2, 3]) {
      await sleep(100);
      expect(await counter.add()).toBe(count);
    }
  },
  { needs: 'a wait on shared memory' },
);

scenario('an empty database that other code has left becomes ours', async (t) => {
  (await settled(indexedDB.open(t.name))).close();
  const runtimes = await Promise.all([start(t), start(t)]);
  expect(await Promise.all(runtimes.map((runtime, key) => runtime.grain('Saved', `${key}`).add()))).toEqual([
    1, 1,
  ]);
  expect(await (await start(t)).grain('Saved', '0').add()).toBe(2);
});

scenario('a connection that the browser has closed or lost is opened again', async (t) => {
  const saved = (await start(t)).grain('Saved', '');
  await saved.add();
  await saved.breakConnection('closed');
  expect(await saved.add()).toBe(2);
  await saved.breakConnection('lost');
  // A write may have happened, so it is not tried again.
  expect(await outcome(saved.write())).toBe('STORAGE_FAILED');
  expect(await saved.add()).toBe(3);
  await saved.breakConnection('lost');
  expect(await saved.add()).toBe(4);
});

scenario(
  'an isolated page with no SharedArrayBuffer runs on one worker, and says why',
  async (t) => {
    remove(t, globalThis, 'SharedArrayBuffer');
    const reports = [];
    const runtime = await t.start({
      worker: entry(''),
      onDiagnostic: ({ message }) => reports.push(message),
    });
    expect([runtime.isolated, await runtime.grain('Counter', '').add()]).toEqual([false, 1]);
    expect(reports).toEqual([expect.stringContaining('no SharedArrayBuffer')]);
  },
  { needs: 'isolation' },
);

scenario('a page with no WebAssembly runs on one worker, and says why', async (t) => {
  remove(t, globalThis, 'WebAssembly');
  const reports = [];
  const runtime = await t.start({ worker: entry(''), onDiagnostic: ({ message }) => reports.push(message) });
  expect([runtime.isolated, await runtime.grain('Counter', '').add()]).toEqual([false, 1]);
  expect(reports).toEqual([
    expect.stringContaining(t.isolated ? 'WebAssembly' : 'not cross-origin isolated'),
  ]);
});

scenario('a browser that is too old is refused at once, with what it lacks', async (t) => {
  for (const [owner, name] of [
    [String.prototype, 'isWellFormed'],
    [ArrayBuffer.prototype, 'resizable'],
  ]) {
    const restore = remove(t, owner, name);
    const error = await t
      .start({ worker: () => expect.fail('no worker is needed') })
      .catch((thrown) => thrown);
    restore();
    expect(error).toMatchObject({
      code: 'START_FAILED',
      message: expect.stringMatching(`no .*${name}.*Firefox 128`),
    });
  }
});

scenario(
  'an unknown failure of start is passed on, and blamed on nothing',
  async (t) => {
    const error = await start(t, 'cannot instantiate').catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'START_FAILED',
      message: 'grainmill could not start: TypeError: something else',
      cause: { message: 'something else' },
    });
  },
  { needs: 'Wasm in the worker' },
);

scenario("a trace is on the page's clock, though the worker's has drifted", async (t) => {
  const runtime = await start(t, 'has slept');
  const trace = record(runtime);
  const before = performance.now();
  await runtime.grain('Counter', '').add();
  const after = performance.now();
  await trace.stop();
  const [{ at }] = trace.turnsOf('add');
  expect(at).toBeGreaterThan(before - 100);
  expect(at).toBeLessThan(after + 100);
});
