// What calls, and the lack of them, cost the page and the battery.

import { echoContenders, startRuntime, threads } from '../contenders.js';
import type { Call } from '../peers.js';
import { check, echoNumbers, median, quantile, sleep, times } from '../timing.js';
import type { Case, Figures, Setting } from '../types.js';

async function watchPage(load: () => Promise<unknown>): Promise<Figures> {
  const seesLongTasks = PerformanceObserver.supportedEntryTypes.includes('longtask');
  let longTasks = 0;
  const observer = new PerformanceObserver((list) => {
    longTasks += list.getEntries().length;
  });
  if (seesLongTasks) observer.observe({ type: 'longtask' });

  const began = performance.now();
  let [lastTick, gap, frames] = [began, 0, 0];
  const tick = () => {
    const now = performance.now();
    gap = Math.max(gap, now - lastTick);
    lastTick = now;
  };
  const timer = setInterval(tick, 4);
  let frame = requestAnimationFrame(function paint() {
    frames++;
    frame = requestAnimationFrame(paint);
  });
  try {
    await load();
    tick();
  } finally {
    clearInterval(timer);
    cancelAnimationFrame(frame);
  }
  // A long task is recorded only once it has ended.
  await sleep(0);
  longTasks += observer.takeRecords().length;
  observer.disconnect();
  return { gap, frames: (frames * 1000) / (lastTick - began), ...(seesLongTasks && { longTasks }) };
}

const paintCase = (id: string, label: string, lanes: number): Case => ({
  id,
  title: `the page under a call loop, ${label}`,
  rounds: 3,
  boxMs: 300,
  metrics: {
    longTasks: { label: 'long tasks', unit: '', highest: true, targets: { grainmill: { must: 0 } } },
    gap: { label: 'longest gap', unit: 'ms', highest: true },
    frames: { label: 'frames', unit: '/s', higherIsBetter: true, targets: { grainmill: { must: 30 } } },
  },
  contenders: echoContenders((echo, boxMs) => watchPage(() => echoNumbers(lanes, boxMs, echo)), ['Comlink']),
});

async function callSeldom(echo: Call | undefined, boxMs: number, { cpuOver }: Setting): Promise<Figures> {
  const latencies: number[] = [];
  let isOver = false;
  const watching = (cpuOver ?? sleep)(boxMs).finally(() => {
    isOver = true;
  });
  for (let n = 0; !isOver; n++) {
    await sleep(5);
    if (!echo) continue;
    const began = performance.now();
    check((await echo(n)) === n, 'a reply does not match its call');
    latencies.push((performance.now() - began) * 1000);
  }
  const cpu = await watching;
  return {
    ...(echo && { latency: median(latencies), p99: quantile(latencies, 0.99) }),
    ...(cpu && { cpu: cpu.content }),
  };
}

/** Lets compilers and collectors finish what the work before gave them. */
const SETTLING_MS = 400;

async function watchIdle(boxMs: number, { cpuOver, tiny }: Setting): Promise<Figures> {
  await sleep(tiny ? 0 : SETTLING_MS);
  return { ...(await cpuOver?.(boxMs)) };
}

export const pageHealthCases: Case[] = [
  paintCase('paint-single', 'one at a time', 1),
  paintCase('paint-256', '256 in flight', 256),
  {
    id: 'parked',
    title: 'calls 5 ms apart',
    rounds: 3,
    boxMs: 300,
    metrics: {
      latency: { label: 'latency', unit: 'µs', ratio: 'speed' },
      p99: { label: 'p99', unit: 'µs' },
      cpu: { label: 'CPU', unit: '% of a core', ratio: 'cost' },
    },
    contenders: {
      ...echoContenders(callSeldom, ['Comlink', 'raw postMessage']),
      'the timer alone': async (setting) => ({ sample: (boxMs) => callSeldom(undefined, boxMs, setting) }),
    },
  },
  {
    id: 'idle',
    title: 'idle CPU',
    rounds: 5,
    boxMs: 1000,
    budgetMs: 20_000,
    skipsWarmUp: true,
    obstacle: ({ cpuOver }) => (cpuOver ? undefined : 'only `npm run bench` on Linux sees the processes'),
    metrics: {
      content: { label: 'content processes', unit: '% of a core', targets: { grainmill: { must: 1 } } },
      all: { label: 'whole browser', unit: '% of a core' },
    },
    contenders: {
      grainmill: async (setting) => ({
        async sample(boxMs) {
          const runtime = await startRuntime();
          try {
            const adding = times(threads * 8, (key) => runtime.grain('Counter', `${key}`).add(key));
            const isRight = (await Promise.all(adding)).every((count, key) => count === key);
            check(isRight, 'a count');
            return await watchIdle(boxMs, setting);
          } finally {
            await runtime.stop();
          }
        },
      }),
      'no runtime': async (setting) => ({ sample: (boxMs) => watchIdle(boxMs, setting) }),
    },
  },
];
