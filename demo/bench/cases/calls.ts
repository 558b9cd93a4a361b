import {
  alone,
  type BenchRuntime,
  eachPeer,
  echoContenders,
  keysApart,
  needsTwoWorkers,
  startPeer,
  withRuntime,
  withWorkers,
} from '../contenders.js';
import { type Call, peers } from '../peers.js';
import { check, echoNumbers, keepInFlight, times } from '../timing.js';
import type { Case, Metric } from '../types.js';

const perCall = (
  targets: Metric['targets'],
  plainMust?: number,
  otherTargets?: Metric['targets'],
): Case['metrics'] => ({
  time: { unit: 'µs', ratio: 'speed', targets, plainTargets: { Comlink: { must: plainMust } }, otherTargets },
});

const callOther = (runtime: BenchRuntime, caller: string, callee: string) => async (boxMs: number) => ({
  time: await runtime.grain('Plain', caller).callOther(callee, boxMs),
});

const makeRow = (id: number) => ({ id, name: `item ${id}`, price: id + 0.25, inStock: id % 2 === 0 });
type Row = ReturnType<typeof makeRow>;

const isRow = (row: Row, id: number) =>
  row.id === id && row.name === `item ${id}` && row.price === id + 0.25 && row.inStock === (id % 2 === 0);

/** One call at a time, with the clock stopped while a payload is built and its echo is checked. */
function echoLarge<T>(build: (n: number) => T, isRight: (reply: T, n: number) => boolean) {
  return async (echo: Call, boxMs: number) => {
    const end = performance.now() + boxMs;
    let calls = 0;
    let spentMs = 0;
    do {
      const payload = build(calls);
      const began = performance.now();
      const reply = (await echo(payload)) as T;
      spentMs += performance.now() - began;
      check(
        (reply !== payload || typeof reply === 'string') && isRight(reply, calls++),
        'an echo is not a copy of its payload',
      );
    } while (performance.now() < end);
    return { time: (spentMs * 1000) / calls };
  };
}

const ROWS = 1000;
const BYTES = 512 * 1024;

function makeBytes(n: number): Uint8Array {
  const words = new Int32Array(BYTES / 4);
  for (let index = 0; index < words.length; index++) words[index] = Math.imul(n + index, 0x9e3779b1);
  return new Uint8Array(words.buffer);
}

function areBytes(bytes: Uint8Array, n: number): boolean {
  const words = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
  for (let index = 0; index < words.length; index++) {
    if (words[index] !== Math.imul(n + index, 0x9e3779b1)) return false;
  }
  return bytes.length === BYTES;
}

const TEXT_UNITS = 100_000;
const PROSE = 'Grain goes in at the top, and flour comes out below. '.repeat(2000);
/** Joined, so that it is a flat string before the clock starts. */
const makeText = (n: number) => [`${n} `, PROSE.slice(0, TEXT_UNITS - `${n} `.length)].join('');

interface Tree {
  id: number;
  label: string;
  children: Tree[];
}

const makeTree = (id: number, depth = 5): Tree => ({
  id,
  label: `node ${id}`,
  children: times(depth > 0 ? 3 : 0, (index) => makeTree(id * 3 + index + 1, depth - 1)),
});
const makeWords = (n: number) => times(5000, (index) => `word ${n + index}`);

const echoJson = (build: (n: number) => unknown) =>
  echoLarge(build, (reply, n) => JSON.stringify(reply) === JSON.stringify(build(n)));

/** The mean, since a page that is not isolated has a clock of 100 µs steps. */
async function echoInEachFrame(echo: Call, boxMs: number) {
  const end = performance.now() + boxMs;
  let calls = 0;
  let spentMs = 0;
  do {
    await new Promise(requestAnimationFrame);
    const began = performance.now();
    check((await echo(calls)) === calls++, 'a reply does not match its call');
    spentMs += performance.now() - began;
  } while (performance.now() < end);
  return { time: (spentMs * 1000) / calls };
}

