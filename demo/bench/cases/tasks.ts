import { startPeer, taskContenders, threads, withRuntime, withWorkers } from '../contenders.js';
import { peers } from '../peers.js';
import { check, repeat, times } from '../timing.js';
import type { Case, Contender, Metric } from '../types.js';
import { predictChurn, stepsFor } from '../work.js';

type RunBatch = (first: number, count: number, steps: number) => Promise<number[]>;

function taskCase(
  id: string,
  label: string,
  taskMs: number,
  each: number,
  targets: Metric['targets'],
  isMap = false,
): Case {
  // Calibrated once, so that every contender gets the same work.
  let calibrated: number | undefined;
  const measure = (tiny: boolean, runBatch: RunBatch): Contender['sample'] => {
    calibrated ??= stepsFor(taskMs);
    const steps = calibrated;
    const expected = predictChurn(steps);
    const count = threads * (tiny ? 4 : each);
    return async (boxMs) => ({
      time: await repeat(boxMs, count, async (first) => {
        const results = await runBatch(first, count, steps);
        const isRight = results.every((result, index) => result === expected(first + index));
        check(isRight && results.length === count, 'a task returned another number');
      }),
    });
  };
  const byRun = taskContenders((run, { tiny }) =>
    measure(tiny, (first, count, steps) =>
      Promise.all(times(count, (index) => run('churn', [first + index, steps]))),
    ),
  );
  const byMap: Case['contenders'] = {
    grainmill: ({ tiny }) =>
      withRuntime((runtime) =>
        measure(tiny, async (first, count, steps) => {
          const results: number[] = [];
          const inputs = times(count, (index): [number, number] => [first + index, steps]);
          for await (const result of runtime.map('churn', inputs)) results.push(result);
          return results;
        }),
      ),
  };
  return {
    id,
    title: `${label} tasks on all cores${isMap ? ', by map' : ''}`,
    boxMs: 100,
    metrics: { time: { unit: 'µs', ratio: 'speed', targets } },
    contenders: {
      ...(isMap ? byMap : byRun),
      async 'static split'({ tiny }) {
        const workers = times(threads, () => startPeer({ peer: 'raw postMessage', handler: 'churnRange' }));
        const calls = workers.map(peers['raw postMessage'].connect);
        const sample = measure(tiny, async (first, count, steps) => {
          const share = count / threads;
          const parts = await Promise.all(calls.map((call, at) => call([first + at * share, share, steps])));
          return parts.flat() as number[];
        });
        return withWorkers(workers, sample);
      },
    },
  };
}

export const taskCases: Case[] = [
  taskCase('tasks-1ms', '1 ms', 1, 120, { 'static split': { must: 0.9, goal: 1 } }),
  taskCase('tasks-20us', '20 µs', 0.02, 1000, { workerpool: { must: 3, goal: 10 } }),
  taskCase('map', '20 µs', 0.02, 1000, { 'static split': { must: 0.85, goal: 1 } }, true),
];
