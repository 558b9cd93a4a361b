import type { GrainRef } from 'grainmill';
import type { Account } from './account.js';

// All four are sent at once, in this order.
export const bank = (account: GrainRef<Account>) => ({
  deposit: account.deposit(100),
  balance: account.balance(),
  covers: account.covers(50),
  withdraw: account.withdraw(30),
});
