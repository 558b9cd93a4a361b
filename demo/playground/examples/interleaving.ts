import type { GrainOptions } from 'grainmill/worker';
import { Account } from './account.js';

export class InterleavingAccount extends Account {
  static options: GrainOptions<Account> = {
    methods: { balance: 'alwaysInterleave', covers: 'alwaysInterleave' },
  };
}
