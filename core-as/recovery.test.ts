import { expect, test } from 'vitest';
import { LOST, NOTICE, PLAIN, RESULT, SHARED, UNSERVED } from './layout.js';
import { answer, Region, receive, send, startOldest, takeAny } from './region.fixture.js';
import { addressOf, packetOf } from './values.fixture.js';

test('a worker is not given up inside an operation, and cannot begin another', () => {
  const region = new Region(1);
  const { page } = region;
  const { wasm, workerId } = region.worker(0);
  const notice = wasm.anyOpenNotice(0, NOTICE, 7, 0, 0);
  expect(page.wasm.pageFence(workerId)).toBeFalsy();
  wasm.anyNotify(notice);
  expect(page.wasm.pageFence(workerId)).toBeTruthy();
  expect(() => wasm.anyPeekReply()).toThrow(WebAssembly.RuntimeError);
  expect(receive(page)).toEqual([[7, NOTICE]]);
});

test('a worker that is fenced while it looks a grain up finishes sending', () => {
  const region = new Region(1);
  const { page } = region;
  const worker = region.worker(0);
  const wasOut: boolean[] = [];
  const address = {
    ...addressOf(0, PLAIN),
    get key() {
      wasOut.push(Boolean(page.wasm.pageFence(worker.workerId)));
      return '0';
    },
  };
  expect(send(worker, address, 1)).toBeGreaterThan(0);
  expect(wasOut).toEqual([false]);
  region.lose(0);
  page.evacuate(0, true);
  expect([region.liveBytes, page.residents(0)]).toEqual([0, 0]);
});

test.each([
  ['plain', PLAIN],
  ['shared', SHARED],
])('the started calls of a %s group are lost, and the others are served in order', (_, placement) => {
  const region = new Region(1);
  const { page } = region;
  const lost = region.worker(0);
  for (const id of [1, 2, 3]) send(page, placement, id);
  const entry = takeAny(lost);
  startOldest(lost, entry);
  lost.wasm.ownerDefer(entry, 0);
  send(page, placement, 4);
  region.lose(0);
  expect(receive(page)).toEqual([[1, LOST]]);

  const heir = region.acquire(0);
  expect([takeAny(heir), takeAny(heir)]).toEqual([entry, 0]);
  while (heir.peekAny(entry) !== 0) answer(heir, startOldest(heir, entry));
  expect(receive(page)).toEqual([2, 3, 4].map((id) => [id, RESULT]));
});

test('recovery names the grains that were active, and forgets their activations', () => {
  const region = new Region(1);
  const lost = region.worker(0);
  const entries = [1, 2, 3].map((grain) => {
    send(region.page, addressOf(grain, PLAIN), grain);
    return lost.takeGroup(0);
  });
  for (const entry of entries.slice(1)) lost.wasm.ownerSetLocal(entry, 5);
  expect(
    region
      .lose(0)
      .map(({ key }) => key)
      .sort(),
  ).toEqual(['2', '3']);
  expect(entries.map((entry) => lost.localOf(entry))).toEqual([0, 0, 0]);
});

test('what was meant for a lost worker is freed, and never reaches the next one', () => {
  const region = new Region(2);
  const server = region.worker(0);
  const { workerId } = region.worker(1);
  // Or the grain would stay with its maker.
  server.markIdle();
  for (const id of [1, 2, 3]) send(region.worker(1), PLAIN, id);
  const entry = server.takeGroup(0);
  const answerNext = () => answer(server, startOldest(server, entry));
  answerNext();
  region.lose(1);
  answerNext();
  const heir = region.acquire(1);
  answerNext();
  region.page.notify(workerId, NOTICE, 4, 0, packetOf(0, 0));
  expect(receive(heir)).toEqual([]);
  expect(server.wasm.ownerRetire(entry)).toBeTruthy();
  expect(region.liveBytes).toBe(0);
});

test('a fenced worker cannot write to a block or an entry that it used to own', () => {
  const region = new Region(1);
  const lost = region.worker(0);
  const call = send(lost, PLAIN, 1);
  const entry = lost.takeGroup(0);
  startOldest(lost, entry);
  region.lose(0);
  const before = Buffer.from(lost.bytes);
  expect(() => lost.wasm.anyConsume(call, 9)).toThrow(WebAssembly.RuntimeError);
  expect(() => lost.wasm.ownerSetLocal(entry, 9)).toThrow(WebAssembly.RuntimeError);
  expect(before.equals(lost.bytes)).toBe(true);
});

test('a processor that gets no worker passes its groups on, or else fails their calls', () => {
  const region = new Region(2);
  const { page } = region;
  send(page, PLAIN, 1);
  send(page, SHARED, 2);
  region.lose(0);
  page.evacuate(0, false);
  expect([page.residents(0), page.residents(1), receive(page)]).toEqual([0, 1, []]);
  region.lose(1);
  page.evacuate(1, true);
  expect(receive(page)).toEqual([1, 2].map((id) => [id, UNSERVED]));
  expect(region.liveBytes).toBe(0);
});
