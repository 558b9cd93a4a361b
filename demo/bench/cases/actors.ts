// Skynet, and four workloads in the manner of the Savina suite.

import { observer } from 'grainmill';
import {
  alone,
  type BenchRuntime,
  eachPeer,
  keysApart,
  needsTwoWorkers,
  newPeerWorker,
  startPeer,
  startRuntime,
  taskContenders,
  threads,
  withRuntime,
  withWorkers,
} from '../contenders.js';
import { peers } from '../peers.js';
import { check, repeat, times } from '../timing.js';
import type { Case, Contender } from '../types.js';
import { FORK_STEPS, predictChurn, queens, sum } from '../work.js';
import type { Link, Token } from '../workers/peer.js';

async function plainSkynet(first: number, size: number): Promise<number> {
  if (size === 1) return first;
  const part = size / 10;
  return sum(await Promise.all(times(10, (index) => plainSkynet(first + index * part, part))));
}

async function measureSkynet(tiny: boolean, total: (root: string, leaves: number) => Promise<number>) {
  const run = async (root: string, leaves: number) => {
    const began = performance.now();
    check((await total(root, leaves)) === (leaves * (leaves - 1)) / 2, "Skynet's sum");
    return { time: performance.now() - began };
  };
  await run('w', tiny ? 10 : 10_000);
  return run('s', tiny ? 1000 : 1_000_000);
}

const skynet: Case = {
  id: 'skynet',
  title: 'Skynet, 1,000,000 grains',
  rounds: 3,
  budgetMs: 5000,
  skipsWarmUp: true,
  metrics: { time: { unit: 'ms', ratio: 'cost', targets: { 'async functions': { must: 4, goal: 2 } } } },
  contenders: {
    grainmill: async ({ tiny }) => ({
      async sample() {
        const runtime = await startRuntime(tiny ? {} : { memoryBytes: 2 ** 30 });
        try {
          return await measureSkynet(tiny, (root, leaves) => runtime.grain('Skynet', root).total(0, leaves));
        } finally {
          await runtime.stop({ graceMs: 0 });
        }
      },
    }),
    'async functions': async ({ tiny }) => ({
      sample: () => measureSkynet(tiny, (_root, leaves) => plainSkynet(0, leaves)),
    }),
  },
};

const HOPS = 1000;

/** The token gathers each actor's place in the ring, and comes back to `finish`. */
function tokenRace(actors: number, send: () => void) {
  const expected = sum(times(HOPS, (hop) => hop % actors));
  let arrive = (_total: number) => {};
  const sample: Contender['sample'] = async (boxMs) => ({
    time: await repeat(boxMs, HOPS, async () => {
      const total = await new Promise<number>((resolve) => {
        arrive = resolve;
        send();
      });
      check(total === expected, 'the token missed an actor');
    }),
  });
  return { sample, finish: (total: number) => arrive(total) };
}

async function grainRing(runtime: BenchRuntime, keys: string[]): Promise<Contender['sample']> {
  const link = (place: number) => runtime.grain('Link', keys[place % keys.length] as string);
  const { sample, finish } = tokenRace(keys.length, () => void link(0).pass(HOPS, 0));
  for (const place of keys.keys()) {
    await link(place).join(place, keys[(place + 1) % keys.length] as string, observer(finish));
  }
  return sample;
}

async function movableRing(runtime: BenchRuntime, actors: number): Promise<Contender['sample']> {
  const link = (place: number) => runtime.grain('MovableLink', `${place}`);
  const { sample, finish } = tokenRace(actors, () => void link(0).pass(HOPS, 0));
  for (let place = 0; place < actors; place++) await link(place).join(place, `${(place + 1) % actors}`);
  await runtime.grain('Link', 'finish').join(0, 'finish', observer(finish));
  return sample;
}

function workerRing(actors: number): Contender {
  const channels = times(Math.min(actors, threads), () => new MessageChannel());
  const { sample, finish } = tokenRace(actors, () => workers[0]?.postMessage([0, HOPS, 0] satisfies Token));
  const workers = channels.map(({ port1: previous }, index) => {
    const next = (channels[(index + 1) % channels.length] as MessageChannel).port2;
    const worker = newPeerWorker();
    worker.postMessage({ previous, next, actors } satisfies Link, [previous, next]);
    worker.onmessage = ({ data }) => finish(data);
    return worker;
  });
  return withWorkers(workers, sample);
}

const perMessage: Case['metrics'] = { time: { unit: 'µs', ratio: 'speed' } };

const FORKS = 60;
const FORKED_CALLS = FORKS * 20;

function forkJoin(call: (actor: number, seed: number) => Promise<unknown> | undefined): Contender['sample'] {
  const expected = predictChurn(FORK_STEPS);
  return async (boxMs) => ({
    time: await repeat(boxMs, FORKED_CALLS, async (first) => {
      const results = await Promise.all(times(FORKED_CALLS, (index) => call(index % FORKS, first + index)));
      const isRight = results.every((result, index) => result === expected(first + index));
      check(isRight, 'a forked call returned another number');
    }),
  });
}

function solveQueens(tiny: boolean, solve: (size: number, opening: number) => number | PromiseLike<number>) {
  const [size, solutions] = tiny ? [8, 92] : [13, 73_712];
  return async () => {
    const began = performance.now();
    const counts = await Promise.all(times(size * size, (opening) => solve(size, opening)));
    check(sum(counts) === solutions, 'the number of solutions');
    return { time: performance.now() - began };
  };
}

export const actorCases: Case[] = [
  skynet,
  {
    id: 'ping-pong',
    title: 'ping-pong between two workers',
    obstacle: needsTwoWorkers,
    metrics: perMessage,
    contenders: {
      grainmill: () => withRuntime(async (runtime) => grainRing(runtime, await keysApart(runtime, 'Link'))),
      'raw postMessage': async () => workerRing(2),
    },
  },
  {
    id: 'ring',
    title: 'thread ring of 100',
    obstacle: needsTwoWorkers,
    metrics: perMessage,
    contenders: {
      'movable grains': () => withRuntime((runtime) => movableRing(runtime, 100), alone()),
      'plain grains': () => withRuntime((runtime) => grainRing(runtime, times(100, String)), alone()),
      'raw postMessage': async () => workerRing(100),
    },
  },
  {
    id: 'fork-join',
    title: 'fork-join over 60',
    metrics: perMessage,
    contenders: {
      grainmill: () =>
        withRuntime((runtime) => {
          const grains = times(FORKS, (key) => runtime.grain('Plain', `${key}`));
          return forkJoin((actor, seed) => grains[actor]?.fork(seed));
        }),
      ...eachPeer(
        (peer) => {
          const workers = times(threads, () => startPeer({ peer, handler: 'fork' }));
          const calls = workers.map(peers[peer].connect);
          const sample = forkJoin((actor, seed) => calls[actor % threads]?.(seed));
          return withWorkers(workers, sample);
        },
        ['Comlink', 'batched by hand'],
      ),
    },
  },
  {
    id: 'queens',
    title: 'N-queens, 13 × 13',
    metrics: { time: { unit: 'ms', ratio: 'speed' } },
    contenders: {
      ...taskContenders((run, { tiny }) => solveQueens(tiny, (...args) => run('queens', args))),
      'one thread': async ({ tiny }) => ({ sample: solveQueens(tiny, queens) }),
    },
  },
];
