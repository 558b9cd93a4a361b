import { Grain, type GrainRef, withOptions } from 'grainmill/worker';

export class Cart extends Grain {
  async checkout(): Promise<string> {
    const stock = this.ctx.grain(Stock, this.ctx.key);
    return await stock.reserve(this.ctx.self<Cart>());
  }

  items() {
    return 3;
  }
}

export class Stock extends Grain {
  async reserve(cart: GrainRef<Cart>): Promise<string> {
    const items = await withOptions(cart, { timeoutMs: 2500 }).items();
    return `${items} reserved`;
  }
}
