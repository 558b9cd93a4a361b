import { withRuntime } from '../contenders.js';
import { check, sleep, times } from '../timing.js';
import type { Case } from '../types.js';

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

export const footprintCases: Case[] = [activation];
