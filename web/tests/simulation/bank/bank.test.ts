import { expect, test } from 'vitest';
import { fakeTheClock } from '../runner.fixture.js';
import { count, DEFAULT_SEEDS, explain, first, programOf } from '../seeds.fixture.js';
import { programs } from './program.fixture.js';
import { runProgram } from './world.fixture.js';

/** Its programs are longer than the others. */
const seeds = process.env.SIMULATION_SEEDS ? count : Math.ceil(count / 2);

function* featuresOf({ operations, troubles, effects, watches, log }) {
  for (const { kind, outcome, name } of operations) {
    yield `${kind} ${outcome}`;
    if (outcome === 'ok' && log.filter((line) => line.includes(`\t${name} runs`)).length > 1) yield 'rerun';
  }
  for (const { kind } of [...troubles, ...effects]) yield kind;
  for (const line of log) yield /the late commit .*/.exec(line)?.[0];
  if (watches.some(({ states }) => states.length > 3)) yield 'followed';
}

const WANTED = [
  ...['ok', 'planned', 'TIMEOUT', 'aborted', 'STORAGE_FAILED', 'STATE_CLEARED'].map(
    (each) => `transfer ${each}`,
  ),
  ...['audit ok', 'read ok', 'deposit ok', 'import ok', 'clear ok', 'rerun', 'followed', 'loss', 'freeze'],
  ...['oneWay', 'callback', 'reminder', 'failsAfter', 'the late commit lands', 'the late commit is refused'],
];

fakeTheClock();

test(`the bank keeps its books in ${seeds} generated programs, from seed ${first}`, {
  timeout: 0,
}, async () => {
  const seen = {};
  for (let seed = first; seed < first + seeds; seed++) {
    const { history, violation } = await runProgram(programOf(programs, seed), seed);
    if (violation) expect.fail(await explain(programs, runProgram, seed, violation, 1000));
    for (const feature of new Set(featuresOf(history))) if (feature) seen[feature] = (seen[feature] ?? 0) + 1;
  }
  if (process.env.SIMULATION_SEEDS) console.log('Programs in which each thing happened:', seen);
  const missing = WANTED.filter((feature) => !seen[feature]);
  if (count >= DEFAULT_SEEDS) expect(missing, 'What never happened').toEqual([]);
});
