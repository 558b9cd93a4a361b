import assert from 'node:assert/strict';
import fc from 'fast-check';
import { test } from 'vitest';
import { Fifo } from './fifo.js';

const seed = Number(process.env.SEED ?? 1);
const options = { timeout: 60_000 };

test('items leave in the order that they came, through emptying and compaction', options, () => {
  const count = fc.oneof(fc.nat(3), fc.nat(3000));
  const property = fc.property(fc.array(fc.tuple(count, count)), (bursts) => {
    const fifo = new Fifo<number>();
    let pushed = 0;
    let shifted = 0;
    for (const [pushes, shifts] of bursts) {
      for (let index = 0; index < pushes; index++) fifo.push(pushed++);
      for (let index = 0; index < shifts; index++) {
        const expected = shifted < pushed ? shifted++ : undefined;
        assert.equal(fifo.peek(), expected);
        assert.equal(fifo.shift(), expected);
      }
      assert.equal(fifo.length, pushed - shifted);
    }
  });
  fc.assert(property, { seed });
});
