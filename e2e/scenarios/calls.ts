import { GrainmillError, grainId, ResourceManager, withOptions } from 'grainmill';
import { createElement, useEffect, useState } from 'react';
import { expect, scenario, until } from '../harness/scenario.js';
import type app from './calls.grains.js';
import { range, schedulerOf } from './load.helpers.js';
import { countMessages } from './spy.helpers.js';

const worker = () => new Worker(new URL('./calls.grains.ts', import.meta.url), { type: 'module' });
const failure = (code, text) => expect.objectContaining({ code, message: expect.stringContaining(text) });

async function peersOnTwoWorkers(t) {
  const runtime = await t.start({ worker, resourceManager: new ResourceManager({ hardwareThreads: 2 }) });
  const [a, b] = [runtime.grain('Peer', 'a'), runtime.grain('Peer', 'b')];
  expect(await a.workerId()).not.toBe(await b.workerId());
  return [a, b];
}

scenario(
  'calls between workers go on while the page is blocked',
  async (t) => {
    const [a, b] = await peersOnTwoWorkers(t);
    const cells = new Int32Array(new SharedArrayBuffer(8));
    const rally = a.rally(b, cells);
    await until(() => Atomics.load(cells, 0) > 0);
    const goal = Atomics.load(cells, 0) + 5000;
    const deadline = performance.now() + 20_000;
    while (Atomics.load(cells, 0) < goal && performance.now() < deadline);
    const reached = Atomics.load(cells, 0);
    Atomics.store(cells, 1, 1);
    await rally;
    expect(reached).toBeGreaterThanOrEqual(goal);
  },
  { needs: 'two workers', timeoutMs: 40_000 },
);

scenario(
  '10,000 ordinary calls, each passed on to another worker, are carried by no postMessage',
  async (t) => {
    const [a, b] = await peersOnTwoWorkers(t);
    const onPage = countMessages('row ');
    t.defer(onPage.undo);
    const posted = async () => (await a.messagesPosted()) + (await b.messagesPosted()) + onPage.count;
    // The spies do see a value that has to be posted.
    const atStart = await posted();
    await a.relay(b, new Blob(['text']));
    const before = await posted();
    expect(before).toBeGreaterThanOrEqual(atStart + 4);

    const rows = range(10_000).map((id) => ({ id, name: `row ${id}` }));
    const echoed = [];
    for (let from = 0; from < rows.length; from += 250)
      echoed.push(...(await Promise.all(rows.slice(from, from + 250).map((row) => a.relay(b, row)))));
    expect(JSON.stringify(echoed)).toBe(JSON.stringify(rows));
    expect(await posted()).toBe(before);
  },
  { needs: 'shared memory', timeoutMs: 40_000 },
);

scenario('bad input gets a clear error, and the calls around it are served in order', async (t) => {
  const runtime = await t.start({ worker });
  const peer = runtime.grain('Peer', 'a');
  const neighbours = [];
  const throwing = [
    [() => runtime.grain('Pear', 'a'), 'NOT_FOUND', 'Pear'],
    [() => runtime.grain('toString', 'a'), 'NOT_FOUND', 'Peer'],
    [() => runtime.grain('Peer', 7), 'INVALID_OPTION', 'must be a string, not 7'],
    [() => runtime.grain('Peer'), 'INVALID_OPTION', 'must be a string, not undefined'],
    [() => runtime.grain('Peer', 'k'.repeat(8193)), 'INVALID_OPTION', '8192'],
    [() => withOptions(peer, { timeout: 5 }), 'INVALID_OPTION', 'options.timeout '],
    [() => withOptions(peer, { timeoutMs: -1 }), 'INVALID_OPTION', 'timeoutMs'],
    [() => withOptions(peer, { signal: {} }), 'INVALID_OPTION', 'signal'],
    [() => grainId({}), 'INVALID_OPTION', 'grain reference'],
  ];
  for (const [act, code, text] of throwing) expect(act).toThrow(failure(code, text));

  const rejecting = [
    [() => peer.nxet(), 'NOT_FOUND', 'nxet'],
    [() => peer.count(), 'NOT_FOUND', 'count'],
    [() => peer.onActivate(), 'NOT_FOUND', 'onActivate'],
    [() => runtime.run('subtract', []), 'NOT_FOUND', 'subtract'],
    [() => runtime.run('add', 1), 'INVALID_OPTION', 'an array'],
    [() => runtime.run('add', [1, 2], { scheduler: 'gpu' }), 'INVALID_OPTION', 'gpu'],
    [() => runtime.run('add', [1, 2], { retries: 1 }), 'INVALID_OPTION', 'retries'],
    [() => peer.echo({ list: [Symbol()] }), 'NOT_COPYABLE', '[0].list[0]'],
    [() => peer.echo({ body: document.body }), 'NOT_COPYABLE', '[0].body'],
    [() => peer.uncopyable(), 'NOT_COPYABLE', '.nested[0] is a WeakMap'],
    [() => peer.callUnhosted(), 'NOT_FOUND', 'Stranger'],
    [() => peer.callWithKey(7), 'INVALID_OPTION', 'must be a string'],
    [() => peer.runClosure(), 'NOT_FOUND', 'host()'],
    [() => runtime.stop({ grace: 1 }), 'INVALID_OPTION', 'grace '],
  ];
  const errors = rejecting.map(([act]) => {
    neighbours.push(peer.next());
    return act().catch((error) => error);
  });
  for (const [index, [, code, text]] of rejecting.entries()) {
    expect(await errors[index]).toEqual(failure(code, text));
    expect(await errors[index]).toBeInstanceOf(GrainmillError);
  }
  expect(await Promise.all(neighbours)).toEqual(rejecting.map((_, index) => index + 1));
  expect(await peer.double(4)).toBe(8);
  expect(await runtime.run('add', [1, 2])).toBe(3);
  expect(t.diagnostics).toEqual([]);
});

