// What a filter and a live value cost.

import { type Filter, live } from 'grainmill';
import { withFeatures } from '../contenders.js';
import { check, echoNumbers, sleep } from '../timing.js';
import type { Case } from '../types.js';

/** Longer than a live value waits between runs while changes keep coming. */
const QUIET_MS = 12;

const filtered = (outgoing: Filter[]) =>
  withFeatures(
    (runtime) => {
      const grain = runtime.grain('Plain', 'echo');
      return async (boxMs) => ({ time: await echoNumbers(256, boxMs, (n) => grain.echo(n)) });
    },
    { filters: { outgoing } },
  );

/** The mean time from a change until the page has the new count. */
async function timeUpdates(boxMs: number, update: () => Promise<unknown>): Promise<number> {
  let [totalMs, count] = [0, 0];
  for (const end = performance.now() + boxMs; count === 0 || performance.now() < end; count++) {
    await sleep(QUIET_MS);
    const began = performance.now();
    await update();
    totalMs += performance.now() - began;
  }
  return (totalMs * 1000) / count;
}

export const featureCases: Case[] = [
  {
    id: 'filter',
    title: '256 in flight, through one filter',
    metrics: { time: { unit: 'µs', ratio: 'cost', targets: { none: { must: 1.7, goal: 1.2 } } } },
    contenders: { 'one filter': filtered([(_call, next) => next()]), none: filtered([]) },
  },
  {
    id: 'live',
    title: 'from a change to its live value',
    metrics: { time: { unit: 'µs', ratio: 'cost' } },
    contenders: {
      live: withFeatures(async (runtime) => {
        const counter = runtime.grain('Counter', 'live');
        let notify = (_count: number) => {};
        const nextValue = () =>
          new Promise<number>((resolve) => {
            notify = resolve;
          });
        const first = nextValue();
        live(counter)
          .add(0)
          .subscribe((state) => state.status === 'ready' && notify(state.value));
        await first;
        const update = async () => {
          const [shown, count] = await Promise.all([nextValue(), counter.add(1)]);
          check(shown === count, 'a live value is not the count');
        };
        return async (boxMs) => ({ time: await timeUpdates(boxMs, update) });
      }),
      'a second call': withFeatures((runtime) => {
        const counter = runtime.grain('Counter', 'read');
        const update = async () => check((await counter.add(1)) === (await counter.add(0)), 'the count');
        return async (boxMs) => ({ time: await timeUpdates(boxMs, update) });
      }),
    },
  },
];
