import { wrap } from 'comlink';
import { withRuntime, withWorkers } from '../contenders.js';
import { check, repeat } from '../timing.js';
import type { Case, Contender } from '../types.js';

const oneAtATime =
  (save: (n: number) => Promise<number>): Contender['sample'] =>
  async (boxMs) => ({
    time: await repeat(boxMs, 1, async (n) => check((await save(n)) === n, 'a save returned another number')),
  });

export const savingCases: Case[] = [
  {
    id: 'save',
    title: 'save one small record',
    isCall: true,
    metrics: {
      time: {
        unit: 'µs',
        ratio: 'speed',
        targets: { Comlink: { must: 1 } },
        plainTargets: { Comlink: { must: 0.9 } },
        otherTargets: {},
      },
    },
    contenders: {
      grainmill: () =>
        withRuntime((runtime) => oneAtATime(runtime.grain('Saved', 'one').save), { name: 'bench' }),
      async Comlink() {
        const worker = new Worker(new URL('../workers/saving-comlink.ts', import.meta.url), {
          type: 'module',
        });
        return withWorkers([worker], oneAtATime(wrap<{ save(n: number): number }>(worker).save));
      },
    },
  },
];
