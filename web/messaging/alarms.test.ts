import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { Alarm, ringDue, sleep } from './alarms.js';
import { freeze, installFakeClock, pass } from './clock.fixture.js';

installFakeClock();

const seed = Number(process.env.SEED ?? 1);
const options = { timeout: 60_000 };

test('alarms ring on time, in the order set on a tie, behind one timer', options, () => {
  const step = fc.record({ which: fc.nat(15), ms: fc.option(fc.nat(30)), wait: fc.nat(3) });
  const property = fc.property(fc.array(step, { size: 'medium' }), (steps) => {
    const rung: [number, number][] = [];
    const alarms = Array.from({ length: 16 }, (_, which) => new Alarm(() => rung.push([which, Date.now()])));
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
      if (ms === null) alarms[which]?.clear();
      else alarms[which]?.set(ms);
      expectRinging(wait);
    }
    expectRinging(30);
  });
  fc.assert(property, { seed });
});

test('an alarm may be further away than a timer can be, or never', () => {
  const ring = vi.fn();
  const alarm = new Alarm(ring);
  alarm.set(2 ** 32);
  pass(2 ** 32 - 1);
  expect(ring).not.toHaveBeenCalled();
  pass(1);
  expect(ring).toHaveBeenCalledOnce();
  alarm.set(1);
  alarm.set(Infinity);
  expect(alarm.isSet).toBe(false);
});

test('an alarm that throws is reported, and the next still rings', () => {
  const [report, ring, error] = [vi.fn(), vi.fn(), new Error('broken')];
  vi.stubGlobal('reportError', report);
  new Alarm(() => {
    throw error;
  }).set(1);
  new Alarm(ring).set(1);
  pass(1);
  expect(report).toHaveBeenCalledExactlyOnceWith(error);
  expect(ring).toHaveBeenCalledOnce();
});

test('a busy thread rings alarms without the timer, a few milliseconds at a time', () => {
  const ring = vi.fn(() => freeze(1));
  for (let count = 0; count < 10; count++) new Alarm(ring).set(5);
  freeze(5);
  ringDue(performance.now());
  expect(ring).toHaveBeenCalledTimes(3);
  vi.runAllTimers();
  expect(ring).toHaveBeenCalledTimes(10);
});

test('sleep ends on time, or with the reason of its signal', async () => {
  const slept = sleep(10);
  pass(10);
  await expect(slept).resolves.toBeUndefined();
  const controller = new AbortController();
  const aborted = sleep(10, controller.signal);
  controller.abort('enough');
  await expect(aborted).rejects.toBe('enough');
  await expect(sleep(10, controller.signal)).rejects.toBe('enough');
});
