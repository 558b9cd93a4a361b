// One block for each method of the Concurrency Runtime's IScheduler, of which ManagedScheduler is the
// counterpart, and one for the subscription levels that they refer to.

import { describe, expect, test, vi } from 'vitest';
import { TICK_MS } from './demand.js';
import { getSchedulerId, type ManagedScheduler, ResourceManager } from './index.js';
import {
  arrive,
  installFakeClock,
  nth,
  pass,
  policy,
  setUp,
  TestScheduler,
  threadsOf,
  thrownBy,
} from './scheduler.fixture.js';

installFakeClock();

function minimal(overrides: Partial<ManagedScheduler> = {}): ManagedScheduler {
  const id = getSchedulerId();
  return {
    getId: () => id,
    getPolicy: () => ({}),
    addVirtualProcessors: vi.fn(),
    removeVirtualProcessors: vi.fn(),
    ...overrides,
  };
}

describe('addVirtualProcessors', () => {
  test('the first grant comes on request, before the request returns, and only once', async () => {
    const a = new TestScheduler(new ResourceManager({ hardwareThreads: 3 }));
    a.proxy.notifyDemandChanged();
    await pass(1000);
    expect([a.events, a.readings]).toEqual([[], 0]);

    a.proxy.requestInitialVirtualProcessors();
    expect([a.takeEvents(), a.readings]).toEqual([[['add', [0, 1, 2]]], 1]);
    expect(new Set(a.owned.map((root) => root.id)).size).toBe(3);
    expect(a.owned.map((root) => [root.fixed, root.subscriptionLevel])).toEqual(Array(3).fill([false, 0]));
    expect(thrownBy(a.proxy.requestInitialVirtualProcessors)).toMatch(/^INVALID_OPERATION: .* once/);
  });

  test('an empty share is still a first grant', () => {
    const [, , b] = setUp(1, {}, policy(0, 1));
    expect(b.takeEvents()).toEqual([['add', []]]);
  });

  test('is called again when resources are rebalanced', async () => {
    const [, a, b] = setUp(4, {}, {});
    b.proxy.shutdown();
    await pass();
    expect(a.takeEvents()).toEqual([
      ['add', [0, 1]],
      ['add', [2, 3]],
    ]);
  });
});

describe('getId', () => {
  test('identifiers are unique integers', () => {
    const ids = Array.from({ length: 100 }, getSchedulerId);
    expect(new Set(ids.filter(Number.isInteger)).size).toBe(100);
  });

  test.each([0, -1, 1.5, 1e9, '1'])('%j did not come from getSchedulerId', (id) => {
    const scheduler = minimal({ getId: () => id as number });
    expect(thrownBy(() => new ResourceManager().registerScheduler(scheduler))).toContain(
      'INVALID_OPTION: scheduler.getId() must be a number from getSchedulerId()',
    );
  });

  test('an identifier is registered once at a time', () => {
    const [manager, a] = setUp(2, {});
    expect(thrownBy(() => manager.registerScheduler(a))).toMatch(/^INVALID_OPERATION: .* already registered/);
    a.proxy.shutdown();
    expect(thrownBy(() => manager.registerScheduler(a))).toBe('nothing');
  });
});

describe('getPolicy', () => {
  test('is read once, and copied', async () => {
    const mine = policy(1, 2);
    const scheduler = minimal({ getPolicy: vi.fn(() => mine) });
    const proxy = new ResourceManager({ hardwareThreads: 8 }).registerScheduler(scheduler);
    mine.maxConcurrency = 8;
    proxy.requestInitialVirtualProcessors();
    await pass(1000);
    expect(scheduler.getPolicy).toHaveBeenCalledOnce();
    expect(vi.mocked(scheduler.addVirtualProcessors).mock.calls.map(([roots]) => roots.length)).toEqual([2]);
  });
});

describe('subscription levels', () => {
  test('count active roots and subscribed threads, over all schedulers', () => {
    const [, a, b] = setUp(1, {}, {});
    const [mine, theirs] = [nth(a.owned, 0), nth(b.owned, 0)];
    const subscription = b.proxy.subscribeCurrentThread();
    mine.activate();
    mine.activate();
    theirs.activate();
    expect([mine, theirs, subscription].map((resource) => resource.subscriptionLevel)).toEqual([3, 3, 3]);
    mine.deactivate();
    mine.deactivate();
    expect(mine.subscriptionLevel).toBe(2);
    b.proxy.shutdown();
    expect(mine.subscriptionLevel).toBe(0);
  });

  test("a thread subscribes on its scheduler's quietest hardware thread", () => {
    const [, , b] = setUp(4, {}, {});
    nth(b.owned, 0).activate();
    expect(b.proxy.subscribeCurrentThread().hardwareThread).toBe(3);
  });
});

