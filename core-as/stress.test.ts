// Real threads in a region of 128 KiB. SEED=n repeats each thread's choices, though not their timing.

import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { allocate, checkAndFree } from './churn.fixture.js';
import { MOVABLE, PLAIN, S_LOCK, SCHEDULERS, SHARED, USED_CHUNKS } from './layout.js';
import { Region, seed } from './region.fixture.js';
import type { Job, Tally } from './thread-entry.fixture.js';
import { runOn, sum } from './threads.fixture.js';
import { createLedger, GO_ON, type Traffic } from './traffic.fixture.js';

const THREADS = 4;

function run(region: Region, index: number, work: Job['work']): Promise<Tally> {
  const { module, memory } = region;
  return runOn(index, { module, memory, workerId: region.worker(index).workerId, seed, work });
}

function trafficOf(options: Partial<Traffic> & Pick<Traffic, 'traits'>): Traffic {
  const ledger = createLedger(options.traits.length);
  const lengths = [0, 8, 16, 60, 8, 60, 5000];
  return { threads: THREADS, senders: THREADS, calls: 15_000, mostInFlight: 32, lengths, ledger, ...options };
}

function expectAllSettled(region: Region, { answered = 0, dropped = 0, lost = 0 }: Tally): void {
  const settled = answered + dropped + lost;
  expect(region.page.counters(0)).toMatchObject({ arrived: settled, completed: settled, enqueued: 0 });
  region.retireAll();
  expect(region.liveBytes).toBe(0);
  expect(region.workers.map((_, index) => region.page.residents(index))).toEqual(region.workers.map(() => 0));
}

async function drive(traffic: Traffic): Promise<Tally> {
  const region = new Region(traffic.threads);
  const jobs = region.workers.map((_, index) =>
    run(region, index, index < traffic.senders ? traffic : { ...traffic, calls: 0 }),
  );
  const tally = sum(await Promise.all(jobs));
  expect((tally.answered ?? 0) + (tally.dropped ?? 0)).toBe(traffic.calls * traffic.senders);
  expectAllSettled(region, tally);
  return tally;
}

const expectSeen = (tally: Tally, ...events: string[]) =>
  expect(Object.keys(tally)).toEqual(expect.arrayContaining(events));

describe(`on real threads, SEED=${seed}`, { timeout: 120_000 }, () => {
  test('blocks never overlap, and every chunk comes back', async () => {
    const region = new Region(THREADS);
    const shelf = new Int32Array(new SharedArrayBuffer(32 * 4));
    const jobs = region.workers.map((_, index) => run(region, index, { rounds: 100_000, shelf }));
    expectSeen(sum(await Promise.all(jobs)), 'allocated', 'full');
    for (const block of shelf) if (block !== 0) checkAndFree(region.worker(0), block);
    expect(region.liveBytes).toBe(0);
    for (const index of region.workers.keys()) region.lose(index);
    expect(region.page.read(USED_CHUNKS)).toBe(0);
    expect(allocate(region.page, 0, 100_000, true)).toBeGreaterThan(0);
  });

  test('calls start once and in order while they are cancelled and entries are retired', async () => {
    const tally = await drive(trafficOf({ traits: Array(6).fill(PLAIN), cancels: true, mostQueued: 12 }));
    expectSeen(tally, 'dropped', 'cancelledLate', 'retired', 'stale', 'mailboxFull', 'noRoom');
  });

  test('a group that is handed over keeps its order and has one owner', async () => {
    const tally = await drive(trafficOf({ traits: Array(5).fill(MOVABLE), cancels: true }));
    expectSeen(tally, 'moved', 'retired', 'dropped');
  });

  test('shared calls start once and in order while workers refuse them', async () => {
    const tally = await drive(trafficOf({ traits: Array(3).fill(SHARED), cancels: true }));
    expectSeen(tally, 'refused', 'retired', 'dropped');
  });

  // With one call in flight, no later message can make up for a wake-up that was lost.
  test('a parked thread is always woken', async () => {
    const traits = [PLAIN, PLAIN, PLAIN, MOVABLE, MOVABLE, SHARED];
    expectSeen(await drive(trafficOf({ traits, threads: 2, senders: 1, mostInFlight: 1 })), 'parked');
  });

  test('a worker outwaits a lock whose holder has lost its core', async () => {
    const region = new Region(1);
    const { page } = region;
    page.write(SCHEDULERS + S_LOCK, 1);
    const unlockLate = async () => {
      while (Atomics.notify(page.words, (SCHEDULERS + S_LOCK) >> 2) === 0) await sleep(1);
      await sleep(20);
      page.write(SCHEDULERS + S_LOCK, 0);
    };
    const traffic = trafficOf({ traits: [SHARED], threads: 1, senders: 1, calls: 1 });
    const [tally] = await Promise.all([run(region, 0, traffic), unlockLate()]);
    expect(tally.answered).toBe(1);
  });

  test('workers fenced at any moment lose only the calls that they had started', async () => {
    const LOSSES = 25;
    const region = new Region(THREADS);
    const { page } = region;
    const traits = [PLAIN, MOVABLE, SHARED].flatMap((placement) => Array(4).fill(placement));
    const traffic = trafficOf({ traits, senders: 2, calls: 1000, cancels: true });
    const server = { ...traffic, calls: 0 };
    traffic.ledger[GO_ON] = 1;
    let losing = 2;

    const loseAgainAndAgain = async (index: number) => {
      const loseOnceItHangs = async () => {
        const { workerId } = region.worker(index);
        while (!page.hasRequests(workerId) || !page.wasm.pageFence(workerId)) await sleep(1);
        page.recover(workerId);
      };
      for (let loss = 0; loss < LOSSES; loss++) {
        await Promise.all([run(region, index, { ...server, hangs: true }), loseOnceItHangs()]);
        region.acquire(index);
      }
      if (--losing === 0) Atomics.store(traffic.ledger, GO_ON, 0);
      return run(region, index, server);
    };
    const jobs = [run(region, 0, traffic), run(region, 1, traffic), ...[2, 3].map(loseAgainAndAgain)];
    const tally = sum(await Promise.all(jobs));
    expect(tally.lost).toBeGreaterThanOrEqual(2 * LOSSES);
    expectAllSettled(region, tally);
  });
});
