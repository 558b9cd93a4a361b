// Which programs a run of the simulation tries, and how it explains one that fails.

import { inspect } from 'node:util';
import fc from 'fast-check';

export const DEFAULT_SEEDS = 400;
const MOST_SHRINKING_RUNS = 4000;

function setting(name, otherwise?) {
  const text = process.env[name];
  if (text && !/^\d+$/.test(text)) throw new Error(`${name} must be a whole number, not ${text}.`);
  return text ? Number(text) : otherwise;
}

const replayed = setting('GRAINMILL_SEED');
export const first = replayed ?? setting('SIMULATION_FIRST_SEED', 1);
export const count = replayed === undefined ? setting('SIMULATION_SEEDS', DEFAULT_SEEDS) : 1;

const sampling = (seed) => ({ seed, numRuns: 1, unbiased: true });
const ruleOf = (violation) => violation?.split(':')[0];

export const programOf = (programs, seed) => fc.sample(programs, sampling(seed))[0];

/** The shortest program that fast-check finds to break the same rule, with its history. */
export async function explain(programs, runProgram, seed, found, mostRuns = MOST_SHRINKING_RUNS) {
  const rule = ruleOf(found);
  let runs = 0;
  let shortest: { program: unknown; violation?: string; history: unknown } | undefined;
  const keepsRule = async (program) => {
    if (++runs > mostRuns) return true;
    const result = await runProgram(program, seed);
    if (ruleOf(result.violation) !== rule) return true;
    shortest = { program, ...result };
    return false;
  };
  await fc.check(fc.asyncProperty(programs, keepsRule), sampling(seed));
  if (!shortest) return `Seed ${seed} broke guarantee ${rule} once, and not when it was run again.`;
  const { violation, program, history } = shortest;
  const text = inspect(program, { depth: null, breakLength: 400, compact: 3 });
  return `Guarantee ${violation}\nGRAINMILL_SEED=${seed} replays it.\n${text}\n${history}`;
}
