// The seed of a runtime that was given none, and how a failed test comes to print it.

import { anInteger, checkValue } from '../base/options.js';
import {
  currentVitestTask,
  environmentVariable,
  onFailedExit,
  type RunnerTask,
  randomSeed,
} from '../platform/ambient.js';

export const aSeed = anInteger(0, Number.MAX_SAFE_INTEGER);

/** One for all runtimes, or the variable could not replay a test that starts two. */
let drawn: number | undefined;
let latest: number | undefined;

function printSeed(): void {
  console.error(`grainmill: to replay this run, set GRAINMILL_SEED=${latest}`);
}

function printIfFails(task: RunnerTask): void {
  if (task.tasks) for (const each of task.tasks) printIfFails(each);
  else if (!task.onFailed?.includes(printSeed)) task.onFailed = [...(task.onFailed ?? []), printSeed];
}

function seedOfVariable(): number | undefined {
  const variable = environmentVariable('GRAINMILL_SEED');
  if (!variable) return undefined;
  const seed = /^\d+$/.test(variable) ? Number(variable) : variable;
  checkValue('The variable GRAINMILL_SEED', seed, aSeed);
  return seed as number;
}

export function defaultSeed(): number {
  drawn ??= randomSeed();
  const seed = seedOfVariable() ?? drawn;
  const task = currentVitestTask();
  if (task) printIfFails(task);
  if (latest === undefined) onFailedExit(printSeed);
  latest = seed;
  return seed;
}
