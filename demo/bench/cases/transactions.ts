import { Dexie } from 'dexie';
import { live, start } from 'grainmill';
import { alone } from '../contenders.js';
import { check, repeat, sleep, times } from '../timing.js';
import type { Case, Contender, Setting } from '../types.js';
import type app from '../workers/bank.js';

const ACCOUNTS = 100;

/** Accounts that hold nothing yet, whose writes wait for the disk. */
interface Bank {
  pay(from: number, to: number, cents: number): Promise<unknown>;
  balances(): Promise<number[]>;
  close(): Promise<unknown>;
}

async function openRuntime() {
  const runtime = await start<typeof app>({
    worker: () => new Worker(new URL('../workers/bank.ts', import.meta.url), { type: 'module' }),
    name: 'bench bank',
    onDiagnostic() {},
    ...alone(),
  });
  await runtime.storage.clear();
  return { runtime, close: () => runtime.storage.clear().then(() => runtime.stop()) };
}

const banks: Record<string, () => Promise<Bank>> = {
  async grainmill() {
    const { runtime, close } = await openRuntime();
    return {
      pay: (from, to, cents) => runtime.grain('Account', `${from}`).pay(`${to}`, cents),
      balances: () => runtime.grain('Bank', '').balances(ACCOUNTS),
      close,
    };
  },
  async Dexie() {
    await Dexie.delete('bench Dexie');
    const database = new Dexie('bench Dexie', { chromeTransactionDurability: 'strict' });
    database.version(1).stores({ accounts: 'id' });
    const accounts = (await database.open()).table<{ id: number; cents: number }>('accounts');
    await accounts.bulkPut(times(ACCOUNTS, (id) => ({ id, cents: 0 })));
    const add = async (id: number, cents: number) =>
      accounts.put({ id, cents: ((await accounts.get(id))?.cents ?? 0) + cents });
    return {
      pay: (from, to, cents) =>
        database.transaction('rw', accounts, () => Promise.all([add(from, -cents), add(to, cents)])),
      balances: async () => (await accounts.toArray()).map(({ cents }) => cents),
      close: () => database.delete(),
    };
  },
};

/** Each batch is `size` transfers at once, between accounts that are drawn alike for every contender. */
async function transferring(open: () => Promise<Bank>, size: number): Promise<Contender> {
  const bank = await open();
  const expected = times(ACCOUNTS, () => 0);
  let seed = 1;
  const draw = (limit: number) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % limit;
  };
  const pay = () => {
    const from = size === 1 ? 0 : draw(ACCOUNTS);
    const to = size === 1 ? 1 : (from + 1 + draw(ACCOUNTS - 1)) % ACCOUNTS;
    expected[from] = (expected[from] ?? 0) - 1;
    expected[to] = (expected[to] ?? 0) + 1;
    return bank.pay(from, to, 1);
  };
  return {
    async sample(boxMs) {
      const time = await repeat(boxMs, size, () => Promise.all(times(size, pay)));
      check(`${await bank.balances()}` === `${expected}`, 'an account has another balance');
      return { time };
    },
    close: bank.close,
  };
}

const eachBank = (size: number) =>
  Object.fromEntries(
    Object.entries(banks).map(([name, open]) => [
      name,
      ({ tiny }: Setting) => transferring(open, tiny ? Math.min(size, 10) : size),
    ]),
  );

async function following({ tiny, cpuOver }: Setting): Promise<Contender> {
  const { runtime, close } = await openRuntime();
  const [count, changes] = tiny ? [10, 2] : [1000, 100];
  const store = live(runtime.grain('Bank', '')).total(count);
  let onChange = () => {};
  const unsubscribe = store.subscribe(() => onChange());
  let cents = 0;
  const catchUp = async () => {
    while (store.current.value?.cents !== cents)
      await new Promise<void>((resolve) => {
        onChange = resolve;
      });
  };
  const runs = () => store.current.value?.runs ?? 0;
  await catchUp();
  return {
    async sample() {
      const [before, began] = [runs(), performance.now()];
      cents += changes;
      await Promise.all(times(changes, (key) => runtime.grain('Account', `${key}`).deposit(1)));
      await catchUp();
      const time = performance.now() - began;
      await sleep(tiny ? 0 : 1000);
      const rested = runs();
      const cpu = (await cpuOver?.(tiny ? 10 : 500))?.content ?? NaN;
      check(runs() === rested, 'it ran while nothing changed');
      return { time, runs: rested - before, cpu };
    },
    close: () => Promise.resolve(unsubscribe()).then(close),
  };
}

export const transactionCases: Case[] = [
  {
    id: 'transfer',
    title: 'a transfer between two accounts',
    metrics: { time: { unit: 'µs', ratio: 'speed', targets: { Dexie: { must: 0.8 } } } },
    contenders: eachBank(1),
  },
  {
    id: 'transfers',
    title: '1,000 transfers at once among 100 accounts',
    rounds: 5,
    budgetMs: 30_000,
    metrics: { time: { unit: 'µs', ratio: 'speed', targets: { Dexie: { must: 3 } } } },
    contenders: eachBank(1000),
  },
  {
    id: 'live-total',
    title: 'a live total of 1,000 grains, of which 100 change at once',
    rounds: 3,
    skipsWarmUp: true,
    metrics: {
      time: { label: 'until it shows', unit: 'ms' },
      runs: { label: 'runs', unit: '' },
      cpu: { label: 'CPU at rest', unit: '%' },
    },
    contenders: { grainmill: following },
  },
];
