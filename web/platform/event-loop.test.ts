import { setImmediate } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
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

test.each([
  ['the end of its wait', (_loop, endWait) => endWait()],
  ['a new call', (loop) => loop.expect()],
])('a loop that is woken within an event by %s works in a task of its own', async (_, wake) => {
  const [waits, tasks] = [[], []];
  const platform = {
    stopwatch: { now: () => 0 },
    taskSource: (run) => ({ request: () => tasks.push(run) }),
    isInEvent: () => true,
  };
  const work = { step: vi.fn(() => NOTHING), expectsMore: () => false };
  const parking = { maySpin: () => true, park: (endWait) => waits.push(endWait) > 0, unpark() {} };
  const loop = new EventLoop(platform, work, parking, 3);
  loop.resume();
  work.step.mockClear();

  wake(loop, waits[0]);
  await setImmediate();
  expect(work.step).not.toHaveBeenCalled();
  tasks[0]();
  expect(work.step).toHaveBeenCalledOnce();
});
