import { setImmediate } from 'node:timers/promises';

const MOST_TASKS = 200_000;

export class Violation extends Error {}

/** Lets each tab run so many tasks, or until no thread has anything to do. The clock stands still. */
export async function runThreads(tabs, tasks = Infinity) {
  const schedulers = tabs.map(({ simulation }) => simulation.scheduler);
  const runAll = (isOver) => Promise.all(schedulers.map((scheduler) => scheduler.until(isOver)));
  if (tasks !== Infinity) return void (await runAll((count) => count >= tasks));
  let left = MOST_TASKS;
  do {
    await runAll(() => --left < 0);
    if (left < 0) throw new Violation('4, settling: the threads never come to rest');
    // A chain of promises may outlast the scheduler's wait for it.
    await setImmediate();
  } while (schedulers.some(({ isRunning }) => isRunning));
}
