import type { GrainRef } from 'grainmill';
import type { Cart } from './cycle.js';

export const shop = (cart: GrainRef<Cart>) => ({
  checkout: cart.checkout(),
});
