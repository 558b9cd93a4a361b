// What a grain does wherever it is hosted. Each scenario is given `grain`, of a runtime or of a connection, with keys of
// its own. any-host.test.ts runs them in one thread, and e2e/server.spec.ts in a browser's workers and in workerd.

import { grainId, live, observer, oneWay, withOptions } from 'grainmill/client';
import { Point, SoldOut } from './any-host-values.fixture.js';

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const failureOf = (promise) => promise.then(() => undefined).catch((error) => error);
const range = (length) => Array.from({ length }, (_, at) => at);

export const suite = {
  async 'calls start in order, and an ordinary request keeps its grain across every await'({
    grain,
    expect,
  }) {
    const desk = grain('Desk', 'a');
    await Promise.all([desk.work('a', 20), desk.work('b'), ...range(300).map((at) => desk.note(at))]);
    expect(await desk.peek()).toEqual(['a begins', 'a ends', 'b begins', 'b ends', ...range(300)]);
  },

  async 'readers run together, and a method that interleaves overtakes'({ grain, expect, until }) {
    const desk = grain('Desk', 'a');
    const calls = [desk.look('a', 300), desk.look('b', 300), desk.work('c')];
    await until(async () => (await desk.peek()).length > 1);
    await Promise.all(calls);
    expect(await desk.peek()).toEqual(['a begins', 'b begins', 'a ends', 'b ends', 'c begins', 'c ends']);
  },

  async 'values arrive whole, and are copied at the call'({ grain, expect }) {
    const shared = { at: new Date(5), point: new Point(1, 2) };
    const value = {
      parts: [shared, shared],
      map: new Map([[1n, new Set([-0.5, '\ud800'])]]),
      bytes: new Float32Array([1, 2]),
      text: 'é'.repeat(1_100_000),
      pattern: /a+/giu,
    };
    value.self = value;
    const echoed = grain('Desk', 'a').echo(value);
    value.parts.push('later');
    const copy = await echoed;
    value.parts.pop();
    expect(copy).toEqual(value);
    expect([
      copy.self === copy,
      copy.parts[0] === copy.parts[1],
      copy.parts[0].point instanceof Point,
    ]).toEqual([true, true, true]);
    const refusal = await failureOf(grain('Desk', 'a').echo({ list: [Symbol()] }));
    expect(refusal.code).toBe('NOT_COPYABLE');
    expect(refusal.message).toMatch(/^Desk\/.*\.echo: arguments\[0\]\.list\[0\] is a symbol/);
  },

  async 'errors keep their classes and causes'({ grain, expect }) {
    expect(await failureOf(grain('Desk', 'a').fail('own'))).toBeInstanceOf(SoldOut);
    const error = await failureOf(grain('Desk', 'a').fail());
    expect([error instanceof RangeError, error.message, error.cause.message]).toEqual([
      true,
      'too far',
      'beneath',
    ]);
  },

  async 'autoSave stores each change'({ grain, expect }) {
    const counter = grain('Counter', 'a');
    const first = await counter.activationId();
    expect(await Promise.all([counter.add(), counter.add(2), counter.leave(), counter.get()])).toEqual([
      1,
      3,
      undefined,
      3,
    ]);
    expect(await counter.activationId()).not.toBe(first);
    expect(await grain('Counter', 'b').get()).toBe(0);
  },

  async 'writeState stores classes and references, and clearState erases'({ grain, expect }) {
    const draft = grain('Draft', 'a');
    await Promise.all([draft.edit('kept'), draft.save(), draft.edit('lost'), draft.leave()]);
    const { text, at, owner } = await draft.read();
    expect([text, at instanceof Point, await owner.add(4)]).toEqual(['kept', true, 4]);
    await Promise.all([draft.erase(), draft.leave()]);
    expect(await draft.text()).toBe('');
  },

  async 'tables keep their rows and indexes'({ grain, expect }) {
    const shelf = grain('Shelf', 'a');
    await Promise.all([shelf.fill(1500), shelf.remove(107), shelf.leave()]);
    expect(await shelf.count()).toBe(1499);
    expect(await shelf.ids({ index: 'byYear', from: 1907, below: 1908, limit: 3 })).toEqual([7, 207, 307]);
  },

  async 'timers tick, and reminders activate their grain'({ grain, expect, until }) {
    const [timed, once, periodic] = ['a', 'b', 'c'].map((key) => grain('Counter', key));
    await Promise.all([timed.tickIn(10), once.remind(100), once.leave(), periodic.remind(10, 50)]);
    await until(async () => (await timed.get()) + (await once.get()) === 2 && (await periodic.get()) >= 3);
    await periodic.forget();
    const rings = await periodic.get();
    await sleep(150);
    expect([await timed.get(), await once.get(), await periodic.get()]).toEqual([1, 1, rings]);
  },

  async 'a stream is read in order, and ends with its value or error'({ grain, expect }) {
    const desk = grain('Desk', 'a');
    const items = [];
    for await (const item of desk.count(100)) items.push(item);
    const read = async () => {
      for await (const item of desk.failAfter(['a', 'b'])) items.push(item);
    };
    expect(await failureOf(read())).toBeInstanceOf(SoldOut);
    expect(items).toEqual([...range(100), 'a', 'b']);
    expect(await desk.count(0).next()).toEqual({ done: true, value: undefined });
  },

  async 'a stream waits for its reader, and closes when that leaves'({ grain, expect, until }) {
    const desk = grain('Desk', 'a');
    const stream = desk.count(Infinity);
    expect((await stream.next()).value).toBe(0);
    await until(async () => (await desk.producedSoFar()) >= 16);
    await sleep(20);
    expect(await desk.producedSoFar()).toBe(16);
    await stream.return();
    await until(async () => (await desk.peek()).includes('closed'));
  },

  async 'callbacks are called in order, and can be awaited'({ grain, expect }) {
    const steps = [];
    const desk = grain('Desk', 'a');
    expect(await desk.report(4, async (step) => steps.push(step) * 10)).toBe(40);
    expect(steps).toEqual([1, 2, 3, 4]);
    const refuse = async () => {
      throw new Error('no');
    };
    expect(await desk.report(1, refuse)).toBe('caught no');
  },

  async 'a signal reaches the grain, and drops a call that has not started'({ grain, expect, until }) {
    const desk = grain('Desk', 'a');
    const controller = new AbortController();
    const { signal } = controller;
    const waiting = desk.wait(signal);
    const busy = desk.work('a', 400);
    const queued = failureOf(withOptions(desk, { signal }).note('never'));
    await until(async () => (await desk.peek()).includes('a begins'));
    controller.abort('enough');
    expect([await waiting, await queued, await desk.wait(signal)]).toEqual(['enough', 'enough', 'enough']);
    await busy;
    await desk.note('last');
    expect(await desk.peek()).not.toContain('never');
  },

  async 'a call times out, and a one-way call gives nothing'({ grain, expect }) {
    const desk = grain('Desk', 'a');
    expect(oneWay(desk).note('first')).toBeUndefined();
    await desk.note('second');
    expect((await failureOf(withOptions(desk, { timeoutMs: 20 }).work('slow', 400))).code).toBe('TIMEOUT');
    expect((await desk.peek()).slice(0, 2)).toEqual(['first', 'second']);
  },

  async 'an observer hears until it is disposed'({ grain, expect, until }) {
    const desks = ['a', 'b'].map((key) => grain('Desk', key));
    const heard = [];
    const watcher = observer((news) => heard.push(news));
    for (const desk of desks) await desk.subscribe(watcher);
    for (const [at, desk] of desks.entries()) expect(await desk.publish(at)).toBe(1);
    await until(() => heard.length === 2);
    watcher.dispose();
    for (const desk of desks) await until(async () => (await desk.publish('late')) === 0);
    expect(heard).toEqual([0, 1]);
  },

  async 'incoming filters wrap the method'({ grain, expect }) {
    expect(await grain('Desk', 'a').filtered(1)).toBe(2);
  },

  async 'grains call each other in order, and references travel both ways'({ grain, expect, until }) {
    const [desk, other, counter] = [grain('Desk', 'a'), grain('Desk', 'b'), grain('Counter', 'a')];
    const { key } = grainId(counter);
    expect(await desk.addTo(key, [1, 2, 3])).toEqual([1, 3, 6]);
    expect(await desk.addThrough(counter)).toBe(16);
    expect(await (await desk.counterOf(key)).get()).toBe(16);
    await desk.tell(grainId(other).key, 'hello');
    await until(async () => (await other.peek()).includes('hello'));
  },

  async 'between grains there are streams, callbacks, errors, contexts, observers and re-entry'({
    grain,
    expect,
    until,
  }) {
    const [desk, other] = [grain('Desk', 'a'), grain('Desk', 'b')];
    const { key } = grainId(other);
    const { error, ...found } = await desk.relay(key);
    expect(found).toEqual({ items: range(40), steps: [1, 2, 3], answer: 300, seen: 'a relay' });
    expect(error).toBeInstanceOf(SoldOut);
    expect(await desk.callBack(key)).toBe('back again');
    await desk.follow(key);
    await other.publish('news');
    await until(async () => (await desk.peek()).includes('heard news'));
  },

  async 'a live value follows its grain, through failures and deactivations'({ grain, expect, until }) {
    const counter = grain('Counter', 'a');
    const store = live(counter).doubled();
    expect(live(grain('Counter', 'a')).doubled()).toBe(store);
    const unsubscribe = store.subscribe(() => {});
    await until(() => store.current.value === 0);
    await counter.add(2);
    await until(() => store.current.value === 4);
    await counter.add(-3);
    await until(() => store.current.error instanceof SoldOut);
    await Promise.all([counter.leave(), counter.add(6)]);
    await until(() => store.current.status === 'ready' && store.current.value === 10);
    await counter.tickIn(5);
    await until(() => store.current.value === 12);
    unsubscribe();
  },

  async 'a live value follows the other grains that it has read'({ grain, expect, until }) {
    const counters = ['a', 'b'].map((key) => grain('Counter', key));
    const store = live(grain('Desk', 'a')).sumOf(counters.map((counter) => grainId(counter).key));
    const unsubscribe = store.subscribe(() => {});
    await until(() => store.current.value === 0);
    await counters[0].add(1);
    await until(() => store.current.value === 1);
    await Promise.all(range(50).flatMap(() => counters.map((counter) => counter.add(1))));
    await until(() => store.current.value === 101);
    expect(store.current.status).toBe('ready');
    unsubscribe();
  },

  async 'a transaction is stored whole or not at all, in its place among the calls'({
    grain,
    expect,
    until,
  }) {
    const [wallet, desk] = [grain('Wallet', 'a'), grain('Desk', 'a')];
    const { key } = grainId(desk);
    const calls = [
      wallet.spend(3, key),
      wallet.books(),
      failureOf(wallet.spend(8, key)),
      wallet.spend(2, key),
      wallet.books(),
    ];
    expect(await Promise.all(calls)).toEqual([7, [7, 1], expect.any(SoldOut), 5, [5, 2]]);
    expect(await desk.spendFrom(grainId(wallet).key, 1)).toBe(4);
    expect(await failureOf(desk.spendFrom(grainId(wallet).key, 9))).toBeInstanceOf(SoldOut);
    await until(async () => (await desk.peek()).length === 2);
    expect([await desk.peek(), await wallet.books()]).toEqual([
      ['spent 3', 'spent 2'],
      [4, 3],
    ]);
  },
};
