import { expect, test, vi } from 'vitest';
import { freeze, installFakeClock, pass, timers } from './clock.fixture.js';
import { Countdown, within } from './countdown.js';
import { TimerQueue } from './timer-queue.js';

installFakeClock();

test.each([1, 500, 1234])('a countdown of %i ms rings then, and once', (ms) => {
  const ring = vi.fn();
  new Countdown(timers, ms, ring);
  pass(ms - 1);
  expect(ring).not.toHaveBeenCalled();
  pass(1);
  expect(ring).toHaveBeenCalledOnce();
});

test('time spent frozen does not count', () => {
  const ring = vi.fn();
  new Countdown(timers, 2000, ring);
  pass(1000);
  freeze(3_600_000);
  pass(999);
  expect(ring).not.toHaveBeenCalled();
  pass(501);
  expect(ring).toHaveBeenCalledOnce();
});

test('timers that are always late do not put it off for ever', () => {
  const ring = vi.fn();
  new Countdown(timers, 2000, ring);
  for (let step = 0; step < 5; step++) {
    freeze(60_000);
    pass(500);
  }
  expect(ring).toHaveBeenCalledOnce();
});

test.each([
  [1000, 10_000],
  [60_000, 120_000],
])('in a hidden page whose timers ring every %i ms, 10 s take %i ms', (periodMs, expectedMs) => {
  let [now, due] = [0, () => {}];
  const setTimer = (run) => {
    due = run;
    return { clear() {} };
  };
  const ring = vi.fn();
  new Countdown(
    new TimerQueue({ now: () => now, setTimer, isThrottled: () => true }, expect.fail),
    10_000,
    ring,
  );
  for (let tick = 1; ring.mock.calls.length === 0; tick++) {
    now = tick * periodMs + (tick % 2) * 3;
    due();
  }
  expect(now).toBe(expectedMs);
});

test('within settles as the promise does, or else as expire does', async () => {
  const never = new Promise<string>(() => {});
  await expect(within(timers, 10, Promise.resolve('done'), () => 'late')).resolves.toBe('done');
  await expect(within(timers, 10, Promise.reject('failed'), () => 'late')).rejects.toBe('failed');
  expect(vi.getTimerCount()).toBe(0);
  const late = within(timers, 10, never, () => 'late');
  const thrown = within(timers, 10, never, () => {
    throw new RangeError();
  });
  pass(10);
  await Promise.all([expect(late).resolves.toBe('late'), expect(thrown).rejects.toThrow(RangeError)]);
});
