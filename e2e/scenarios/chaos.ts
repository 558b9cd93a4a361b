import { expect, scenario } from '../harness/scenario.js';
import { Bank } from './chaos.bank.js';

const FEWEST_ROUNDS = 3;
/** A busy machine gets less done in a round, and may need more of them to meet every fault. */
const MOST_ROUNDS = 20;

scenario(
  'a bank loses nothing under random moves, recalls, aborts, timeouts and worker losses',
  async (t) => {
    const bank = await Bank.open(t.seed, t.name);
    t.defer(() => bank.close());
    while (bank.counts.rounds < (bank.unmet.length > 0 ? MOST_ROUNDS : FEWEST_ROUNDS)) await bank.round();
    expect(bank.unmet).toEqual([]);
  },
  { timeoutMs: 150_000 },
);
