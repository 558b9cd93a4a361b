import type { GrainOptions } from 'grainmill/worker';
import { Account } from './account.js';

export class ReentrantAccount extends Account {
  static options: GrainOptions<Account> = {
    reentrant: true,
  };
}
