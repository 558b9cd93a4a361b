import { expect, test } from 'vitest';
import { EventLoop, NOTHING } from './event-loop.js';

/** A loop with no work and no free core, once it has parked. */
function parked(coalescingMs) {
  const platform = { stopwatch: { now: () => 0 }, taskSource: () => ({}) };
  const work = { step: () => NOTHING, expectsMore: () => true, coalescingMs: () => coalescingMs };
  const loop = new EventLoop(platform, work, { maySpin: () => false, park: () => true, unpark() {} }, 3);
  loop.resume();
  expect(loop.isParked).toBe(true);
  return loop;
}

test.each([
  ['leaves a loop parked that its reply will wake', 0, true],
  ['ends a park for a set time, which its reply would not', 4, false],
])('a new call %s', (_, coalescingMs, isParked) => {
  const loop = parked(coalescingMs);
  loop.expect();
  expect(loop.isParked).toBe(isParked);
});
