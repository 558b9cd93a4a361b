import { describe, expect, test } from 'vitest';
import { ResourceManager, type SchedulerPolicy } from './index.js';
import {
  arrive,
  installFakeClock,
  nth,
  pass,
  policy,
  setUp,
  type TestScheduler,
  threadsOf,
} from './scheduler.fixture.js';

installFakeClock();

function layout(total: number, schedulers: readonly TestScheduler[]) {
  const threads = schedulers.map(({ owned }) => new Set(threadsOf(owned)));
  const owners = Array.from(
    { length: total },
    (_, thread) => threads.filter((set) => set.has(thread)).length,
  );
  return {
    roots: schedulers.map(({ owned }) => owned.length),
    free: owners.filter((count) => count === 0).length,
    shared: owners.filter((count) => count > 1).length,
  };
}

describe.each<[number, Partial<SchedulerPolicy>[], number[], number, number]>([
  [8, [{}], [8], 0, 0],
  [8, [{}, {}], [4, 4], 0, 0],
  [8, [{}, {}, {}], [3, 3, 2], 0, 0],
  [8, [policy(1, 8), policy(1, 4)], [5, 3], 0, 0],
  [8, [policy(1, 2), policy(1, 4)], [2, 4], 2, 0],
  [8, [policy(6, 8), policy(1, 8)], [6, 2], 0, 0],
  [8, [policy(1, 8, 2), policy(1, 8, 2)], [8, 8], 0, 0],
  [4, [policy(3, 3), policy(3, 3)], [3, 3], 0, 2],
  [4, [policy(1, 4), policy(4, 4)], [1, 4], 0, 1],
  [2, [{}, {}, {}], [1, 1, 1], 0, 1],
  [2, [policy(5, 5)], [5], 0, 0],
  [8, [policy(1, 3, 2)], [3], 6, 0],
  [2, [policy(2, 2), policy(0, 2)], [2, 0], 0, 0],
])('%i threads, %j', (total, policies, roots, free, shared) => {
  test('registered together, each gets its share in one grant', async () => {
    const [, ...schedulers] = setUp(total, ...policies);
    await pass(1000);
    expect(layout(total, schedulers)).toEqual({ roots, free, shared });
    for (const { events } of schedulers) {
      expect(events.map(([kind]) => kind).filter((kind) => kind !== 'idle')).toEqual(['add']);
    }
  });

  test('arriving one by one, they reach the same shares', async () => {
    const manager = new ResourceManager({ hardwareThreads: total });
    const schedulers = policies.map((policy) => arrive(manager, policy));
    await pass();
    expect(layout(total, schedulers)).toEqual({ roots, free, shared });
  });
});

test('a newcomer gets the threads that were recalled, and the rest stay put', async () => {
  const [manager, a] = setUp(8, {});
  const before = new Map(a.owned.map((root) => [root, root.hardwareThread]));
  const b = arrive(manager);
  expect(threadsOf(b.owned)).toEqual([4, 5, 6, 7]);
  b.proxy.shutdown();
  await pass();
  expect(threadsOf(a.owned)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  for (const [root, thread] of before) expect(root.hardwareThread).toBe(thread);
});

test('recalls unused roots first, then inactive, then active, and never fixed ones', () => {
  const [manager, a] = setUp(4, {});
  const [unused, inactive, active, fixed] = [0, 1, 2, 3].map((index) => nth(a.owned, index));
  inactive?.activate();
  inactive?.deactivate();
  active?.activate();
  if (fixed) fixed.fixed = true;
  for (let i = 0; i < 4; i++) arrive(manager, policy(1, 1));
  expect(a.events.slice(1)).toEqual([unused, inactive, active].map((root) => ['remove', [root]]));
  expect(a.owned).toEqual([fixed]);
});

test('fixed roots are shared around, and the shares are reached as they come loose', async () => {
  const [manager, a] = setUp(4, {});
  for (const root of a.owned) root.fixed = true;
  const b = arrive(manager, policy(2, 2));
  expect(layout(4, [a, b])).toEqual({ roots: [4, 2], free: 0, shared: 2 });

  const kept = b.owned;
  for (const root of a.owned.slice(2)) root.fixed = false;
  await pass();
  expect(layout(4, [a, b])).toEqual({ roots: [2, 2], free: 0, shared: 0 });
  expect(threadsOf(a.owned)).toEqual([0, 1]);
  expect(b.owned).toEqual(kept);
});

test('two schedulers of constant size stop sharing when a third leaves', async () => {
  const [, a, b, c] = setUp(4, policy(2, 2), policy(2, 2), policy(2, 2));
  b.proxy.shutdown();
  await pass();
  expect(layout(4, [a, c])).toEqual({ roots: [2, 2], free: 0, shared: 0 });
});

test('a shrinking scheduler with two roots a thread vacates whole threads', () => {
  const [manager, a] = setUp(4, policy(1, 8, 2));
  for (const root of a.owned.slice(0, 4)) root.activate();
  const b = arrive(manager, policy(1, 8, 2));
  expect(layout(4, [a, b])).toEqual({ roots: [4, 4], free: 0, shared: 0 });
});

test('no grant waits for a removal, but unreturned roots count towards the maximum', async () => {
  const [manager, a] = setUp(4, {});
  a.returnsAtOnce = false;
  const b = arrive(manager);
  expect([a.held.size, b.owned.length]).toEqual([4, 2]);

  b.proxy.shutdown();
  await pass(1000);
  expect([a.held.size, a.owned.length]).toEqual([4, 2]);
  a.giveBack(a.recalled);
  await pass();
  expect(threadsOf(a.owned)).toEqual([0, 1, 2, 3]);
});

test('a loan gives way to an owned root when the share grows', async () => {
  const [, a, b] = setUp(4, {}, {});
  a.saturate(10);
  await pass();
  b.proxy.shutdown();
  await pass();
  expect([a.owned.length, a.held.size]).toEqual([4, 4]);
});
