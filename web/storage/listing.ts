// Code that lists the stored keys depends also on the grains that were not there. Nothing can hold those still, so a
// transaction or a live value that has listed looks again once it has all the rest.

import type { Listing } from '../calls/detour.js';
import type { Store } from './store.js';

export async function isAsListed(
  host: { openStore(): Store | Promise<Store> },
  listings: Listing[],
): Promise<boolean> {
  if (listings.length === 0) return true;
  const { records } = await host.openStore();
  const looks = listings.map(async ([type, prefix, first, keys]) => {
    const [found] = await records.keys(type, prefix, first);
    return found.length === keys.length && found.every((key, at) => key === keys[at]);
  });
  return (await Promise.all(looks)).every(Boolean);
}