describe('notifyResourcesExternallyBusy and notifyResourcesExternallyIdle', () => {
  test('the first grant is followed by one notification for each root', () => {
    const [manager, a] = setUp(3, policy(3, 3));
    nth(a.owned, 1).activate();
    expect(arrive(manager, policy(3, 3)).takeEvents()).toEqual([
      ['add', [0, 1, 2]],
      ['busy', [1]],
      ['idle', [0, 2]],
    ]);
  });

  test('follow the external level as it leaves and reaches zero, and nothing else', async () => {
    const [, a, b] = setUp(1, policy(1, 1), policy(1, 1));
    a.takeEvents();
    const heardAfter = async (change: () => void) => {
      change();
      await pass();
      return a.takeEvents();
    };
    const [mine, theirs] = [nth(a.owned, 0), nth(b.owned, 0)];
    expect(await heardAfter(() => mine.activate())).toEqual([]);
    expect(await heardAfter(() => a.proxy.subscribeCurrentThread())).toEqual([]);
    expect(await heardAfter(() => theirs.activate())).toEqual([['busy', [0]]]);
    expect(await heardAfter(() => b.proxy.subscribeCurrentThread())).toEqual([]);
    expect(await heardAfter(() => theirs.deactivate())).toEqual([]);
    expect(await heardAfter(() => b.proxy.shutdown())).toEqual([['idle', [0]]]);
  });

  test('tell an owner when a borrower runs on its thread', async () => {
    const [, a, b] = setUp(2, policy(1, 1), {});
    a.takeEvents();
    b.saturate(1);
    await pass();
    expect(a.takeEvents()).toEqual([]);
    nth(b.loans, 0).activate();
    await pass();
    b.rest();
    await pass();
    expect(a.takeEvents()).toEqual([
      ['busy', [0]],
      ['idle', [0]],
    ]);
  });

  test('go to nobody whose minimum is below its maximum', async () => {
    const [, a, b] = setUp(1, policy(1, 2), {});
    b.saturate(0);
    await pass();
    b.rest();
    await pass(1000);
    expect(a.takeEvents()).toEqual([['add', [0]]]);
  });

  test('may be left out', () => {
    const report = vi.spyOn(console, 'error');
    const scheduler = minimal({ getPolicy: () => policy(1, 1) });
    new ResourceManager().registerScheduler(scheduler).requestInitialVirtualProcessors();
    expect(report).not.toHaveBeenCalled();
  });
});

describe('removeVirtualProcessors', () => {
  test('a root never activated can be returned from inside the call', () => {
    const [manager, a] = setUp(4, {});
    arrive(manager);
    expect([threadsOf([...a.held]), a.recalled.size]).toEqual([[0, 1], 0]);
  });

  test('a working root is asked for once, and oversubscribes its thread until it is returned', async () => {
    const [manager, a] = setUp(2, {});
    a.returnsAtOnce = false;
    a.saturate(0);
    const b = arrive(manager);
    b.saturate(0);
    await pass(1000);
    expect(a.takeEvents().slice(1)).toEqual([['remove', [1]]]);
    expect(nth(b.owned, 0).subscriptionLevel).toBe(2);

    nth([...a.recalled], 0).fixed = true;
    await pass();
    a.giveBack(a.recalled);
    await pass();
    expect([nth(b.owned, 0).subscriptionLevel, a.held.size]).toEqual([1, 1]);
  });

  test.each(['remove', 'shutdown'])('a root or subscription cannot be used after %s', (how) => {
    const [, a] = setUp(1, {});
    const root = nth(a.owned, 0);
    const subscription = a.proxy.subscribeCurrentThread();
    if (how === 'shutdown') a.proxy.shutdown();
    else for (const resource of [root, subscription]) resource.remove();
    for (const use of [
      () => root.activate(),
      () => root.deactivate(),
      () => root.remove(),
      () => root.subscriptionLevel,
      () => Object.assign(root, { fixed: true }),
      () => subscription.remove(),
      () => subscription.subscriptionLevel,
    ]) {
      expect(thrownBy(use)).toMatch(/^INVALID_OPERATION: .* after remove\(\)/);
    }
  });

  test('an owned root removed unasked is replaced', async () => {
    const [, a] = setUp(2, policy(2, 2));
    a.saturate(0);
    a.giveBack([nth(a.owned, 0)]);
    await Promise.resolve();
    expect(threadsOf(a.owned)).toEqual([0, 1]);
    expect(a.owned.map((root) => root.subscriptionLevel)).toEqual([1, 0]);
  });
});

describe('statistics', () => {
  test('is read once a tick, and once for a burst of notifications', async () => {
    const [, a] = setUp(2, {});
    for (let i = 0; i < 5; i++) a.saturate(0);
    await pass();
    expect(a.readings).toBe(1);
    await pass(10 * TICK_MS);
    expect(a.readings).toBe(11);
  });

  test('is never called without feedback: active roots decide instead', async () => {
    const [, a] = setUp(8, { dynamicProgressFeedback: false }, {});
    for (const root of a.owned.slice(1)) root.activate();
    await pass(1000);
    expect(a.loans).toEqual([]);

    a.saturate(100);
    for (let loans = 1; loans <= 4; loans++) {
      await pass();
      expect(a.loans).toHaveLength(loans);
      nth(a.loans, -1).activate();
    }
    await pass(1000);
    expect(a.readings).toBe(0);
  });

  test('leaving it out is the same as turning feedback off', async () => {
    const manager = new ResourceManager({ hardwareThreads: 3 });
    arrive(manager, policy(2, 2));
    const borrowed: boolean[] = [];
    const scheduler = minimal({
      addVirtualProcessors(roots) {
        for (const root of roots) {
          borrowed.push(root.borrowed);
          root.activate();
        }
      },
    });
    manager.registerScheduler(scheduler).requestInitialVirtualProcessors();
    await pass();
    expect(borrowed).toEqual([false, true, true]);
  });
});
