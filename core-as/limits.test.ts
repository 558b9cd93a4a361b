import { expect, test } from 'vitest';
import { allocate } from './churn.fixture.js';
import {
  AGAIN,
  E_GENERATION,
  MAILBOX_FULL,
  MAX_SCHEDULERS,
  NO_ENTRY,
  NO_ROOM,
  NOTICE,
  PLAIN,
  RESULT,
  T_COUNTERS,
} from './layout.js';
import { answer, Region, receive, send, startOldest } from './region.fixture.js';
import { addressOf, packetOf } from './values.fixture.js';

const NOTHING = packetOf(0, 0);

test('a region that is full of calls still has room for notices and short replies', () => {
  const region = new Region(1);
  const worker = region.worker(0);
  const address = addressOf(0, PLAIN);
  while (send(region.page, address, 1) > 0);
  expect(send(region.page, address, 1)).toBe(NO_ROOM);
  expect(worker.notify(0, NOTICE, 2, 0, NOTHING)).toBe(true);
  const call = startOldest(worker, worker.takeGroup(0));
  expect(worker.reply(call, RESULT, 0, packetOf(0, 5000))).toBe(false);
  answer(worker, call);
  expect(receive(region.page)).toEqual([
    [2, NOTICE],
    [1, RESULT],
  ]);
});

test('a call that is refused leaves nothing behind', () => {
  const region = new Region(1);
  const address = addressOf(0, PLAIN, 2);
  for (const id of [1, 2]) send(region.page, address, id);
  const { liveBytes } = region;
  expect(send(region.page, address, 3)).toBe(MAILBOX_FULL);
  region.page.closeProcessor(0);
  expect(send(region.page, addressOf(1, PLAIN), 4)).toBe(NO_ENTRY);
  expect(region.liveBytes).toBe(liveBytes);
});

test('a thread that reads no notices ties up only an eighth of the region', () => {
  const region = new Region(1);
  const notify = () => region.worker(0).notify(0, NOTICE, 0, 0, NOTHING);
  while (notify());
  expect(region.liveBytes).toBe(region.page.bytes.length / 8 + 64);
  receive(region.page);
  expect(notify()).toBe(true);
});

test('a flood of replies is put in order a part at a time', () => {
  const region = new Region(1, 8 << 20);
  const ids = Array.from({ length: 10_000 }, (_, id) => id);
  for (const id of ids) region.worker(0).notify(0, NOTICE, id, 0, NOTHING);
  expect(region.page.wasm.anyPeekReply()).toBe(AGAIN);
  while (region.page.wasm.anyPeekReply() === AGAIN);
  expect(receive(region.page).map(([id]) => id)).toEqual(ids);
});

test('chunks that held small blocks serve a large one', () => {
  const region = new Region(2);
  const blocks: number[] = [];
  const next = () => allocate(region.worker(0), 0, 0);
  for (let block = next(); block !== 0; block = next()) blocks.push(block);
  expect(allocate(region.page, 0, 80_000)).toBe(0);
  for (const block of blocks) region.worker(1).wasm.anyDiscard(block);
  expect(allocate(region.page, 0, 80_000)).toBeGreaterThan(0);
});

test.each([0, 2 ** 31 - 1, -1])(
  'an address of generation %i does not reach the next grain there',
  (generation) => {
    const region = new Region(1);
    const { page } = region;
    const worker = region.worker(0);
    const [old, next] = [addressOf(1, PLAIN), addressOf(2, PLAIN)];
    worker.resolve(old);
    page.write(old.entry + E_GENERATION, generation);
    old.generation = generation;
    worker.wasm.workerSchedule(old.entry);
    expect(worker.wasm.ownerRetire(worker.takeGroup(0))).toBeTruthy();
    worker.resolve(next);
    expect(next.entry).toBe(old.entry);

    send(page, old, 1);
    expect(worker.keyOf(worker.takeGroup(0))).toBe('1');
    expect(worker.takeGroup(0)).toBe(0);
  },
);

test.each([2 ** 31 - 2, -2])('queued calls are counted across a wrap at %i', (start) => {
  const region = new Region(1);
  const { page } = region;
  for (const counter of [0, 1, 2]) page.write(page.self + T_COUNTERS + counter * MAX_SCHEDULERS * 8, start);
  for (const id of [1, 2, 3]) send(page, PLAIN, id);
  expect(page.counters(0)).toMatchObject({ arrived: (start + 3) | 0, completed: start, enqueued: 3 });
});