scenario('any string of up to 8,192 characters is a key of its own', async (t) => {
  const runtime = await t.start({ worker });
  const long = 'k'.repeat(8191);
  const keys = ['', ' ', '\0', '🌾', '\ud83c', '\ufffd', '\u00e9', 'e\u0301', 'a/b', '__proto__'];
  keys.push(`${long}a`, `${long}b`, '🌾'.repeat(4096));
  const asker = runtime.grain('Peer', 'asker');
  for (const key of keys) {
    const peer = runtime.grain('Peer', key);
    expect(await Promise.all([peer.next(), peer.key(), asker.callWithKey(key)])).toEqual([1, key, key]);
  }
});

scenario('a call that times out says which it was, and is dropped if it had not started', async (t) => {
  const runtime = await t.start({ worker });
  const peer = runtime.grain('Peer', 'a');
  const gate = new AbortController();
  const blocking = peer.waitFor(gate.signal);
  const sent = performance.now();
  await expect(withOptions(peer, { timeoutMs: 40 }).next()).rejects.toEqual(
    failure('TIMEOUT', 'Peer/a.next timed out after 40 ms'),
  );
  expect(performance.now() - sent).toBeGreaterThan(38);
  gate.abort();
  await blocking;
  expect(await peer.next()).toBe(1);
});

function Keeper({ value, onKept }) {
  const [kept, setKept] = useState(null);
  useEffect(() => (kept ? onKept(kept) : setKept(value)), [kept, value, onKept]);
  return null;
}

async function throughReactState(value) {
  const root = (await import('react-dom/client')).createRoot(document.createElement('div'));
  const kept = await new Promise((onKept) => root.render(createElement(Keeper, { value, onKept })));
  root.unmount();
  return kept;
}

scenario('a reference can be awaited, logged, stringified and kept without sending anything', async (t) => {
  const runtime = await t.start<typeof app>({ worker });
  const peer = runtime.grain('Peer', 'a');
  expect(await (async () => peer)()).toBe(peer);
  console.debug(peer);
  expect(`${peer}`).toBe('Peer/a');
  expect(JSON.parse(JSON.stringify({ peer }))).toEqual({ peer: { type: 'Peer', key: 'a' } });
  expect(grainId(peer)).toEqual({ type: 'Peer', key: 'a' });
  expect(await throughReactState(peer)).toBe(peer);
  expect(runtime.grain('Peer', 'a')).toBe(peer);
  for (const probe of ['$$typeof', '@@iterator', Symbol.iterator]) expect(peer[probe]).toBeUndefined();
  expect({ ...Object.freeze(peer) }).toEqual({});
  expect(await schedulerOf(runtime)).toMatchObject({ arrived: 0 });

  expect(await peer.itself()).toBe(peer);
  expect((await runtime.grain('Peer', 'b').echo({ peer })).peer).toBe(peer);
  expect(await schedulerOf(runtime)).toMatchObject({ arrived: 2 });
});

scenario("the page's bundle holds no grain code", async (t) => {
  const peer = (await t.start<typeof app>({ worker })).grain('Peer', 'a');
  const read = async (url) => (await fetch(url)).text();
  const secret = await peer.secret();
  expect(await read(await peer.script())).toContain(secret);
  const modules = new Set([import.meta.url]);
  for (const url of modules) {
    const code = await read(url);
    expect(code.includes(secret), url).toBe(false);
    for (const [, path] of code.matchAll(/^import .*"(\.[^"]+)";$/gm)) modules.add(new URL(path, url).href);
  }
  expect(modules.size).toBeGreaterThan(1);
});
