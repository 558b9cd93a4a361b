import { Grain, host } from 'grainmill/worker';
import { classes, Price } from './tour-calls.helpers.js';

class Till extends Grain {
  static options = { autoSave: true };
  state = { prices: new Map(), count: 0 };
  add(name, price) {
    this.state.prices.set(name, price.plus(1));
  }
  prices() {
    return this.state.prices;
  }
  ring() {
    this.state.count++;
  }
  count() {
    return this.state.count;
  }
  async *describe(getToken) {
    yield [this.ctx.config.origin.host, await getToken(new Price(1))];
    yield await this.ctx.grain(Till, 'far').trace();
  }
  trace() {
    return this.ctx.requestContext;
  }
  end() {
    self.close();
  }
}

const check = (call, next) => {
  if (!call.context.user) throw new Error('Sign in first.');
  return next();
};
const stamp = (call, next) => {
  call.context.via = 'worker';
  return next();
};

export default host({ grains: { Till }, classes, filters: { incoming: [check], outgoing: [stamp] } });
