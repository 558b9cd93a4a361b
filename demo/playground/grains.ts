import { host } from 'grainmill/worker';
import { Account } from './examples/account.js';
import { Cart, Stock } from './examples/cycle.js';
import { AllowingCart } from './examples/cycle-allowed.js';
import { Sleeper } from './examples/delay.js';
import { InterleavingAccount } from './examples/interleaving.js';
import { ReadOnlyAccount } from './examples/read-only.js';
import { ReentrantAccount } from './examples/reentrant.js';
import { Shop, Wallet } from './examples/undone.js';

export default host({
  grains: {
    Sleeper,
    Account,
    ReadOnlyAccount,
    InterleavingAccount,
    ReentrantAccount,
    Cart,
    AllowingCart,
    Stock,
    Wallet,
    Shop,
  },
});
