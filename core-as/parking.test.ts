import { describe, expect, test } from 'vitest';
import type { OwnerView } from '../web/region/index.js';
import { NOTICE, PLAIN, SHARED } from './layout.js';
import { Region, send, startOldest, takeAny } from './region.fixture.js';
import { addressOf, packetOf } from './values.fixture.js';

const notify = ({ page }: Region, { workerId }: OwnerView) =>
  page.notify(workerId, NOTICE, 1, 0, packetOf(0, 0));

/** A worker that is awake, and has looked everywhere and found nothing. */
function aboutToPark() {
  const region = new Region(1);
  const worker = region.worker(0);
  expect(worker.wasm.workerTakeShared()).toBe(0);
  expect(worker.wasm.anyPoll(true, 1)).toBeFalsy();
  expect(worker.awakeThreads()).toBe(1);
  return { region, worker };
}

describe.each<[string, (region: Region, worker: OwnerView) => unknown]>([
  ['a call to its grain', ({ page }) => send(page, PLAIN, 1)],
  ['a shared call', ({ page }) => send(page, SHARED, 1)],
  ['a notice', notify],
  ['an interrupt', ({ page }, { workerId }) => page.wasm.pageInterrupt(workerId)],
])('%s', (_, bringWork) => {
  // The waker finds the thread awake and notifies nobody, so only the check inside `park` can see this work.
  test('that comes between the last look and parking keeps the thread awake', () => {
    const { region, worker } = aboutToPark();
    bringWork(region, worker);
    const awake = worker.awakeThreads();
    expect(worker.wasm.anyPark(true)).toBeFalsy();
    expect(worker.wait()).toBeUndefined();
    expect(worker.awakeThreads()).toBe(awake);
  });

  test('that comes between parking and waiting prevents the wait', () => {
    const { region, worker } = aboutToPark();
    expect(worker.wasm.anyPark(true)).toBeTruthy();
    expect(worker.awakeThreads()).toBe(0);
    bringWork(region, worker);
    expect(worker.wait()).toBeUndefined();
  });

  test('ends a wait, even one left from an earlier parking', async () => {
    const { region, worker } = aboutToPark();
    worker.wasm.anyPark(true);
    const woken = worker.wait();
    worker.wasm.anyUnpark();
    expect(worker.wasm.anyPark(true)).toBeTruthy();
    bringWork(region, worker);
    await expect(woken).resolves.toBe('ok');
  });
});

test('a thread that cannot take replies parks in spite of them', () => {
  const { region, worker } = aboutToPark();
  notify(region, worker);
  expect(worker.wasm.anyPark(false)).toBeTruthy();
});

test('a processor stays active if work came first, and rings the interrupt if it comes later', () => {
  const { region, worker } = aboutToPark();
  const { page } = region;
  send(page, PLAIN, 1);
  worker.wasm.workerDeactivateProcessor();
  expect(page.isActive(0)).toBe(true);

  const entry = worker.takeGroup(0);
  startOldest(worker, entry);
  worker.wasm.ownerRelease(entry, false);
  worker.wasm.workerDeactivateProcessor();
  expect([page.isActive(0), page.takeInterrupt()]).toEqual([false, true]);
  send(page, PLAIN, 2);
  expect([page.isActive(0), page.takeInterrupt()]).toEqual([true, true]);
});

test('a worker parks past calls that it refused, until a new one comes or it withdraws', () => {
  const { region, worker } = aboutToPark();
  const { wasm } = worker;
  for (const id of [1, 2]) {
    send(region.page, SHARED, id);
    expect(wasm.anyPark(true)).toBeFalsy();
    const entry = wasm.workerTakeShared();
    expect(worker.idOf(wasm.ownerPeekFresh(entry))).toBe(id);
    wasm.ownerDefer(entry, 0);
    wasm.ownerRefuse(entry);
    wasm.ownerRelease(entry, false);
    expect(wasm.workerTakeShared()).toBe(0);
    expect(wasm.anyPark(true)).toBeTruthy();
    if (id === 2) wasm.workerWithdrawRefusal(entry);
  }
  expect(worker.idOf(startOldest(worker, wasm.workerTakeShared()))).toBe(1);
});

test.each([
  ['a plain call', addressOf(0, PLAIN)],
  ['another shared call to the same grain', addressOf(1, SHARED)],
  ['a shared call to another grain', addressOf(2, SHARED)],
])('a shared call is reported as backlog when the one free worker takes %s', (_, first) => {
  const { region, worker } = aboutToPark();
  const { page } = region;
  worker.markIdle();
  send(page, first, 1);
  send(page, addressOf(1, SHARED), 2);
  expect(page.isMuted(0)).toBe(false);
  page.takeInterrupt();
  const entry = takeAny(worker);
  startOldest(worker, entry);
  worker.wasm.ownerRelease(entry, false);
  expect([page.isMuted(0), page.takeInterrupt()]).toEqual([true, true]);
});

test('a thread that naps is woken when a core comes free, and at once if one is', async () => {
  const region = new Region(2);
  const [napper, other] = [region.worker(0), region.worker(1)];
  const outcomeOf = async (cores: number, then = () => {}) => {
    while (napper.peekReply() > 0) napper.wasm.anyNextReply();
    napper.wasm.workerTakeShared();
    expect(napper.wasm.anyPark(true, cores)).toBeTruthy();
    const woken = napper.wait(20);
    notify(region, napper);
    then();
    // A wait alone does not keep Node running.
    const [outcome] = await Promise.all([woken, new Promise((resolve) => setTimeout(resolve, 30))]);
    napper.wasm.anyUnpark();
    return outcome;
  };
  expect(await outcomeOf(2)).toBe('ok');
  expect(await outcomeOf(1)).toBe('timed-out');
  other.wasm.workerTakeShared();
  expect(await outcomeOf(1, () => other.wasm.anyPark(true, 0))).toBe('ok');
});
