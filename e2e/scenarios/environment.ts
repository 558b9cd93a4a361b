import { observer, ResourceManager, withOptions } from 'grainmill';
import { expect, scenario, until } from '../harness/scenario.js';
import { refuseMemory } from './environment.faults.js';

const worker = () => new Worker(new URL('./environment.grains.ts', import.meta.url), { type: 'module' });
const workerWithoutWaitAsync = () =>
  new Worker(new URL('./environment.grains.ts', import.meta.url), { type: 'module', name: 'no waitAsync' });
const workerWithoutMemory = () =>
  new Worker(new URL('./environment.grains.ts', import.meta.url), { type: 'module', name: 'no memory' });

/** Starts a runtime, spreads grains over its workers, and stops it. */
async function tryOut(t, makeWorker) {
  const reports = [];
  const runtime = await t.start({
    worker: makeWorker,
    resourceManager: new ResourceManager({ hardwareThreads: 2 }),
    onDiagnostic: (diagnostic) => reports.push(diagnostic),
  });
  const workerIds = await Promise.all([...'abcdefgh'].map((key) => runtime.grain('Clock', key).workerId()));
  await runtime.stop();
  return {
    isolated: runtime.isolated,
    workers: new Set(workerIds).size,
    reports: reports.filter(({ kind }) => kind === 'not-isolated').map(({ message }) => message),
  };
}

/** Calls `spy` after each call of the method, until the scenario ends. */
function spyOn(t, owner, name, spy) {
  const original = owner[name];
  owner[name] = function (...args) {
    const result = original.apply(this, args);
    spy(this ?? globalThis, args, result);
    return result;
  };
  t.defer(() => Object.assign(owner, { [name]: original }));
}

function watchWorkers(t, makeWorker) {
  const alive = new Set();
  spyOn(t, Worker.prototype, 'terminate', (ended) => alive.delete(ended));
  const make = () => {
    const made = makeWorker();
    alive.add(made);
    return made;
  };
  return { alive, make };
}

function watchTimers(t) {
  const pending = new Map();
  const { setTimeout } = globalThis;
  t.defer(() => Object.assign(globalThis, { setTimeout }));
  globalThis.setTimeout = (callback, ms) => {
    const timer = setTimeout(() => {
      pending.delete(timer);
      callback();
    }, ms);
    pending.set(timer, `${ms} ms, set at ${new Error().stack}`);
    return timer;
  };
  spyOn(t, globalThis, 'setInterval', (_, __, timer) => pending.set(timer, 'an interval'));
  for (const name of ['clearTimeout', 'clearInterval'])
    spyOn(t, globalThis, name, (_, [timer]) => pending.delete(timer));
  return pending;
}

/** Returns the function that lists the listeners that are still attached, each as `{ target, type }`. */
function watchListeners(t) {
  let added = [];
  spyOn(t, EventTarget.prototype, 'addEventListener', (target, [type, listener, options]) =>
    added.push({ target, type, listener, signal: options?.signal }),
  );
  spyOn(t, EventTarget.prototype, 'removeEventListener', (target, [type, listener]) => {
    added = added.filter(
      (each) => each.target !== target || each.type !== type || each.listener !== listener,
    );
  });
  // A signal that has aborted will never call its listeners again.
  return () => added.filter(({ target, signal }) => !signal?.aborted && !target.aborted);
}

scenario('only a page that is not isolated gets a diagnostic: one, naming both headers', async (t) => {
  const bothHeaders = /Cross-Origin-Opener-Policy: same-origin.*Cross-Origin-Embedder-Policy: require-corp/;
  expect(await tryOut(t, worker)).toEqual(
    t.isolated
      ? { isolated: true, workers: 2, reports: [] }
      : { isolated: false, workers: 1, reports: [expect.stringMatching(bothHeaders)] },
  );
});

scenario('without Atomics.waitAsync, one worker runs everything', async (t) => {
  const descriptor = Object.getOwnPropertyDescriptor(Atomics, 'waitAsync');
  t.defer(() => descriptor && Object.defineProperty(Atomics, 'waitAsync', descriptor));
  delete Atomics.waitAsync;
  expect(await tryOut(t, workerWithoutWaitAsync)).toEqual({
    isolated: false,
    workers: 1,
    reports: [expect.stringContaining(t.isolated ? 'Atomics.waitAsync' : 'not cross-origin isolated')],
  });
});

scenario('a refused memory allocation is START_FAILED, naming memoryBytes', async (t) => {
  const { alive, make } = watchWorkers(t, workerWithoutMemory);
  const allowMemory = refuseMemory();
  t.defer(allowMemory);
  await expect(t.start({ worker: make })).rejects.toMatchObject({
    code: 'START_FAILED',
    message: expect.stringContaining('memoryBytes'),
  });
  expect(alive.size).toBe(0);
  allowMemory();
  expect((await tryOut(t, worker)).isolated).toBe(t.isolated);
});

scenario(
  '50 cycles of start and stop leave no worker, timer or listener behind',
  async (t) => {
    const heldLocks = async () => (await navigator.locks.query()).held.map(({ name }) => name);
    const earlierLocks = await heldLocks();
    const newLocks = async () => (await heldLocks()).filter((name) => !earlierLocks.includes(name));
    const { alive, make } = watchWorkers(t, worker);
    const timers = watchTimers(t);
    const listeners = watchListeners(t);
    const { signal } = new AbortController();

    for (let cycle = 0; cycle < t.size(50); cycle++) {
      const runtime = await t.start({ worker: make, memoryBytes: 2 ** 22 });
      const clock = runtime.grain('Clock', '');
      runtime.trace(() => {});
      await clock.ticks().next();
      // Stopping waits half a second for a grain that is inside a request, so only some cycles have one.
      const waiting =
        cycle % 25 === 0 && withOptions(clock, { signal }).wait([signal, observer(() => {}), () => {}]);
      const outcome = waiting && expect(waiting).rejects.toMatchObject({ code: 'STOPPED' });
      // Each live worker holds a lock, which is how the end of the last one is seen below.
      if (cycle === 0) await until(async () => (await newLocks()).length > 0);
      await runtime.stop({ graceMs: 0 });
      await outcome;
      expect({ workers: alive.size, timers: [...timers.values()] }, `cycle ${cycle}`).toEqual({
        workers: 0,
        timers: [],
      });
    }

    await until(async () => (await newLocks()).length === 0);
    expect(listeners().map(({ target, type }) => `${type} on ${target}`)).toEqual([]);
    expect(timers.size).toBe(0);
    expect((await navigator.locks.query()).pending).toEqual([]);
  },
  { timeoutMs: 120_000 },
);
