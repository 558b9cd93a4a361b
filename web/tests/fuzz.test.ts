import fc from 'fast-check';
import { expect, test } from 'vitest';
import * as F from '../codec/format.js';
import { encode, sourceOf, toCopy } from '../codec/index.js';
import { vet } from '../codec/vet.js';
import { targets } from './fuzz.fixture.js';

/** Bytes that are tags or long counts lead further than others. */
const aByte = fc.oneof(
  fc.integer({ min: 0, max: 255 }),
  fc.integer({ min: F.UTF8, max: F.INSTANCE }),
  fc.constantFrom(0, 1, 127, 255),
);

const mutationsOf = (samples, keepsLength) =>
  fc
    .tuple(
      fc.constantFrom(...samples),
      fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.array(aByte, { maxLength: 5 })), {
        minLength: 1,
        maxLength: 3,
      }),
    )
    .map(([sample, edits]) => {
      const bytes = [...sample];
      for (const [at, removed, added] of edits)
        bytes.splice(at % bytes.length, keepsLength ? added.length : removed, ...added);
      return new Uint8Array(bytes);
    });

for (const [name, numRuns] of [
  ['values', 10_000],
  ['frames', 300],
])
  test(`${name} that are mutated cause no hang, crash, pollution or outsized allocation`, async () => {
    const { samples, run } = targets[name];
    for (const sample of samples()) expect(await run(sample)).toBe(true);
    const outcomes = { true: 0, false: 0 };
    const property = fc.asyncProperty(mutationsOf(samples(), name === 'frames'), async (bytes) => {
      outcomes[await run(bytes)]++;
    });
    await fc.assert(property, { numRuns, seed: 1 });
    expect(Math.min(outcomes.true, outcomes.false)).toBeGreaterThan(numRuns / 20);
  });

const check = (bytes) => () => vet(sourceOf(new Uint8Array(bytes)), 0, bytes.length);
const bytesOf = (value) => toCopy(encode(value, 'value', { longestInline: Infinity })).bytes;
const key = (text) => [F.NEW_KEY, ...bytesOf(text)];
const times = (length, make) => Array.from({ length }, make);
const HUGE = [255, 255, 255, 15];

test('whatever the encoder writes within the limits passes', () => {
  const options = {
    withBigInt: true,
    withBoxedValues: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withTypedArray: true,
    withSparseArray: true,
  };
  const property = fc.property(fc.anything({ ...options, stringUnit: 'binary' }), (value) =>
    check(bytesOf(value))(),
  );
  fc.assert(property, { numRuns: 500, seed: 1 });
});

test.each([
  ['an array that is longer than its bytes', () => [F.ARRAY, ...HUGE], /holes/],
  ['a vast array of holes', () => [F.KEYED_ARRAY, ...HUGE, 0], /holes/],
  [
    'an array that is given a length',
    () => [F.KEYED_ARRAY, 0, ...key('length'), ...bytesOf(3e7), 0],
    /malformed/,
  ],
  ['an element past the end', () => [F.KEYED_ARRAY, 0, ...key('4000000000'), F.NULL, 0], /malformed/],
  ['a text that is longer than its bytes', () => [F.UTF8, ...HUGE, 0], /malformed/],
  ['a set without its items', () => [F.SET, ...HUGE], /malformed/],
  [
    'a view that is another global',
    () => [F.VIEW, ...key('Function'), F.BUFFER, 0, 0, 128, 128],
    /malformed/,
  ],
  ['a view of a length', () => [F.VIEW, ...key('Uint8Array'), ...bytesOf(2e9), 128, 128], /malformed/],
  ['a leaf that was not sent', () => [F.FOREIGN, 0], /malformed/],
  ['bytes after the value', () => [F.NULL, F.NULL], /malformed/],
  ['deep nesting', () => times(100_000, () => [F.ARRAY, 1]).flat(), /nested more than 256/],
  ['too many objects', () => bytesOf(times(200_001, () => ({}))), /more than 200000 objects/],
  ['too many patterns', () => bytesOf(times(1001, () => /a/)), /more than 1000 errors/],
  ['a vast bigint', () => bytesOf(10n ** 5000n), /bigint/],
  [
    'parts that double at each level',
    () => bytesOf(times(40).reduce((half) => [half, half], [])),
    /repeated parts/,
  ],
  [
    'one long name many times',
    () => bytesOf(times(400, () => ({ ['k'.repeat(100_000)]: 1 }))),
    /repeated parts/,
  ],
])('%s is refused before it is decoded', (_title, make, message) => {
  expect(check(make())).toThrow(message);
});
