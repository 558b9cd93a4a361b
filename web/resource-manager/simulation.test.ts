// Schedulers come, go, throw, fix roots and return them late, at random. SEED=n replays a run.

import assert from 'node:assert/strict';
import { expect, test, vi } from 'vitest';
import { ResourceManager, type SchedulerPolicy, type VirtualProcessorRoot } from './index.js';
import {
  FALL_MS,
  installFakeClock,
  nth,
  pass,
  type Roots,
  TestScheduler,
  threadsOf,
} from './scheduler.fixture.js';
import { dealShares } from './shares.js';

installFakeClock();

const seed = Number(process.env.SEED ?? Math.floor(Math.random() * 2 ** 31));
console.log(`Resource manager simulation: SEED=${seed}`);

class World {
  readonly manager: ResourceManager;
  readonly pools: Pool[] = [];
  /** Noted rather than thrown, since the manager catches what callbacks throw. */
  readonly faults: string[] = [];
  inCallback = false;
  #state: number;

  constructor(hardwareThreads: number) {
    this.manager = new ResourceManager({ hardwareThreads });
    this.#state = seed + hardwareThreads;
  }

  below(limit: number): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * limit);
  }
}

/** Keeps `load` tasks going, on as many roots as it can. */
class Pool extends TestScheduler {
  readonly limits: SchedulerPolicy;
  readonly active = new Set<VirtualProcessorRoot>();
  load = 0;
  throws = false;

  constructor(world: World, limits: SchedulerPolicy) {
    super(world.manager, limits);
    this.limits = limits;
    this.returnsAtOnce = false;
    const callback = (action: (roots: Roots) => void) => (roots?: Roots) => {
      if (world.inCallback) world.faults.push('nested callback');
      world.inCallback = true;
      action(roots ?? []);
      world.inCallback = false;
      if (this.throws) throw new Error('simulated');
    };
    const slow = world.below(2) === 0;
    this.onAdd = callback(() => {
      if (this.held.size > limits.maxConcurrency) world.faults.push('above the maximum');
      this.work();
    });
    this.onRemove = callback((roots) => {
      if (this.owned.length < limits.minConcurrency) world.faults.push('recalled below the minimum');
      if (roots.some((root) => root.fixed && !root.borrowed)) world.faults.push('fixed root recalled');
      for (const root of roots) {
        const finish = () => {
          if (this.held.has(root)) this.drop(root);
        };
        if (slow && this.active.has(root)) setTimeout(finish, world.below(300));
        else finish();
      }
    });
    this.onStatistics = callback(() => {});
  }

  drop(root: VirtualProcessorRoot): void {
    this.active.delete(root);
    this.giveBack([root]);
    this.work();
  }

  work(): void {
    let left = this.load - [...this.recalled].filter((root) => this.active.has(root)).length;
    for (const root of [...this.owned, ...this.loans]) {
      if (left-- > 0) {
        this.active.add(root);
        root.activate();
      } else {
        this.active.delete(root);
        root.deactivate();
      }
    }
    this.report.tasksEnqueued = Math.max(0, left);
    if (left > 0) this.proxy.notifyDemandChanged();
  }
}

function disturb(world: World): void {
  const { pools } = world;
  const total = world.manager.hardwareThreads;
  const roll = world.below(12);
  if (!pools.length || (roll < 3 && pools.length < 16)) {
    const min = world.below(world.below(6) ? 3 : total + 2);
    const pool = new Pool(world, {
      minConcurrency: min,
      maxConcurrency: Math.max(1, min + (world.below(5) ? world.below(total + 2) : 0)),
      targetOversubscriptionFactor: world.below(4) ? 1 : 2 + world.below(2),
      dynamicProgressFeedback: world.below(4) > 0,
    });
    pools.push(pool);
    pool.proxy.requestInitialVirtualProcessors();
    return;
  }
  const pool = nth(pools, world.below(pools.length));
  if (roll < 4) {
    pools.splice(pools.indexOf(pool), 1);
    pool.held.clear();
    pool.proxy.shutdown();
  } else if (roll < 5) pool.throws = !pool.throws;
  else if (roll < 6) for (const root of pool.held) root.fixed = world.below(2) === 0;
  else if (roll < 7 && pool.held.size) pool.drop(nth([...pool.held], world.below(pool.held.size)));
  else {
    pool.load = world.below(2) ? world.below(2 * total + 1) : 0;
    pool.work();
  }
}

