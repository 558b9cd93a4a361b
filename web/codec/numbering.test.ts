import { expect, test } from 'vitest';
import { Numbering } from './numbering.js';

test.each([1, 15, 16, 17, 40])('items keep their numbers when the first repeat comes after %i', (count) => {
  const numbering = new Numbering();
  const items = Array.from({ length: 60 }, () => ({}));
  const meet = (some) => some.map((item) => numbering.meet(item));
  for (const order of [items, [...items].reverse()]) {
    expect(meet(order.slice(0, count))).toEqual(Array(count).fill(-1));
    expect(numbering.meet(order[count - 1])).toBe(count - 1);
    expect(meet(order.slice(count))).toEqual(Array(60 - count).fill(-1));
    expect(meet(order)).toEqual([...order.keys()]);
    numbering.clear();
  }
});
