import type { GrainContext } from 'grainmill/worker';
import { Prices } from './grains.js';

export async function report(ctx: Pick<GrainContext, 'grain'>, item: string) {
  return `${item}: ${await ctx.grain(Prices, 'shop').of(item)}`;
}
