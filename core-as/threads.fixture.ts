import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import { build, type Rolldown } from 'vite';
import { afterEach } from 'vitest';
import type { Job, Tally } from './thread-entry.fixture.js';

// Node 20 cannot run TypeScript, so the threads get a bundle.
const { output } = (await build({
  configFile: false,
  logLevel: 'error',
  build: {
    ssr: fileURLToPath(new URL('./thread-entry.fixture.ts', import.meta.url)),
    write: false,
    rolldownOptions: { output: { format: 'cjs' } },
  },
})) as Rolldown.RolldownOutput;

const threads = new Map<number, Worker>();

afterEach(async () => {
  await Promise.all([...threads.values()].map((thread) => thread.terminate()));
  threads.clear();
});

/** Runs one job at a time on the test's thread with this index. Rejects if an assertion fails there. */
export async function runOn(index: number, job: Job): Promise<Tally> {
  const thread = threads.get(index) ?? new Worker(output[0].code, { eval: true });
  threads.set(index, thread);
  thread.postMessage(job);
  const [tally] = await once(thread, 'message');
  return tally;
}

export function sum(tallies: Tally[]): Tally {
  const total: Tally = {};
  for (const [event, count] of tallies.flatMap(Object.entries)) total[event] = (total[event] ?? 0) + count;
  return total;
}
