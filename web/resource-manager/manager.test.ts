import { describe, expect, test, vi } from 'vitest';
import { TICK_MS } from './demand.js';
import { type ManagedScheduler, ResourceManager } from './index.js';
import {
  arrive,
  installFakeClock,
  nth,
  pass,
  policy,
  setUp,
  TestScheduler,
  thrownBy,
} from './scheduler.fixture.js';

installFakeClock();

describe('construction', () => {
  test.each([
    [undefined, 1, [1, 1]],
    [{}, 1, [1, 1]],
    [{ hardwareConcurrency: 1 }, 1, [1, 1]],
    [{ hardwareConcurrency: 3 }, 3, [2, 1]],
    [{ hardwareConcurrency: 128 }, 128, [64, 64]],
  ])('with a navigator of %j', (navigator, threads, shares) => {
    vi.stubGlobal('navigator', navigator);
    const manager = new ResourceManager();
    expect(manager.hardwareThreads).toBe(threads);
    expect([arrive(manager), arrive(manager)].map(({ owned }) => owned.length)).toEqual(shares);
  });

  test.each([0, -1, 2.5, 1e9])('refuses %d hardware threads', (hardwareThreads) => {
    expect(thrownBy(() => new ResourceManager({ hardwareThreads }))).toContain(
      'INVALID_OPTION: options.hardwareThreads must be',
    );
  });

  test('names the method that a scheduler lacks', () => {
    const scheduler = { getId: () => 1, getPolicy: () => ({}) } as ManagedScheduler;
    expect(thrownBy(() => new ResourceManager().registerScheduler(scheduler))).toContain(
      'INVALID_OPTION: scheduler.addVirtualProcessors must be a function',
    );
  });

  test('shows only the public members', () => {
    const [manager, a] = setUp(1, {});
    const members = (object: object) => Object.getOwnPropertyNames(object).sort().join(' ');
    expect(members(manager)).toBe('hardwareThreads');
    expect(members(ResourceManager.prototype)).toBe('constructor registerScheduler');
    expect(members(a.proxy)).toBe(
      'notifyDemandChanged requestInitialVirtualProcessors shutdown subscribeCurrentThread',
    );
    expect(members(a.proxy.subscribeCurrentThread())).toBe('hardwareThread remove subscriptionLevel');
    expect(members(nth(a.owned, 0))).toBe(
      'activate borrowed deactivate fixed hardwareThread id remove subscriptionLevel',
    );
  });
});

test('after shutdown the proxy accepts only another shutdown', () => {
  const [, { proxy }] = setUp(1, {});
  proxy.shutdown();
  proxy.shutdown();
  for (const use of [
    proxy.requestInitialVirtualProcessors,
    proxy.notifyDemandChanged,
    proxy.subscribeCurrentThread,
  ]) {
    expect(thrownBy(use)).toMatch(/^INVALID_OPERATION: .* has shut down/);
  }
});

describe('re-entry', () => {
  test('additions are delivered before removals', () => {
    const [manager, a] = setUp(2, {});
    const b = new TestScheduler(manager);
    const order: string[] = [];
    a.onRemove = () => order.push('remove');
    b.onAdd = () => order.push('add');
    b.proxy.requestInitialVirtualProcessors();
    expect(order).toEqual(['add', 'remove']);
  });

  test('a root that an earlier callback fixes is spared, and another is taken', () => {
    const [manager, a] = setUp(2, {});
    const b = new TestScheduler(manager);
    const doomed = nth(a.owned, 1);
    b.onAdd = () => {
      doomed.fixed = true;
    };
    b.proxy.requestInitialVirtualProcessors();
    expect(a.owned).toEqual([doomed]);
    expect(nth(b.owned, 0).hardwareThread).not.toBe(doomed.hardwareThread);
  });

  test('notifying from inside statistics asks for no further reading', async () => {
    const [, a] = setUp(2, {});
    a.onStatistics = () => a.proxy.notifyDemandChanged();
    a.proxy.notifyDemandChanged();
    await pass(1000);
    expect([a.readings, vi.getTimerCount()]).toEqual([1, 0]);
  });

  test('schedulers that keep provoking each other are slowed to the tick', async () => {
    const [, a, b] = setUp(2, {}, {});
    a.onStatistics = () => b.proxy.notifyDemandChanged();
    b.onStatistics = () => a.proxy.notifyDemandChanged();
    a.proxy.notifyDemandChanged();
    await pass(TICK_MS);
    expect(a.readings).toBe(16);
    a.onStatistics = b.onStatistics = undefined;
    await pass(TICK_MS);
    expect(vi.getTimerCount()).toBe(0);
  });

  test.each([
    ['at once', (action: () => void) => action()],
    ['in a microtask', queueMicrotask],
  ])('a scheduler that hands every root back %s is slowed to the tick', async (_, when) => {
    const a = new TestScheduler(new ResourceManager({ hardwareThreads: 1 }), policy(1, 2));
    a.onAdd = (roots) => when(() => a.giveBack(roots));
    a.proxy.requestInitialVirtualProcessors();
    await pass();
    expect(a.events.length).toBeLessThanOrEqual(10);
    a.onAdd = undefined;
    await pass(TICK_MS);
    expect([a.owned.length, vi.getTimerCount()]).toEqual([1, 0]);
  });

  test('a scheduler shut down by a callback hears nothing more', async () => {
    const [, a, b, c] = setUp(6, {}, {}, {});
    b.takeEvents();
    a.onAdd = () => b.proxy.shutdown();
    c.proxy.shutdown();
    await pass();
    expect([a.owned.length, b.takeEvents()]).toEqual([6, []]);
  });

  test('a first grant cannot be requested from a callback, as it would have to nest', async () => {
    const [manager, a] = setUp(2, {});
    let result = '';
    const b = new TestScheduler(manager);
    a.onRemove = () => {
      result = thrownBy(b.proxy.requestInitialVirtualProcessors);
    };
    await pass();
    expect(result).toMatch(/^INVALID_OPERATION: .* outside any scheduler callback/);
    b.proxy.requestInitialVirtualProcessors();
    expect(b.owned).toHaveLength(1);
  });
});

test('a scheduler that throws from every callback is reported once, and harms no other', async () => {
  const report = vi.spyOn(console, 'error').mockImplementation(() => {});
  const error = new Error('broken');
  const manager = new ResourceManager({ hardwareThreads: 4 });
  const broken = new TestScheduler(manager);
  broken.onAdd =
    broken.onRemove =
    broken.onStatistics =
      () => {
        throw error;
      };
  broken.proxy.requestInitialVirtualProcessors();
  const sound = arrive(manager);
  sound.saturate(10);
  await pass(1000);
  expect([sound.owned.length, sound.loans.length]).toEqual([2, 2]);
  expect(report.mock.calls).toEqual([[expect.stringContaining(`Scheduler ${broken.id}`), error]]);
});
