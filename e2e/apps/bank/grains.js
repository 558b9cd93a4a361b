import { Grain, host } from 'grainmill/worker';

class Account extends Grain {
  static options = { autoSave: true, methods: { pay: 'transaction' } };
  state = { cents: 1000 };
  entries = this.ctx.table('entries');

  async pay(id, to, cents) {
    this.book(id, -cents);
    await this.ctx.grain(Account, to).book(id, cents);
  }

  book(id, cents) {
    this.state.cents += cents;
    this.entries.put(id, cents);
  }

  cents() {
    return this.state.cents;
  }

  async statement() {
    return { cents: this.state.cents, entries: await this.entries.list() };
  }
}

class Bank extends Grain {
  static options = { scope: 'runtime', methods: { audit: 'transaction' } };

  async total(keys) {
    let total = 0;
    for (const key of keys) total += await this.ctx.grain(Account, key).cents();
    return total;
  }

  audit(keys) {
    return Promise.all(keys.map((key) => this.ctx.grain(Account, key).statement()));
  }
}

export default host({ grains: { Account, Bank } });
