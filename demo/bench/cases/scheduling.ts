// What the resource manager and movable grains are for.

import { start } from 'grainmill';
import { alone, type BenchRuntime, needsTwoWorkers, threads, withRuntime } from '../contenders.js';
import { check, quantile, sleep, times } from '../timing.js';
import type { Case, Contender } from '../types.js';
import { churn, predictChurn, stepsFor } from '../work.js';
import type twoSchedulers from '../workers/two-schedulers.js';

const OCCUPY_AT_MOST_MS = 500;

/** Has the other scheduler wake and take its threads back, and returns how many the default one owns. */
async function recallLoans(runtime: BenchRuntime): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const { schedulers } = await runtime.inspect();
    const processors = schedulers.find(({ name }) => name === 'default')?.processors ?? [];
    const isQuiet = schedulers.every((each) => each.processors.every(({ active }) => !active));
    if (processors.some(({ borrowed }) => borrowed)) {
      const { signal } = new AbortController();
      await Promise.all(times(threads, () => runtime.run('occupy', [signal, 10], { scheduler: 'other' })));
    } else if (isQuiet) {
      return processors.length;
    }
    await sleep(20);
  }
  throw new Error('A borrowed processor was never given back.');
}

const backlog: Case = {
  id: 'backlog',
  title: 'backlog to a warm worker running it',
  rounds: 9,
  obstacle: needsTwoWorkers,
  metrics: { time: { unit: 'ms', targets: { grainmill: { goal: 20 } } } },
  contenders: {
    grainmill: () =>
      withRuntime(
        (runtime) => async () => {
          const owned = await recallLoans(runtime);
          // Until its demand is seen to have fallen, the other scheduler does not count as idle.
          await sleep(150);
          const release = new AbortController();
          const occupying = times(owned, () => runtime.run('occupy', [release.signal, OCCUPY_AT_MOST_MS]));
          const began = performance.now();
          const result = await runtime.run('churn', [1, 1]);
          const time = performance.now() - began;
          release.abort();
          await Promise.all(occupying);
          check(result === churn(1, 1), 'a task returned another number');
          return { time };
        },
        { schedulers: { default: {}, other: {} } },
      ),
  },
};

interface Churner {
  churn(seed: number, steps: number): Promise<number>;
}

/** Calibrates at its first use, so that both contenders get the same work. */
function workOf(ms: number) {
  let work: { steps: number; expected(seed: number): number } | undefined;
  return () => {
    if (work) return work;
    const steps = stepsFor(ms);
    work = { steps, expected: predictChurn(steps) };
    return work;
  };
}

/** Keeps one call in flight for each entry until the time is up, and returns turns per second. */
async function keepBusy(grains: Churner[], work: ReturnType<typeof workOf>, boxMs: number): Promise<number> {
  const { steps, expected } = work();
  const began = performance.now();
  let turns = 0;
  const lane = async (grain: Churner) => {
    do {
      const seed = turns++;
      check((await grain.churn(seed, steps)) === expected(seed), 'a turn returned another number');
    } while (performance.now() - began < boxMs);
  };
  await Promise.all(grains.map(lane));
  return (turns * 1000) / (performance.now() - began);
}

const batchTurn = workOf(50);

function besideBatch(
  interactive: { echo(n: number): Promise<unknown> },
  batchGrain: (key: string) => Churner,
): Contender['sample'] {
  const batch = times(threads * 2, (key) => batchGrain(`${key}`));
  batchTurn();
  return async (boxMs) => {
    const timeCall = async (n: number) => {
      const began = performance.now();
      check((await interactive.echo(n)) === n, 'a reply does not match its call');
      return performance.now() - began;
    };
    // Calls keep to the clock and do not wait for each other, or a slow spell would count only once.
    const callSteadily = async () => {
      const calls: Promise<number>[] = [];
      const end = performance.now() + boxMs;
      do {
        await sleep(5);
        calls.push(timeCall(calls.length));
      } while (performance.now() < end);
      return Promise.all(calls);
    };
    const [turns, latencies] = await Promise.all([keepBusy(batch, batchTurn, boxMs), callSteadily()]);
    return { p99: quantile(latencies, 0.99), turns };
  };
}

const interactive: Case = {
  id: 'interactive',
  title: 'an interactive grain beside 50 ms turns',
  rounds: 3,
  boxMs: 600,
  obstacle: needsTwoWorkers,
  metrics: {
    p99: { label: 'p99', unit: 'ms', ratio: 'speed', targets: { 'shared scheduler': { goal: 5 } } },
    turns: { label: 'batch turns', unit: '/s', higherIsBetter: true, ratio: 'speed' },
  },
  contenders: {
    async 'own scheduler'() {
      const runtime = await start<typeof twoSchedulers>({
        worker: () =>
          new Worker(new URL('../workers/two-schedulers.ts', import.meta.url), { type: 'module' }),
        schedulers: { interactive: { maxConcurrency: 1 } },
        ...alone(),
      });
      const sample = besideBatch(runtime.grain('Interactive', 'a'), (key) => runtime.grain('Movable', key));
      return { sample, close: () => runtime.stop() };
    },
    'shared scheduler': () =>
      withRuntime(
        (runtime) => besideBatch(runtime.grain('Plain', 'a'), (key) => runtime.grain('Movable', key)),
        alone(),
      ),
  },
};

const hotTurn = workOf(1);

const startOnOneWorker = (type: 'Movable' | 'Plain') => () =>
  withRuntime((runtime) => {
    let nextKey = 0;
    return async (boxMs) => {
      const hot: Churner[] = [];
      let home: number | undefined;
      while (hot.length < threads * 4) {
        const grain = runtime.grain(type, `${nextKey++}`);
        const workerId = await grain.where();
        home ??= workerId;
        if (workerId === home) hot.push(grain);
      }
      return { turns: await keepBusy([...hot, ...hot], hotTurn, boxMs) };
    };
  }, alone());

export const schedulingCases: Case[] = [
  backlog,
  interactive,
  {
    id: 'hot-grains',
    title: 'hot grains that start on one worker',
    rounds: 3,
    boxMs: 400,
    obstacle: needsTwoWorkers,
    metrics: {
      turns: { unit: 'turns/s', higherIsBetter: true, ratio: 'speed', targets: { plain: { goal: 1.6 } } },
    },
    contenders: { movable: startOnOneWorker('Movable'), plain: startOnOneWorker('Plain') },
  },
];
