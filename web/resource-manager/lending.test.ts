import { describe, expect, test, vi } from 'vitest';
import { TICK_MS } from './demand.js';
import { FALL_MS, installFakeClock, nth, pass, policy, setUp, threadsOf } from './scheduler.fixture.js';

installFakeClock();

describe('lending', () => {
  test('backlog reaches every idle thread within a microtask, and the owner keeps its roots', async () => {
    const [, a, b] = setUp(8, {}, {});
    a.saturate(100);
    await Promise.resolve();
    expect(threadsOf(a.loans)).toEqual(threadsOf(b.owned));
    expect(b.owned).toHaveLength(4);
  });

  test("an owner's waking recalls that loan alone within a microtask, fixed or not", async () => {
    const [, a, b] = setUp(8, {}, {});
    a.saturate(100);
    await pass();
    for (const root of a.loans) root.fixed = true;
    a.takeEvents();
    const root = nth(b.owned, 1);
    root.activate();
    await Promise.resolve();
    expect(a.takeEvents()).toEqual([['remove', [root.hardwareThread]]]);

    root.deactivate();
    await pass(FALL_MS);
    expect(a.takeEvents()).toEqual([['add', [root.hardwareThread]]]);
  });

  test('lends no more than the demand, or than the maximum', async () => {
    const [, a, b] = setUp(16, policy(1, 7), {});
    expect([a.owned.length, b.owned.length]).toEqual([5, 11]);
    a.saturate(1);
    await pass();
    expect(a.loans).toHaveLength(1);
    a.saturate(100);
    await pass();
    expect(a.loans).toHaveLength(2);
  });

  test('a lent thread carries as many roots as the factor', async () => {
    const [, a, b] = setUp(2, policy(1, 4, 2), {});
    a.saturate(100);
    await pass();
    expect(threadsOf(a.loans)).toEqual([...threadsOf(b.owned), ...threadsOf(b.owned)]);
  });

  test('borrowers divide in proportion, without waiting for a slow return', async () => {
    const [, a, b] = setUp(12, {}, {}, {});
    a.returnsAtOnce = false;
    a.saturate(100);
    await pass();
    expect(a.loans).toHaveLength(8);
    b.saturate(100);
    await pass();
    expect([a.held.size, b.loans.length]).toEqual([12, 2]);
    a.giveBack(a.recalled);
    await pass();
    expect([a.loans.length, b.loans.length]).toEqual([2, 2]);
  });

  test('two owners whose workers are still starting do not borrow from each other', async () => {
    const [, a, b] = setUp(8, {}, {});
    for (const scheduler of [a, b]) {
      scheduler.report.tasksEnqueued = 100;
      scheduler.proxy.notifyDemandChanged();
    }
    await pass(100);
    expect([a.loans, b.loans]).toEqual([[], []]);
  });

  test('an owner that wakes every few milliseconds causes no traffic', async () => {
    const [, a, b] = setUp(4, {}, {});
    const root = nth(b.owned, 0);
    root.activate();
    a.saturate(100);
    await pass();
    a.takeEvents();
    for (let i = 0; i < 50; i++) {
      root.deactivate();
      await pass(30);
      root.activate();
      await pass(1);
    }
    expect([a.loans.length, a.takeEvents()]).toEqual([1, []]);
  });

  test('a subscribed thread is not lent', async () => {
    const [, a, b] = setUp(2, {}, {});
    const subscription = b.proxy.subscribeCurrentThread();
    a.saturate(5);
    await pass(1000);
    expect(a.loans).toEqual([]);
    subscription.remove();
    await pass();
    expect(a.loans).toHaveLength(1);
  });

  test.each([true, false])('a scheduler with no share borrows (feedback: %s)', async (feedback) => {
    const [, a, b] = setUp(1, {}, { minConcurrency: 0, dynamicProgressFeedback: feedback });
    a.saturate(0);
    b.saturate(1);
    await pass(1000);
    expect(b.held.size).toBe(0);
    a.rest();
    await pass(FALL_MS);
    expect(b.loans).toHaveLength(1);
  });
});