export const callCases: Case[] = [
  {
    id: 'single',
    title: 'page → grain, one call at a time',
    isCall: true,
    metrics: perCall({ Comlink: { must: 10, goal: 50 } }, 0.9),
    contenders: echoContenders(async (echo, boxMs) => ({ time: await echoNumbers(1, boxMs, echo) })),
  },
  {
    id: 'numbers',
    title: '256 in flight, a number',
    isCall: true,
    metrics: perCall({ Comlink: { must: 25, goal: 70 }, 'batched by hand': { must: 1, goal: 2 } }, 20, {
      Comlink: { must: 1 },
      'batched by hand': { must: 0.8, goal: 1.2 },
    }),
    contenders: echoContenders(async (echo, boxMs) => ({ time: await echoNumbers(256, boxMs, echo) })),
  },
  {
    id: 'objects',
    title: '256 in flight, a small object',
    isCall: true,
    metrics: perCall({ Comlink: { must: 6, goal: 20 }, 'batched by hand': { must: 1.2, goal: 2.5 } }),
    contenders: echoContenders(async (echo, boxMs) => ({
      time: await keepInFlight(256, boxMs, (n) => echo(makeRow(n)) as Promise<Row>, isRow),
    })),
  },
  {
    id: 'grain-to-grain',
    title: 'grain → grain on another worker, one at a time',
    isCall: true,
    obstacle: needsTwoWorkers,
    metrics: perCall({ Comlink: { must: 35, goal: 100 } }),
    contenders: {
      grainmill: () =>
        withRuntime(async (runtime) => callOther(runtime, ...(await keysApart(runtime, 'Plain')))),
      ...eachPeer(
        (peer) => {
          const { port1, port2 } = new MessageChannel();
          const callee = startPeer({ peer, handler: 'echo', port: port1 });
          const caller = startPeer({ peer, handler: 'callNext', next: port2 });
          const callNext = peers.Comlink.connect(caller);
          return withWorkers([caller, callee], async (boxMs) => ({
            time: (await callNext(boxMs)) as number,
          }));
        },
        ['Comlink', 'birpc', 'raw postMessage'],
      ),
    },
  },
  {
    id: 'same-worker',
    title: 'grain → grain on the same worker, one at a time',
    obstacle: needsTwoWorkers,
    metrics: { time: { unit: 'µs', ratio: 'speed', targets: { 'another worker': { must: 3, goal: 6 } } } },
    contenders: {
      'the same worker': () =>
        withRuntime((runtime) => callOther(runtime, 'a', 'b'), {
          ...alone(),
          schedulers: { default: { maxConcurrency: 1 } },
        }),
      'another worker': () =>
        withRuntime(async (runtime) => callOther(runtime, ...(await keysApart(runtime, 'Plain'))), alone()),
    },
  },
  {
    id: 'frame',
    title: 'one call in each animation frame',
    isCall: true,
    boxMs: 170,
    metrics: perCall({ Comlink: { must: 0.85, goal: 1.2 } }, 0.9),
    contenders: echoContenders(echoInEachFrame, ['Comlink']),
  },
  {
    id: 'text',
    title: 'echo 100 kB of text',
    isCall: true,
    metrics: perCall({ Comlink: { must: 1 } }, 0.9),
    contenders: echoContenders(
      echoLarge(makeText, (text, n) => text === makeText(n)),
      ['Comlink'],
    ),
  },
  {
    id: 'tree',
    title: 'echo a tree of 364 nodes',
    isCall: true,
    metrics: perCall({ Comlink: { goal: 3 } }),
    contenders: echoContenders(echoJson(makeTree), ['Comlink']),
  },
  {
    id: 'words',
    title: 'echo 5,000 short strings',
    isCall: true,
    metrics: perCall({ Comlink: { goal: 3 } }),
    contenders: echoContenders(echoJson(makeWords), ['Comlink']),
  },
  {
    id: 'rows',
    title: 'echo 1,000 rows of four fields',
    isCall: true,
    metrics: perCall({ Comlink: { must: 1.5, goal: 3 } }),
    contenders: echoContenders(
      echoLarge(
        (n) => times(ROWS, (index) => makeRow(n * ROWS + index)),
        (rows, n) => rows.length === ROWS && rows.every((row, index) => isRow(row, n * ROWS + index)),
      ),
    ),
  },
  {
    id: 'bytes',
    title: 'echo 512 KiB of bytes, copied',
    isCall: true,
    metrics: perCall({ Comlink: { must: 1.3, goal: 2.5 } }, 0.9),
    contenders: echoContenders(echoLarge(makeBytes, areBytes)),
  },
];
