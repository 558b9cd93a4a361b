import { Grain, type GrainOptions, host } from 'grainmill/worker';

class Account extends Grain {
  static options: GrainOptions<Account> = { autoSave: true, methods: { pay: 'transaction' } };
  state = { cents: 0 };

  async pay(to: string, cents: number) {
    this.state.cents -= cents;
    await this.ctx.grain(Account, to).deposit(cents);
  }

  deposit(cents: number) {
    this.state.cents += cents;
  }

  cents() {
    return this.state.cents;
  }
}

class Bank extends Grain {
  #runs = 0;

  async balances(count: number) {
    const keys = Array.from({ length: count }, (_, key) => `${key}`);
    return Promise.all(keys.map((key) => this.ctx.grain(Account, key).cents()));
  }

  async total(count: number) {
    const runs = ++this.#runs;
    return { runs, cents: (await this.balances(count)).reduce((sum, cents) => sum + cents) };
  }
}

export default host({ grains: { Account, Bank } });
