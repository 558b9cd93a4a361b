import { Grain, host } from 'grainmill/worker';

/** @param {number} n */
const square = (n) => n * n;

class Ledger extends Grain {
  static options = { persistent: true, scheduler: 'storage' };
  state = { total: 0 };

  /** @param {number} amount */
  async set(amount) {
    this.state.total = amount;
    await this.ctx.writeState();
    await this.ctx.readState();
    return this.state.total;
  }
}

class Clerk extends Grain {
  motto() {
    return 'written in a grain';
  }

  /** @param {number} n */
  async book(n) {
    return this.ctx.grain(Ledger, this.ctx.key).set(await this.ctx.run(square, [n]));
  }

  async *count() {
    yield* [1, 2, 3];
  }

  lose() {
    return this.ctx.run(() => {}, []);
  }
}

export default host({ grains: { Clerk, Ledger }, tasks: { square } });
