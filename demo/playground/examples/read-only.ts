import type { GrainOptions } from 'grainmill/worker';
import { Account } from './account.js';

export class ReadOnlyAccount extends Account {
  static options: GrainOptions<Account> = {
    methods: { balance: 'readOnly', covers: 'readOnly' },
  };
}
