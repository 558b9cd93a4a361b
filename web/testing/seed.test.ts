import { expect, onTestFinished, test, vi } from 'vitest';
import { startInProcess } from '../testing.js';
import { Grain, host } from '../worker.js';
import { fakeTimers, seeds, started } from './runtime.fixture.js';

class Ledger extends Grain {
  static options = { persistent: true, movable: true, idleTimeoutMs: 20 };
  state = { total: 0 };
  async add(n) {
    this.state.total += n;
    await this.ctx.writeState();
  }
}

const double = (n) => n * 2;

class Clerk extends Grain {
  async work(n) {
    await this.ctx.delay((n % 2) * 7);
    await this.ctx.grain(Ledger, `${n % 3}`).add(await this.ctx.run(double, [n]));
  }
  deposit() {
    return this.ctx.grain(Account, 'shared').add(1);
  }
  async depositLater() {
    await this.ctx.grain(Clerk, 'manager').approve();
    return this.deposit();
  }
  approve() {}
}

class Account extends Grain {
  static options = { reentrant: true };
  balance = 0;
  async add(n) {
    const before = this.balance;
    await this.ctx.grain(Clerk, 'auditor').approve();
    this.balance = before + n;
    return this.balance;
  }
}

const app = host({ grains: { Ledger, Clerk, Account }, tasks: { double } });

async function traceOf(seed) {
  const runtime = await started(app, { seed, workers: 3 });
  const events = [];
  const endTrace = runtime.trace((batch) => events.push(...batch));
  const calls = Promise.all(seeds(12).map((n) => runtime.grain('Clerk', `${n % 8}`).work(n)));
  await vi.advanceTimersByTimeAsync(1000);
  await calls;
  await runtime.loseWorkerOf(runtime.grain('Clerk', '0'));
  await runtime.grain('Ledger', '0').add(1);
  await endTrace();
  await runtime.stop();
  expect(events.filter(({ kind }) => kind === 'turn').length).toBeGreaterThan(36);
  return events.sort((a, b) => a.at - b.at);
}

test('one seed gives one trace, whatever ran before and whatever the date', async () => {
  fakeTimers();
  const first = [];
  for (const seed of seeds(10)) first.push(await traceOf(seed));
  vi.setSystemTime(0);
  for (const seed of seeds(10).reverse()) expect(await traceOf(seed), `seed ${seed}`).toEqual(first[seed]);
});

test('different seeds give different orders of turns', async () => {
  fakeTimers();
  const orders = new Set();
  for (const seed of [...seeds(9), 2 ** 32, Number.MAX_SAFE_INTEGER])
    orders.add((await traceOf(seed)).map(({ grain, method }) => `${grain}.${method}`).join());
  expect(orders.size).toBe(11);
});

test('some seeds lose an update in a reentrant grain, others do not, and each does so again', async () => {
  fakeTimers();
  async function balanceAfterTwoDeposits(seed) {
    const { grain } = await started(app, { seed });
    await Promise.all(['a', 'b'].map((key) => grain('Clerk', key).approve()));
    await Promise.all([grain('Clerk', 'a').deposit(), grain('Clerk', 'b').depositLater()]);
    return grain('Account', 'shared').add(0);
  }
  const balances = [];
  for (const seed of seeds(30)) balances.push(await balanceAfterTwoDeposits(seed));
  expect(new Set(balances)).toEqual(new Set([1, 2]));
  for (const seed of seeds(30)) expect(await balanceAfterTwoDeposits(seed)).toBe(balances[seed]);
});

test('the option goes before GRAINMILL_SEED, and that before the one seed that was drawn', async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('GRAINMILL_SEED', '');
  expect((await started(app)).seed).toBe((await started(app)).seed);
  vi.stubEnv('GRAINMILL_SEED', '0');
  expect((await started(app)).seed).toBe(0);
  expect((await started(app, { seed: 7 })).seed).toBe(7);
  vi.stubEnv('GRAINMILL_SEED', '1e3');
  await expect(startInProcess(app)).rejects.toMatchObject({
    code: 'INVALID_OPTION',
    message: expect.stringContaining('GRAINMILL_SEED'),
  });
});
