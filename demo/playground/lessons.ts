import type { Runtime } from 'grainmill';
import { bank } from './examples/account-calls.js';
import { shop } from './examples/cycle-calls.js';
import { sleep } from './examples/delay-calls.js';
import { buy } from './examples/undone-calls.js';
import type app from './grains.js';

export interface Lesson {
  title: string;
  story: string;
  /** In examples/. */
  files: string[];
  /** A row each. One that the page does not call is called by the row above. */
  methods: string[];
  expectedMs: number;
  /** The page's calls, by method. */
  run(
    runtime: Runtime<typeof app>,
    key: string,
    log: (line: string) => void,
  ): Record<string, Promise<unknown>>;
}

type AccountType = Extract<keyof (typeof app)['grains'], `${string}Account`>;

const banking = (type: AccountType, ...files: string[]): Omit<Lesson, 'title' | 'story'> => ({
  files: [...files, 'account-calls.ts', 'account.ts'],
  methods: ['deposit', 'balance', 'covers', 'withdraw'],
  expectedMs: 1300,
  run: (runtime, key) => bank(runtime.grain(type, key)),
});

const shopping = (type: 'Cart' | 'AllowingCart', ...files: string[]): Omit<Lesson, 'title' | 'story'> => ({
  files: [...files, 'cycle.ts', 'cycle-calls.ts'],
  methods: ['checkout', 'reserve', 'items'],
  expectedMs: type === 'Cart' ? 2800 : 1,
  run: (runtime, key) => shop(runtime.grain(type, key)),
});

export const LESSONS: Lesson[] = [
  {
    title: 'Two turns',
    story:
      'An await cuts a request into turns. This one runs, gives its worker up for a second, and runs again. No two turns of a grain ever overlap, so it needs no locks.',
    files: ['delay.ts', 'delay-calls.ts'],
    methods: ['delayExecution'],
    expectedMs: 1100,
    run: (runtime, key, log) => sleep(runtime.grain('Sleeper', key), log),
  },
  {
    title: 'Ordinary',
    story:
      'By default a request has the grain to itself until it ends, even while it awaits. Four calls sent together run one after another, and the account ends at 70.',
    ...banking('Account'),
  },
  {
    title: 'Read-only',
    story:
      'The same four calls, with two marked read-only. The readers share the grain with each other but with no writer: the same answers, sooner.',
    ...banking('ReadOnlyAccount', 'read-only.ts'),
  },
  {
    title: 'Interleaving',
    story:
      'An interleaving method waits for nobody. The readers start while the deposit is still under way, and so they see the account as it was before it. The writers still queue.',
    ...banking('InterleavingAccount', 'interleaving.ts'),
  },
  {
    title: 'Reentrant',
    story:
      'A reentrant grain starts every request at once. That is fastest, but state may change at any await: both writers read 0, and the deposit is lost.',
    ...banking('ReentrantAccount', 'reentrant.ts'),
  },
  {
    title: 'A cycle',
    story:
      'The cart calls the stock, which calls the cart, which is still busy. After a second the runtime finds the cycle and names each call in it. The timeout names them too.',
    ...shopping('Cart'),
  },
  {
    title: 'The cycle, allowed',
    story:
      'With allowCallChainReentrancy the cart admits calls from those who serve its own call, and from nobody else. The same chain now ends at once.',
    ...shopping('AllowingCart', 'cycle-allowed.ts'),
  },
  {
    title: 'A transaction, undone',
    story:
      'The wallet takes 30 off its 100, and then the shop refuses the money. Because pay is a transaction, the error undoes all that it changed. The reader waits for the outcome, and sees 100, never 70.',
    files: ['undone.ts', 'undone-calls.ts'],
    methods: ['pay', 'receive', 'balance'],
    expectedMs: 700,
    run: (runtime, key) => buy(runtime.grain('Wallet', key)),
  },
];
