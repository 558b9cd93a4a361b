// Origin grains. A second runtime of the same name stands for the other tab: they share only locks and channels.

import { wrap } from 'comlink';
import { newFeaturesWorker, startFeatures, withFeatures, withWorkers } from '../contenders.js';
import { check, echoNumbers, times } from '../timing.js';
import type { Case, Contender, Setting } from '../types.js';

const inOwningTab = (type: 'Everywhere' | 'Plain') =>
  withFeatures((runtime) => {
    const grain = runtime.grain(type, 'own');
    const echo = (n: number) => grain.echo(n);
    return async (boxMs) => ({
      single: await echoNumbers(1, boxMs, echo),
      many: await echoNumbers(256, boxMs, echo),
    });
  });

const fromOtherTab = (lanes: number) => async (): Promise<Contender> => {
  const [owner, other] = await Promise.all([startFeatures(), startFeatures()]);
  await owner.grain('Everywhere', 'other').where();
  const grain = other.grain('Everywhere', 'other');
  return {
    async sample(boxMs) {
      const time = await echoNumbers(lanes, boxMs, (n) => grain.echo(n));
      check((await other.inspect()).originGrains.length === 0, 'the calling runtime hosts the grain');
      return { time };
    },
    close: () => Promise.all([owner.stop(), other.stop()]),
  };
};

async function bareChannel(): Promise<Contender> {
  const worker = new Worker(new URL('../workers/broadcast.ts', import.meta.url), { type: 'module' });
  await new Promise((resolve) => worker.addEventListener('message', resolve));
  const channel = new BroadcastChannel('bench by hand');
  const echo = (n: number) =>
    new Promise((resolve) => {
      channel.onmessage = ({ data }) => resolve(data);
      channel.postMessage(n);
    });
  return withWorkers([worker], async (boxMs) => ({ time: await echoNumbers(1, boxMs, echo) }));
}

async function sharedWorker(): Promise<Contender> {
  const { port } = new SharedWorker(new URL('../workers/shared-comlink.ts', import.meta.url), {
    type: 'module',
  });
  const { echo } = wrap<{ echo(n: number): number }>(port);
  return {
    sample: async (boxMs) => ({ time: await echoNumbers(256, boxMs, echo) }),
    close: () => port.close(),
  };
}

let keys = 0;

const failover = withFeatures((runtime) => async () => {
  const workers: Worker[] = [];
  const worker = () => workers[workers.push(newFeaturesWorker()) - 1] as Worker;
  const owner = await startFeatures({ worker });
  const key = `failover ${keys++}`;
  await owner.grain('Everywhere', key).where();
  const grain = runtime.grain('Everywhere', key);
  await grain.where();
  const began = performance.now();
  for (const each of workers) each.terminate();
  // The first call may be handed to the owner that has just gone.
  check((await grain.echo(1).catch(() => grain.echo(1))) === 1, 'the first answer');
  const time = performance.now() - began;
  await owner.stop({ graceMs: 0 });
  return { time };
});

const manyGrains =
  (full: number) =>
  async ({ tiny }: Setting): Promise<Contender> => ({
    async sample() {
      const count = tiny ? full / 100 : full;
      const runtime = await startFeatures({ name: `bench ${keys++}` });
      await runtime.grain('Everywhere', 'first').where();
      const began = performance.now();
      const replies = await Promise.all(
        times(count, (key) => runtime.grain('Everywhere', `${key}`).echo(key)),
      );
      const time = ((performance.now() - began) * 1000) / count;
      check(
        replies.every((reply, key) => reply === key),
        'a reply does not match its call',
      );
      await runtime.stop();
      return { time };
    },
  });

const nearPlain = { 'plain grain': { must: 1.2 } };

export const tabCases: Case[] = [
  {
    id: 'origin-own',
    title: 'an origin grain in its own tab',
    metrics: {
      single: { label: 'one at a time', unit: 'µs', ratio: 'cost', targets: nearPlain },
      many: { label: '256 in flight', unit: 'µs', ratio: 'cost', targets: nearPlain },
    },
    contenders: { 'origin grain': inOwningTab('Everywhere'), 'plain grain': inOwningTab('Plain') },
  },
  {
    id: 'origin-single',
    title: 'from another tab, one call at a time',
    metrics: { time: { unit: 'µs', ratio: 'cost', targets: { BroadcastChannel: { must: 1.3 } } } },
    contenders: { grainmill: fromOtherTab(1), BroadcastChannel: bareChannel },
  },
  {
    id: 'origin-numbers',
    title: 'from another tab, 256 in flight',
    metrics: { time: { unit: 'µs', ratio: 'speed', targets: { 'Comlink, SharedWorker': { must: 10 } } } },
    contenders: { grainmill: fromOtherTab(256), 'Comlink, SharedWorker': sharedWorker },
  },
  {
    id: 'origin-failover',
    title: "from the owner's end to the first answer",
    rounds: 5,
    skipsWarmUp: true,
    metrics: { time: { unit: 'ms', targets: { grainmill: { must: 150 } } } },
    contenders: { grainmill: failover },
  },
  {
    id: 'scale-origin',
    title: 'activate origin grains, for each',
    rounds: 3,
    skipsWarmUp: true,
    metrics: { time: { unit: 'µs', ratio: 'cost', targets: { '1,000': { must: 1.5 } } } },
    contenders: { '10,000': manyGrains(10_000), '1,000': manyGrains(1000) },
  },
];
