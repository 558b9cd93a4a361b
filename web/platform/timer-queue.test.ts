import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { freeze, installFakeClock, pass, timers as queue, reported } from './clock.fixture.js';
import { Timer } from './timer-queue.js';

installFakeClock();

const seed = Number(process.env.SEED ?? 1);
const options = { timeout: 60_000 };

test('timers ring on time, in the order set on a tie, behind one timer', options, () => {
  const step = fc.record({ which: fc.nat(15), ms: fc.option(fc.nat(30)), wait: fc.nat(3) });
  const property = fc.property(fc.array(step, { size: 'medium' }), (steps) => {
    const rung: [number, number][] = [];
    const timers = Array.from(
      { length: 16 },
      (_, which) => new Timer(queue, () => rung.push([which, Date.now()])),
    );
    const due = new Map<number, number>();
    const expectRinging = (ms: number) => {
      pass(ms);
      const expected = [...due].filter(([, at]) => at <= Date.now()).sort((a, b) => a[1] - b[1]);
      for (const [which] of expected) due.delete(which);
      expect(rung.splice(0)).toEqual(expected);
      expect(vi.getTimerCount()).toBe(Math.min(due.size, 1));
    };
    for (const { which, ms, wait } of steps) {
      due.delete(which);
      if (ms !== null) due.set(which, Date.now() + ms);
      if (ms === null) timers[which]?.clear();
      else timers[which]?.set(ms);
      expectRinging(wait);
    }
    expectRinging(30);
  });
  fc.assert(property, { seed });
});

test('a timer may be further away than a browser timer can be, or never', () => {
  const ring = vi.fn();
  const timer = new Timer(queue, ring);
  timer.set(2 ** 32);
  pass(2 ** 32 - 1);
  expect(ring).not.toHaveBeenCalled();
  pass(1);
  expect(ring).toHaveBeenCalledOnce();
  timer.set(1);
  timer.set(Infinity);
  expect(timer.isSet).toBe(false);
});

test('a timer that throws is reported, and the next still rings', () => {
  const [ring, error] = [vi.fn(), new Error('broken')];
  new Timer(queue, () => {
    throw error;
  }).set(1);
  new Timer(queue, ring).set(1);
  pass(1);
  expect(reported).toHaveBeenCalledExactlyOnceWith(error);
  expect(ring).toHaveBeenCalledOnce();
});

test('a busy thread rings timers without the timer, a few milliseconds at a time', () => {
  const ring = vi.fn(() => freeze(1));
  for (let count = 0; count < 10; count++) new Timer(queue, ring).set(5);
  freeze(5);
  queue.ringDue(performance.now());
  expect(ring).toHaveBeenCalledTimes(3);
  vi.runAllTimers();
  expect(ring).toHaveBeenCalledTimes(10);
});

test('sleep ends on time, or with the reason of its signal', async () => {
  const slept = queue.sleep(10);
  pass(10);
  await expect(slept).resolves.toBeUndefined();
  const controller = new AbortController();
  const aborted = queue.sleep(10, controller.signal);
  controller.abort('enough');
  await expect(aborted).rejects.toBe('enough');
  await expect(queue.sleep(10, controller.signal)).rejects.toBe('enough');
});