describe('demand', () => {
  test('tasksRunnable overrides tasksEnqueued', async () => {
    const [, a] = setUp(8, {}, {});
    a.report.tasksRunnable = 0;
    a.saturate(1000);
    await pass(1000);
    expect(a.loans).toEqual([]);
  });

  test('a rise is found at the next tick without a notification', async () => {
    const [, a] = setUp(8, {}, {});
    a.saturate(0);
    await pass();
    a.report.tasksEnqueued = 2;
    await pass(TICK_MS);
    expect(a.loans).toHaveLength(2);
  });

  test('a task is not counted twice when a loan takes it', async () => {
    const [, a] = setUp(8, {}, {});
    a.onAdd = (roots) => {
      for (const root of roots) root.activate();
      a.report.tasksEnqueued -= roots.length;
    };
    a.saturate(1);
    await pass(1000);
    expect(a.takeEvents().slice(1)).toEqual([['add', [4]]]);
  });

  test.each([true, false])('a loan that is slow to start is left alone (feedback: %s)', async (feedback) => {
    const [, a] = setUp(8, { dynamicProgressFeedback: feedback }, {});
    a.saturate(1);
    await pass(5000);
    expect(a.takeEvents().slice(1)).toEqual([['add', [4]]]);
  });

  test('a fall counts after a delay, and takes idle loans before working ones', async () => {
    const [, a] = setUp(8, {}, {});
    a.saturate(4);
    await pass();
    const working = nth(a.loans, -1);
    working.activate();
    a.report.tasksEnqueued = 0;
    await pass(FALL_MS - 1);
    expect(a.loans).toHaveLength(4);
    await pass(1);
    expect(a.loans).toEqual([working]);
  });

  test('a fall does not count while arrivals outrun completions', async () => {
    const [, a] = setUp(8, {}, {});
    a.saturate(4);
    await pass();
    a.report = { tasksArrived: 11, tasksCompleted: 10, tasksEnqueued: 0 };
    await pass(5000);
    expect(a.loans).toHaveLength(4);
    // Were the counts running totals, repeating them would have meant that nothing had happened.
    a.report = { tasksArrived: 10, tasksCompleted: 10, tasksEnqueued: 0 };
    await pass(FALL_MS);
    expect(a.loans).toEqual([]);
  });

  test.each([Number.NaN, -5, undefined])('a queue length of %s counts as none', async (length) => {
    const [, a] = setUp(4, {}, {});
    a.saturate(length as number);
    await pass(1000);
    expect(a.loans).toEqual([]);
    a.rest();
    await pass(1000);
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe('idle', () => {
  test('starting sets no timer', async () => {
    setUp(8, {}, policy(2, 2), { dynamicProgressFeedback: false });
    await pass();
    expect(vi.getTimerCount()).toBe(0);
  });

  test.each([true, false])('the loans go back, then the ticks end (feedback: %s)', async (feedback) => {
    const [, a] = setUp(8, { dynamicProgressFeedback: feedback }, {});
    a.saturate(100);
    await pass(1000);
    expect(vi.getTimerCount()).toBe(1);
    a.rest();
    await pass(FALL_MS);
    expect([a.loans, vi.getTimerCount()]).toEqual([[], 0]);
  });

  test('a loan for work that vanished unannounced goes back too', async () => {
    const [, a] = setUp(4, {}, {});
    a.report.tasksEnqueued = 10;
    a.proxy.notifyDemandChanged();
    await pass();
    expect(a.loans).toHaveLength(2);
    a.report.tasksEnqueued = 0;
    await pass(FALL_MS);
    expect([a.loans, vi.getTimerCount()]).toEqual([[], 0]);
  });

  test('the last shutdown clears the timer', async () => {
    const [, a] = setUp(4, {});
    a.saturate(1);
    await pass();
    a.proxy.shutdown();
    await pass();
    expect(vi.getTimerCount()).toBe(0);
  });
});
