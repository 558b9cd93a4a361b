import { withOptions } from 'grainmill/worker';
import { Cart, Stock } from './cycle.js';

export class AllowingCart extends Cart {
  override async checkout(): Promise<string> {
    const stock = this.ctx.grain(Stock, this.ctx.key);
    // The cure: whoever serves this call may call back.
    const allowed = withOptions(stock, { allowCallChainReentrancy: true });
    return await allowed.reserve(this.ctx.self<Cart>());
  }
}