function checkLimits({ pools, faults }: World): void {
  assert.deepEqual(faults, []);
  for (const { owned, held, limits } of pools) {
    assert(owned.length >= limits.minConcurrency, 'below the minimum');
    assert(held.size <= limits.maxConcurrency, 'above the maximum');
  }
}

function checkSettled({ pools, manager: { hardwareThreads } }: World): void {
  const targets = pools.map((pool) => ({ pool, policy: pool.limits, share: 0 }));
  dealShares(targets, hardwareThreads);
  for (const { pool, share } of targets) {
    assert.equal(pool.owned.length, Math.max(share, pool.owned.filter((root) => root.fixed).length));
  }

  const users = (rootsOf: (pool: Pool) => Roots) => {
    const sets = pools.map((pool) => new Set(threadsOf(rootsOf(pool))));
    return Array.from(
      { length: hardwareThreads },
      (_, thread) => sets.filter((set) => set.has(thread)).length,
    );
  };
  const owners = users((pool) => pool.owned);
  assert(Math.max(...owners) - Math.min(...owners) <= 1, 'a thread is shared without need');

  const awake = users((pool) => pool.owned.filter((root) => pool.active.has(root)));
  const borrowers = users((pool) => pool.loans);
  assert(
    borrowers.every((count, thread) => count <= (awake[thread] ? 0 : 1)),
    'a busy thread is lent',
  );

  // Without statistics, a scheduler that is exactly satisfied looks hungry, and holds one spare loan.
  const blind = (pool: Pool) => pool.throws || !pool.limits.dynamicProgressFeedback;
  const using = users((pool) => (blind(pool) ? [...pool.active, ...pool.loans] : [...pool.active]));
  const hungry = pools.some((pool) => pool.held.size < Math.min(pool.load, pool.limits.maxConcurrency));
  assert(!(hungry && using.includes(0)), 'a thread is idle while a scheduler could use it');
}

const holdings = ({ pools }: World) =>
  pools.map(({ held, events }) => [
    events.length,
    ...[...held].map((root) => [root.id, root.hardwareThread]),
  ]);

test.each([
  [1, 20],
  [3, 20],
  [8, 20],
  [32, 12],
  [128, 8],
])(`%i hardware threads, SEED=${seed}`, { timeout: 60_000 }, async (hardwareThreads, rounds) => {
  vi.spyOn(console, 'error').mockImplementation(() => {});
  const world = new World(hardwareThreads);
  for (let round = 0; round < rounds; round++) {
    for (let step = 0; step < 20; step++) {
      disturb(world);
      await pass(world.below(3) ? 0 : world.below(120));
      checkLimits(world);
    }
    let before: string;
    let waits = 0;
    do {
      // A scheduler without statistics gains one root at a time.
      assert(waits++ < 12 + hardwareThreads, 'steady load keeps moving roots');
      before = JSON.stringify(holdings(world));
      await pass(2 * FALL_MS);
    } while (JSON.stringify(holdings(world)) !== before);
    await pass(3 * FALL_MS);
    assert.equal(JSON.stringify(holdings(world)), before, 'steady load moved a root');
    checkLimits(world);
    checkSettled(world);
  }

  for (const pool of world.pools) {
    pool.load = 0;
    pool.work();
  }
  await pass(10 * FALL_MS);
  expect(world.pools.flatMap((pool) => pool.loans)).toEqual([]);
  expect(vi.getTimerCount()).toBe(0);
});
