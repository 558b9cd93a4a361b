import type { GrainRef } from 'grainmill';
import type { Wallet } from './undone.js';

// Both are sent at once, in this order.
export const buy = (wallet: GrainRef<Wallet>) => ({
  pay: wallet.pay(30),
  balance: wallet.balance(),
});
