// What a page pays before anything is warm. A new frame has new modules, though the browser's caches stay warm.

import { wrap } from 'comlink';
import { start } from 'grainmill';
import { check, sleep } from '../timing.js';
import type { Case, Figures } from '../types.js';
import type app from '../workers/minimal-grains.js';

const FIRST_CALLS = 1100;

const starters = {
  async grainmill() {
    const runtime = await start<typeof app>({
      worker: () => new Worker(new URL('../workers/minimal-grains.ts', import.meta.url), { type: 'module' }),
      onDiagnostic() {},
    });
    const grain = runtime.grain('Echo', 'first');
    return { echo: (n: number) => grain.echo(n), close: () => runtime.stop() };
  },
  async Comlink() {
    const worker = new Worker(new URL('../workers/minimal-comlink.ts', import.meta.url), { type: 'module' });
    return { echo: wrap<{ echo(n: number): number }>(worker).echo, close: () => worker.terminate() };
  },
};
type Starter = keyof typeof starters;

export const START_PARAMETER = 'start';

/** Runs in the frame, and posts the figures or the error to its parent. */
export async function startInThisFrame(name: string): Promise<void> {
  try {
    await sleep(20);
    const began = performance.now();
    const { echo, close } = await starters[name as Starter]();
    check((await echo(1)) === 1, 'the first reply');
    const answered = performance.now();
    for (let n = 0; n < FIRST_CALLS; n++) check((await echo(n)) === n, 'a reply does not match its call');
    const figures = { start: answered - began, calls: performance.now() - answered };
    await close();
    parent.postMessage(figures);
  } catch (error) {
    parent.postMessage(String(error));
  }
}

const startInNewFrame = (name: Starter) => async () => ({
  async sample() {
    const frame = document.createElement('iframe');
    frame.hidden = true;
    frame.src = `?${START_PARAMETER}=${name}`;
    document.body.append(frame);
    const listening = new AbortController();
    const figures = await new Promise<Figures | string>((resolve) => {
      const listen = (event: MessageEvent) => event.source === frame.contentWindow && resolve(event.data);
      addEventListener('message', listen, { signal: listening.signal });
    });
    listening.abort();
    frame.remove();
    if (typeof figures === 'string') throw new Error(figures);
    return figures;
  },
});

export const coldCases: Case[] = [
  {
    id: 'cold',
    title: 'a new page',
    isCall: true,
    rounds: 11,
    metrics: {
      start: {
        label: 'start to first reply',
        unit: 'ms',
        ratio: 'speed',
        targets: { Comlink: { must: 0.4, goal: 0.6 } },
        otherTargets: {},
      },
      calls: {
        label: 'the next 1,100 calls',
        unit: 'ms',
        ratio: 'speed',
        targets: { Comlink: { must: 1 } },
        plainTargets: { Comlink: { must: 0.8 } },
        otherTargets: {},
      },
    },
    contenders: { grainmill: startInNewFrame('grainmill'), Comlink: startInNewFrame('Comlink') },
  },
];
