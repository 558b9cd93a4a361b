import { observer, withOptions } from 'grainmill';
import { expect, until } from '../harness/scenario.js';

export const worker = () =>
  new Worker(new URL('./environment.grains.ts', import.meta.url), { type: 'module' });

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

export function watchWorkers(t, makeWorker) {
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

export async function expectCleanCycles(t, cycles) {
  const heldLocks = async () => (await navigator.locks.query()).held.map(({ name }) => name);
  const earlierLocks = await heldLocks();
  const newLocks = async () => (await heldLocks()).filter((name) => !earlierLocks.includes(name));
  const { alive, make } = watchWorkers(t, worker);
  const timers = watchTimers(t);
  const listeners = watchListeners(t);
  const { signal } = new AbortController();

  for (let cycle = 0; cycle < cycles; cycle++) {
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
}
