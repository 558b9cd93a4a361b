import { wrap } from 'comlink';
import { start } from 'grainmill';
import { withRuntime } from '../contenders.js';
import { check, sleep, times } from '../timing.js';
import type { Case } from '../types.js';
import type app from '../workers/minimal-grains.js';

const measurer = performance as { measureUserAgentSpecificMemory?(): Promise<{ bytes: number }> };

/** Of the page and its workers, after a collection. */
const heapBytes = async () => (await measurer.measureUserAgentSpecificMemory?.())?.bytes ?? NaN;

const activation: Case = {
  id: 'activation',
  title: 'an idle activation',
  rounds: 1,
  skipsWarmUp: true,
  obstacle: () =>
    measurer.measureUserAgentSpecificMemory ? undefined : 'this page cannot measure its heaps',
  metrics: {
    total: { label: 'heap plus region', unit: 'B', targets: { grainmill: { must: 1000, goal: 400 } } },
    heap: { label: 'heap', unit: 'B' },
    region: { label: 'region', unit: 'B' },
  },
  contenders: {
    grainmill: ({ tiny }) =>
      withRuntime((runtime) => {
        const [waves, waveSize] = [tiny ? 2 : 50, 1000];
        let nextKey = 0;
        const activateWave = async () => {
          const counts = await Promise.all(
            times(waveSize, () => runtime.grain('Counter', `${nextKey++}`).add(1)),
          );
          const areNew = counts.every((count) => count === 1);
          check(areNew, 'a new counter');
        };
        const weigh = async () => {
          // The page forgets a reference in a task that follows its collection.
          await heapBytes();
          await sleep(50);
          return { heap: await heapBytes(), region: (await runtime.inspect()).memory.usedBytes };
        };
        return async () => {
          await activateWave();
          const before = await weigh();
          for (let wave = 0; wave < waves; wave++) await activateWave();
          const after = await weigh();
          const heap = (after.heap - before.heap) / (waves * waveSize);
          const region = (after.region - before.region) / (waves * waveSize);
          return { total: heap + region, heap, region };
        };
      }),
  },
};

const firstReplies = {
  async grainmill() {
    const runtime = await start<typeof app>({
      worker: () => new Worker(new URL('../workers/minimal-grains.ts', import.meta.url), { type: 'module' }),
    });
    return { reply: await runtime.grain('Echo', 'first').echo(1), close: () => runtime.stop() };
  },
  async Comlink() {
    const worker = new Worker(new URL('../workers/minimal-comlink.ts', import.meta.url), { type: 'module' });
    return {
      reply: await wrap<{ echo(n: number): number }>(worker).echo(1),
      close: () => worker.terminate(),
    };
  },
};
type Starter = keyof typeof firstReplies;

export const START_PARAMETER = 'start';

/** Runs in the frame, and posts the time or the error to its parent. */
export async function startInThisFrame(name: string): Promise<void> {
  try {
    await sleep(20);
    const began = performance.now();
    const { reply, close } = await firstReplies[name as Starter]();
    const time = performance.now() - began;
    await close();
    check(reply === 1, 'the first reply');
    parent.postMessage(time);
  } catch (error) {
    parent.postMessage(String(error));
  }
}

/** A new frame has new modules, so no start inherits the compiled core of the one before. */
const startInNewFrame = (name: Starter) => async () => ({
  async sample() {
    const frame = document.createElement('iframe');
    frame.hidden = true;
    frame.src = `?${START_PARAMETER}=${name}`;
    document.body.append(frame);
    const listening = new AbortController();
    const time = await new Promise<number | string>((resolve) => {
      const listen = (event: MessageEvent) => event.source === frame.contentWindow && resolve(event.data);
      addEventListener('message', listen, { signal: listening.signal });
    });
    listening.abort();
    frame.remove();
    if (typeof time === 'string') throw new Error(time);
    return { time };
  },
});

export const footprintCases: Case[] = [
  activation,
  {
    id: 'start',
    title: 'start to first reply',
    rounds: 9,
    metrics: { time: { unit: 'ms', ratio: 'cost', targets: { Comlink: { must: 2, goal: 1.2 } } } },
    contenders: { grainmill: startInNewFrame('grainmill'), Comlink: startInNewFrame('Comlink') },
  },
];
