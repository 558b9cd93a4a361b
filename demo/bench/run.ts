import { actorCases } from './cases/actors.js';
import { callCases } from './cases/calls.js';
import { coldCases } from './cases/cold.js';
import { featureCases } from './cases/features.js';
import { footprintCases } from './cases/footprint.js';
import { pageHealthCases } from './cases/page-health.js';
import { savingCases } from './cases/saving.js';
import { scalingCases } from './cases/scaling.js';
import { schedulingCases } from './cases/scheduling.js';
import { serverCases } from './cases/server.js';
import { tableCases } from './cases/tables.js';
import { tabCases } from './cases/tabs.js';
import { taskCases } from './cases/tasks.js';
import { transactionCases } from './cases/transactions.js';
import { sleep } from './timing.js';
import type { Case, Contender, Driver, Figures, Job, Result } from './types.js';

export const cases: Case[] = [
  ...callCases,
  ...coldCases,
  ...savingCases,
  ...tableCases,
  ...transactionCases,
  ...featureCases,
  ...tabCases,
  ...serverCases,
  ...taskCases,
  ...scalingCases,
  ...pageHealthCases,
  ...footprintCases,
  ...schedulingCases,
  ...actorCases,
];

const ROUNDS = 21;
const BOX_MS = 70;
const BUDGET_MS = 10_000;
/** On two busy cores, V8 takes about this long to finish optimizing. */
const WARM_UP_MS = 1500;
const TINY_BOX_MS = 5;
/** Lets the workers of one contender park before the next begins. */
const PAUSE_MS = 5;

/** Stops waiting for a round when the signal aborts, since one round may take minutes. */
function stoppable(contender: Contender, signal: AbortSignal): Contender {
  const stopped = new Promise<never>((_, reject) =>
    signal.addEventListener('abort', () => reject(signal.reason)),
  );
  stopped.catch(() => {});
  return {
    async sample(boxMs) {
      signal.throwIfAborted();
      return Promise.race([contender.sample(boxMs), stopped]);
    },
    close: () => contender.close?.(),
  };
}

/** A case that is stopped ends as one that failed. */
export async function runCase(job: Job, driver: Partial<Driver> = {}, signal?: AbortSignal): Promise<Result> {
  const chosen = cases.find(({ id }) => id === job.id);
  if (!chosen) throw new Error(`There is no case "${job.id}".`);
  const { id, title, metrics, isCall, contenders } = chosen;
  const { tiny = false, time = 1 } = job;
  const setting = { tiny, cpuOver: driver.cpuOver, startServer: driver.startServer };
  const result: Result = {
    id,
    title,
    metrics,
    isCall,
    subject: Object.keys(contenders)[0] ?? '',
    samples: {},
  };
  const skipped = chosen.obstacle?.(setting);
  if (skipped) return { ...result, skipped };

  // The subject always runs: every ratio needs it.
  const filter = new RegExp(job.contenders ?? '', 'i');
  const entrants = Object.entries(contenders).filter(
    ([name]) => name === result.subject || filter.test(name),
  );
  const boxMs = tiny ? TINY_BOX_MS : (chosen.boxMs ?? BOX_MS) * time;
  const rounds = job.rounds ?? (tiny ? 1 : (chosen.rounds ?? ROUNDS));
  const budgetMs = job.rounds ? Infinity : (chosen.budgetMs ?? BUDGET_MS) * time;
  const opened: { name: string; contender: Contender; samples: Figures[] }[] = [];
  let current = '';
  try {
    for (const [name, open] of entrants) {
      current = name;
      const contender = signal ? stoppable(await open(setting), signal) : await open(setting);
      opened.push({ name, contender, samples: [] });
      if (!chosen.skipsWarmUp) await contender.sample(tiny ? TINY_BOX_MS : WARM_UP_MS);
    }
    await driver.measuring?.(true);
    const end = performance.now() + budgetMs;
    for (let round = 0; round < rounds && (round === 0 || performance.now() < end); round++) {
      const first = round % opened.length;
      for (const { name, contender, samples } of [...opened.slice(first), ...opened.slice(0, first)]) {
        current = name;
        await sleep(PAUSE_MS);
        samples.push(await contender.sample(boxMs));
      }
    }
    await driver.measuring?.(false);
    return { ...result, samples: Object.fromEntries(opened.map(({ name, samples }) => [name, samples])) };
  } catch (error) {
    return { ...result, error: `${current}: ${error}` };
  } finally {
    await Promise.allSettled(opened.map(async ({ contender }) => contender.close?.()));
  }
}
