import { anInteger, checkValue } from '../base/options.js';
import type { Untyped } from '../calls/types.js';
import type { App } from '../grains/types.js';
import { checkRuntimeOptions } from '../page/settings.js';
import { environmentVariable, randomSeed } from '../platform/ambient.js';
import { simulate } from './simulate.js';
import type { InProcessOptions, InProcessRuntime } from './types.js';

const aSeed = anInteger(0, Number.MAX_SAFE_INTEGER);

function defaultSeed(): number {
  const variable = environmentVariable('GRAINMILL_SEED');
  if (!variable) return randomSeed();
  const seed = /^\d+$/.test(variable) ? Number(variable) : variable;
  checkValue('The variable GRAINMILL_SEED', seed, aSeed);
  return seed as number;
}

/** Runs what `host` returned in this thread, with no Worker, browser or bundler plugin. */
export async function startInProcess<A extends App>(
  app: A,
  options: InProcessOptions = {},
): Promise<InProcessRuntime<A>> {
  checkRuntimeOptions(options, { workers: anInteger(1, 255), seed: aSeed });
  const { runtime } = await simulate(app, options.seed ?? defaultSeed(), options);
  return runtime as InProcessRuntime<Untyped>;
}
