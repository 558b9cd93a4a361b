// The CPU time of a browser, from Linux's accounts of its threads.

import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CpuUse } from '../../demo/bench/types.js';

export const seesCpu = existsSync('/proc/self/schedstat');

/** Lets the browser finish sending the question. */
const DELAY_MS = 20;

interface Thread {
  nanoseconds: number;
  isContent: boolean;
}

/** Threads and processes may end at any moment. */
function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function readThreads(leader: number): Map<string, Thread> {
  const threads = new Map<string, Thread>();
  for (const pid of readdirSync('/proc').filter((name) => /^\d+$/.test(name))) {
    const read = (file: string) => unlessGone(() => readFileSync(`/proc/${pid}/${file}`, 'utf8')) ?? '';
    const [_state, _parent, _group, session] = read('stat')
      .replace(/^.*\) /s, '')
      .split(' ');
    if (Number(session) !== leader) continue;
    const isContent = /--type=renderer|-contentproc/.test(read('cmdline'));
    for (const id of unlessGone(() => readdirSync(`/proc/${pid}/task`)) ?? []) {
      threads.set(id, { nanoseconds: Number(read(`task/${id}/schedstat`).split(' ')[0]), isContent });
    }
  }
  return threads;
}

export async function cpuOver(pid: number, ms: number): Promise<CpuUse> {
  await sleep(DELAY_MS);
  const began = performance.now();
  const before = readThreads(pid);
  await sleep(ms);
  const elapsedNs = (performance.now() - began) * 1e6;
  if (![...before.values()].some(({ isContent }) => isContent))
    throw new Error('No content process was found.');
  const use = { content: 0, all: 0 };
  for (const [id, { nanoseconds, isContent }] of readThreads(pid)) {
    const percent = (100 * Math.max(0, nanoseconds - (before.get(id)?.nanoseconds ?? 0))) / elapsedNs;
    use.all += percent;
    if (isContent) use.content += percent;
  }
  return use;
}
