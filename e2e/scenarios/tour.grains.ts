import { Grain, host, withOptions } from 'grainmill/worker';

const square = (n) => n * n;

class Guide extends Grain {
  count = 0;
  add(n) {
    this.count += n;
    return this.count;
  }
  async relay(key, n) {
    return await this.ctx.grain(Guide, key).add(n);
  }
  async squareLater(n) {
    await this.ctx.delay(1);
    return this.ctx.run(square, [n]);
  }
  addToSelf(n) {
    return withOptions(this.ctx.self(), { allowCallChainReentrancy: true }).add(n);
  }
  async *countTo(last, onItem) {
    for (let n = 1; n <= last; n++) {
      onItem(n);
      yield n;
    }
  }
  echo(value) {
    return value;
  }
  async end() {
    self.close();
  }
}

class Ledger extends Grain {
  static options = { persistent: true, movable: true };
  state = { total: 0 };
  async add(n) {
    this.state.total += n;
    await this.ctx.writeState();
    return this.state.total;
  }
}

class Doubler extends Grain {
  static options = { stateless: true };
  async double(n) {
    await this.ctx.delay(0);
    return n * 2;
  }
}

export default host({ grains: { Guide, Ledger, Doubler }, tasks: { square } });
