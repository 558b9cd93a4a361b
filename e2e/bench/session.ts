// One browser showing the benchmark page, and the server that the page takes its jobs from.

import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import sirv from 'sirv';
import type { Driver, Job, Result } from '../../demo/bench/types.js';
import { isolationHeaders } from '../harness/server.js';
import type { OpenBrowser } from './browsers.js';
import { cpuOver, seesCpu } from './cpu.js';
import { startServer } from './server.js';

const PATIENCE_MS = 90_000;
const QUIET_PERCENT = 15;

/** A browser stays busy for a while after it starts, and after it drops a page. */
async function waitForQuiet({ pid }: OpenBrowser, atMostMs: number): Promise<void> {
  if (!seesCpu || pid === undefined) return;
  const end = performance.now() + atMostMs;
  while (performance.now() < end && (await cpuOver(pid, 80)).all > QUIET_PERCENT);
}

export type Launch = (url: string) => Promise<OpenBrowser & Partial<Pick<Driver, 'measuring'>>>;

export interface Session {
  ids: string[];
  callIds: string[];
  threads: number;
  /** Rejects if the page does not answer. The session is then of no further use. */
  run(job: Job): Promise<Result>;
  close(): Promise<void>;
}

export async function openSession(site: string, launch: Launch, isolated: boolean): Promise<Session> {
  const events = new EventEmitter();
  const hear = async (event: string) => {
    try {
      return (await once(events, event, { signal: AbortSignal.timeout(PATIENCE_MS) }))[0];
    } catch {
      throw new Error(`The page did not answer within ${PATIENCE_MS / 1000} s.`);
    }
  };
  let workerd: ReturnType<typeof startServer> | undefined;
  const stopServer = async () => {
    const started = workerd;
    workerd = undefined;
    await (await started)?.stop();
  };
  let waitingJob: Job | undefined;
  const driver: Driver = {
    async hello(page) {
      events.emit('hello', page);
      return { seesCpu: seesCpu && (await browser).pid !== undefined };
    },
    async next() {
      while (!waitingJob) await once(events, 'job');
      const job = waitingJob;
      waitingJob = undefined;
      return job;
    },
    measuring: async (isOn) => (await browser).measuring?.(isOn),
    cpuOver: async (ms) => cpuOver((await browser).pid as number, ms),
    async startServer() {
      workerd ??= startServer(origin());
      return (await workerd).url;
    },
    report: async (result) => void events.emit('report', result),
  };

  const files = sirv(site, { maxAge: 3600, immutable: true });
  const server = createServer(async (request, response) => {
    for (const [name, value] of Object.entries(isolated ? isolationHeaders : {}))
      response.setHeader(name, value);
    const name = request.url?.replace('/driver/', '') ?? '';
    if (!Object.hasOwn(driver, name)) return files(request, response);
    try {
      const answer = await driver[name as keyof Driver]((await json(request)) as never);
      response.end(JSON.stringify(answer ?? null));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const origin = () => `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const greeting = hear('hello');
  const browser = launch(`${origin()}/bench.html?driven`);
  const [page] = await Promise.all([greeting, browser]);
  await waitForQuiet(await browser, 2500);
  return {
    ...page,
    async run(job) {
      await waitForQuiet(await browser, 500);
      waitingJob = job;
      events.emit('job');
      return hear('report').finally(stopServer);
    },
    async close() {
      await (await browser).close();
      server.close().closeAllConnections();
    },
  };
}
