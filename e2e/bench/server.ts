// The benchmark's workerd, and the case whose clients run in Node, since a browser opens at most 255 sockets.

import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { resolveConfig } from 'vite';
import { WebSocket } from 'ws';
import { check, times } from '../../demo/bench/timing.js';
import type { Figures, Job, Result } from '../../demo/bench/types.js';
import type { server } from '../../demo/bench/workers/server.js';
import { fromSources } from '../../vite.config.js';
import { connect, live } from '../../web/client.js';
import { buildServer, CONFIG_FILE } from '../../web/dev/server-build.js';
import { findWorkerd, Workerd } from '../../web/dev/workerd.js';
import { projectPath } from './build.js';

export const SERVER_SCALE_CASE = 'scale-server';
const ROUNDS = 3;
/** Longer than a live value's longest gap between two runs. */
const QUIET_MS = 250;

/** With empty storage. `origin` is that of the page that will connect. */
export async function startServer(
  origin = 'http://localhost',
): Promise<{ url: string; stop(): Promise<void> }> {
  const root = mkdtempSync(join(tmpdir(), 'grainmill-bench-server-'));
  const own = {
    durable_objects: { bindings: [{ name: 'BY_HAND', class_name: 'ByHand' }] },
    migrations: [{ tag: 'by-hand', new_sqlite_classes: ['ByHand'] }],
  };
  writeFileSync(join(root, CONFIG_FILE), JSON.stringify(own));
  const define = { PAGE_ORIGIN: JSON.stringify(origin) };
  const config = await resolveConfig({ configFile: false, root, define, plugins: [fromSources] }, 'build');
  const folder = join(root, 'worker');
  await buildServer({ config, entry: projectPath('demo/bench/workers/server.ts'), folder });
  const workerd = new Workerd({
    program: findWorkerd(projectPath('')),
    config: join(folder, CONFIG_FILE),
    dataFolder: join(root, 'data'),
    onLine: console.error,
  });
  const stop = () => workerd.stop().then(() => rmSync(root, { recursive: true, force: true }));
  return { url: `ws://127.0.0.1:${await workerd.port}`, stop };
}

/** Microseconds for each of `count` things. */
async function timeEach(count: number, work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return ((performance.now() - began) * 1000) / count;
}

async function sample(url: string, grains: number, followers: number, name: string): Promise<Figures> {
  const clients = times(followers + 1, () => connect<typeof server>({ url: `${url}/grains` }));
  const [{ grain }, ...others] = clients as [(typeof clients)[number], ...typeof clients];
  const addToAll = async (count: number) => {
    const counts = await Promise.all(times(grains, (key) => grain('Counter', `${name} ${key}`).add()));
    check(
      counts.every((each) => each === count),
      'a count is not the number of calls',
    );
  };
  let onSeen = (_count?: number) => {};
  const seenByAll = (count: number) =>
    new Promise<void>((resolve) => {
      let left = followers;
      onSeen = (seen) => seen === count && --left === 0 && resolve();
    });
  try {
    await grain('Echo', 'echo').echo(0);
    const first = await timeEach(grains, () => addToAll(1));
    const again = await timeEach(grains, () => addToAll(2));
    for (const other of others)
      live(other.grain('Counter', name))
        .get()
        .subscribe(({ value }) => onSeen(value));
    await seenByAll(0);
    await sleep(QUIET_MS);
    const change = await timeEach(followers, () => Promise.all([seenByAll(1), grain('Counter', name).add()]));
    return { first, again, change };
  } finally {
    for (const client of clients) client.close();
  }
}

export async function measureServerScale({
  tiny,
  rounds = tiny ? 1 : ROUNDS,
}: Omit<Job, 'id'>): Promise<Result> {
  Reflect.set(globalThis, 'WebSocket', WebSocket);
  const loads = { 'ten times the load': 10, 'the usual load': 1 };
  const samples: Result['samples'] = {};
  for (let round = 0; round < rounds; round++)
    for (const [name, factor] of Object.entries(loads)) {
      // A new one each time, or the objects of one sample would be put away during the next.
      const { url, stop } = await startServer();
      const scale = tiny ? factor / 10 : factor;
      try {
        await sample(url, 50, 20, 'warming up');
        samples[name] = [...(samples[name] ?? []), await sample(url, 100 * scale, 50 * scale, 'measured')];
      } finally {
        await stop();
      }
    }
  const metric = (label: string) => ({
    label,
    unit: 'µs',
    ratio: 'cost' as const,
    targets: { 'the usual load': { must: 1.5 } },
  });
  return {
    id: SERVER_SCALE_CASE,
    title: 'a server',
    metrics: {
      first: metric('each of 1,000 or 100 new grains'),
      again: metric('each of them again'),
      change: metric('a change, for each of 500 or 50 followers'),
    },
    subject: 'ten times the load',
    samples,
  };
}
