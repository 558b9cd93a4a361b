import { Grain, withOptions } from 'grainmill/worker';

export class Cart extends Grain {
  async checkout(allowCallChainReentrancy: boolean): Promise<string> {
    const stock = this.ctx.grain(Stock, this.ctx.key);
    const options = { allowCallChainReentrancy };
    return await withOptions(stock, options).reserve();
  }

  items() {
    return 3;
  }
}

export class Stock extends Grain {
  async reserve(): Promise<string> {
    const cart = this.ctx.grain(Cart, this.ctx.key);
    const items = await withOptions(cart, { timeoutMs: 2500 }).items();
    return `${items} reserved`;
  }
}
