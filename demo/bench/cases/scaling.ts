import { alone, needsTwoWorkers, withRuntime } from '../contenders.js';
import { check, echoNumbers, repeat, times } from '../timing.js';
import type { Case, Setting } from '../types.js';

const manyGrains =
  (full: number) =>
  ({ tiny }: Setting) =>
    withRuntime(async (runtime) => {
      const count = tiny ? full / 100 : full;
      const grains = times(count, (key) => runtime.grain('Plain', `${key}`));
      await Promise.all(grains.map((grain) => grain.where()));
      // A prime stride visits every grain, and not in the order in which they lie in memory.
      let at = 0;
      const echoNext = (n: number) => {
        at = (at + 7919) % count;
        return (grains[at] as (typeof grains)[number]).echo(n);
      };
      return async (boxMs) => ({ time: await echoNumbers(256, boxMs, echoNext) });
    }, alone());

const longQueue =
  (full: number) =>
  ({ tiny }: Setting) =>
    withRuntime((runtime) => {
      const count = tiny ? full / 100 : full;
      const grain = runtime.grain('Plain', 'queue');
      return async (boxMs) => ({
        time: await repeat(boxMs, count, async (first) => {
          const replies = await Promise.all(times(count, (index) => grain.echo(first + index)));
          const isRight = replies.every((reply, index) => reply === first + index);
          check(isRight, 'a reply does not match its call');
        }),
      });
    }, alone());

const manyWorkers = (count: number) => () =>
  withRuntime(
    async (runtime) => {
      const grains = times(64, (key) => runtime.grain('Plain', `${key}`));
      const workers = new Set(await Promise.all(grains.map((grain) => grain.where())));
      check(workers.size === count, `the grains are on ${workers.size} workers, not ${count}`);
      const echo = (n: number) => (grains[n % grains.length] as (typeof grains)[number]).echo(n);
      return async (boxMs) => ({ time: await echoNumbers(256, boxMs, echo) });
    },
    { ...alone(), schedulers: { default: { minConcurrency: count, maxConcurrency: count } } },
  );

const tracing = (isOn: boolean) => () =>
  withRuntime((runtime) => {
    const grain = runtime.grain('Plain', 'echo');
    return async (boxMs) => {
      let [turns, dropped] = [0, 0];
      const stopTracing = isOn
        ? runtime.trace((events) => {
            for (const event of events) {
              if (event.kind === 'turn') turns++;
              else if (event.kind === 'dropped') dropped += event.count;
            }
          })
        : undefined;
      const time = await echoNumbers(256, boxMs, (n) => grain.echo(n));
      await stopTracing?.();
      check(!isOn || turns > 0, 'the trace has no turns');
      return { time, ...(isOn && { dropped: (100 * dropped) / (turns + dropped) }) };
    };
  }, alone());

export const scalingCases: Case[] = [
  {
    id: 'scale-grains',
    title: 'ten times the grains',
    boxMs: 150,
    metrics: { time: { unit: 'µs', ratio: 'cost', targets: { '10,000 grains': { must: 1.5 } } } },
    contenders: { '100,000 grains': manyGrains(100_000), '10,000 grains': manyGrains(10_000) },
  },
  {
    id: 'scale-queue',
    title: 'ten times the queue',
    boxMs: 150,
    metrics: { time: { unit: 'µs', ratio: 'cost', targets: { '10,000 calls': { must: 1.5 } } } },
    contenders: { '100,000 calls': longQueue(100_000), '10,000 calls': longQueue(10_000) },
  },
  {
    id: 'scale-workers',
    title: 'four times the workers',
    boxMs: 150,
    obstacle: needsTwoWorkers,
    metrics: { time: { unit: 'µs', ratio: 'speed', targets: { '2 workers': { must: 0.7, goal: 0.9 } } } },
    contenders: { '8 workers': manyWorkers(8), '2 workers': manyWorkers(2) },
  },
  {
    id: 'tracing',
    title: 'tracing, 256 in flight',
    boxMs: 120,
    metrics: {
      time: { label: 'per call', unit: 'µs', ratio: 'cost', targets: { off: { goal: 1.3 } } },
      dropped: { label: 'events dropped', unit: '%' },
    },
    contenders: { on: tracing(true), off: tracing(false) },
  },
];
