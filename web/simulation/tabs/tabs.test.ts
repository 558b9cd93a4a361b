import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { runSeed } from './world.fixture.js';

const DEFAULT_SEEDS = 100;

function setting(name, otherwise) {
  const text = process.env[name];
  if (text && !/^\d+$/.test(text)) throw new Error(`${name} must be a whole number, not ${text}.`);
  return text ? Number(text) : otherwise;
}

const replayed = setting('GRAINMILL_SEED');
const first = replayed ?? setting('SIMULATION_FIRST_SEED', 1);
const count = replayed === undefined ? setting('SIMULATION_SEEDS', DEFAULT_SEEDS) : 1;

const WANTED = [
  ...['forwarded call', 'forwarded stream', 'forwarded leave', 'takeover', 'requested', 'stopped'],
  ...['ok', 'aborted', 'WORKER_LOST', 'STOPPED', 'live'],
];

beforeAll(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] }));
afterAll(() => void vi.useRealTimers());

test(`the guarantees hold across tabs in ${count} runs, from seed ${first}`, { timeout: 0 }, async () => {
  const seen = {};
  for (let seed = first; seed < first + count; seed++) {
    const { violation, features, log } = await runSeed(seed);
    if (violation) expect.fail(`Guarantee ${violation}\nGRAINMILL_SEED=${seed} replays it.\n${log}`);
    for (const feature of features) seen[feature] = (seen[feature] ?? 0) + 1;
  }
  if (process.env.SIMULATION_SEEDS) console.log('Runs in which each thing happened:', seen);
  if (count >= DEFAULT_SEEDS) expect(Object.keys(seen)).toEqual(expect.arrayContaining(WANTED));
});
