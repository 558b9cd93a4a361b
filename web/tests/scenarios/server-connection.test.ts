import { connect, live, observer, oneWay, withOptions } from 'grainmill/client';
import { Grain } from 'grainmill/server';
import { host } from 'grainmill/worker';
import { expect, test } from 'vitest';
import { app } from './any-host.fixture.js';
import { until } from './harness.fixture.js';
import { sleep } from './helpers.fixture.js';
import { failureOf, range, served, serverScenario } from './server.fixture.js';

const server = served();

serverScenario(
  'a client connects at its first call, and again after a loss, each time with a new token',
  async (t) => {
    const tokens = [];
    const authenticate = ({ token }) => tokens.push(token) && {};
    let asked = 0;
    const client = t.serve(served({ authenticate })).connect({ token: async () => `token ${++asked}` });
    const statuses = [];
    client.status.subscribe(({ value }) => statuses.push(value));
    await sleep(1000);
    expect([statuses, asked]).toEqual([['offline'], 0]);
    await client.grain('Counter', 'a').add();
    await client.cut();
    await client.mend();
    await until(() => client.status.current.value === 'connected');
    expect(statuses).toEqual(['offline', 'connecting', 'connected', 'offline', 'connecting', 'connected']);
    expect(tokens).toEqual(['token 1', 'token 2']);
  },
);

serverScenario(
  'calls wait while offline, in order and as they were made, but no longer than their limit',
  async (t) => {
    const client = t.serve(server).connect();
    const desk = client.grain('Desk', 'a');
    await client.cut();
    const value = { at: 1 };
    const calls = [desk.note('first'), oneWay(desk).note(value), desk.peek()];
    value.at = 2;
    const late = await failureOf(withOptions(desk, { timeoutMs: 3000 }).note('late'));
    expect(late).toMatchObject({
      code: 'TIMEOUT',
      message: expect.stringContaining('there is no connection'),
    });
    expect((await failureOf(desk.note(Symbol()))).message).toMatch(
      /^Desk\/a\.note: arguments\[0\] is a symbol/,
    );
    await client.mend();
    await Promise.all(calls);
    expect(await desk.peek()).toEqual(['first', { at: 1 }]);
  },
);

serverScenario('a loss fails what had left, and frees at the server what the client held', async (t) => {
  const host = t.serve(server);
  const client = host.connect();
  const [desk, other] = [client.grain('Desk', 'a'), host.grain('Desk', 'a')];
  const watcher = observer(() => {});
  await desk.subscribe(watcher);
  const stream = desk.count(Infinity);
  await stream.next();
  const calls = [desk.wait(new AbortController().signal), desk.work('slow', 500), desk.note('queued')].map(
    failureOf,
  );
  await until(async () => (await other.peek()).includes('slow begins'));
  await client.cut();
  expect((await Promise.all(calls)).map(({ code }) => code)).toEqual(Array(3).fill('DISCONNECTED'));
  expect(watcher.signal.aborted).toBe(true);
  const drain = async () => {
    for await (const _ of stream);
  };
  expect((await failureOf(drain())).code).toBe('DISCONNECTED');
  expect(await other.publish('anyone?')).toBe(0);
  await until(async () => (await other.peek()).includes('closed'));
  expect(await other.peek()).not.toContain('queued');
});

serverScenario('a live value resumes by itself after a loss, a crash and a long time offline', async (t) => {
  const host = t.serve(server);
  const client = host.connect();
  const states = [];
  live(client.grain('Counter', 'a'))
    .get()
    .subscribe(({ status, value }) => states.push(`${status} ${value}`));
  const add = async (shown) => {
    await host.grain('Counter', 'a').add();
    await client.mend();
    await until(() => states.at(-1) === shown, 1000);
  };
  await until(() => states.length === 2);
  await client.cut();
  await add('ready 1');
  await host.crash();
  await add('ready 2');
  await client.cut();
  await until(() => states.at(-1) === 'failed 2', 40_000);
  await sleep(300);
  await add('ready 3');
  expect(states).toEqual(['pending undefined', 'ready 0', 'ready 1', 'ready 2', 'failed 2', 'ready 3']);
});

serverScenario(
  'a socket that goes silent is given up, and a quiet one is kept',
  async (t) => {
    const host = t.serve(server);
    const sockets = [];
    const accept = host.engine.accept.bind(host.engine);
    host.engine.accept = (request) => sockets[sockets.push(accept(request)) - 1];
    const client = host.connect();
    await client.grain('Counter', 'a').add();
    await sleep(50_000);
    expect(sockets).toHaveLength(1);
    sockets[0].listeners[1].onMessage = () => {};
    await until(() => sockets.length === 2, 61_000);
    expect(await client.grain('Counter', 'a').add()).toBe(2);
  },
  1,
);

serverScenario(
  'callTimeoutMs spares a queue that moves, and ends a call that is stuck',
  async (t) => {
    const desk = t.serve(server).connect({ callTimeoutMs: 5000 }).grain('Desk', 'a');
    await Promise.all(range(12).map((at) => desk.work(at, 1000)));
    const began = Date.now();
    const stuck = [desk.work('long', 20_000), desk.note('behind')].map(failureOf);
    expect((await Promise.all(stuck)).map(({ code }) => code)).toEqual(['TIMEOUT', 'TIMEOUT']);
    expect(Date.now() - began).toBeLessThan(8000);
  },
  1,
);

serverScenario('a stream has a limit for each item, and can be left before it has opened', async (t) => {
  class Slow extends Grain {
    async *items() {
      yield 1;
      await sleep(500);
      yield 2;
    }
  }
  const { grain } = t.serve(served({ grains: { Slow } })).connect();
  const stream = withOptions(grain('Slow', 'a'), { itemTimeoutMs: 100 }).items();
  expect((await stream.next()).value).toBe(1);
  expect((await failureOf(stream.next())).code).toBe('TIMEOUT');
  await grain('Desk', 'a').count(Infinity).return();
  await until(async () => (await grain('Desk', 'a').peek()).includes('closed'));
});

serverScenario('outgoing filters wrap calls, streams and live values', async (t) => {
  const seen = [];
  const outgoing = [(call, next) => seen.push(call.method) && next()];
  const { grain } = t.serve(server).connect({ filters: { outgoing } });
  const items = [];
  for await (const item of grain('Desk', 'a').count(2)) items.push(item);
  const store = live(grain('Counter', 'a')).get();
  store.subscribe(() => {});
  await until(() => store.current.value === 0);
  store.assume(5, grain('Counter', 'a').add(3));
  expect(store.current.value).toBe(5);
  await until(() => store.current.value === 3);
  expect([items, seen.slice(0, 3)]).toEqual([
    [0, 1],
    ['count', 'get', 'add'],
  ]);
});

serverScenario('close fails what is out and what comes later, and connects no more', async (t) => {
  const client = t.serve(server).connect();
  const desk = client.grain('Desk', 'a');
  await desk.peek();
  const out = failureOf(desk.work('a', 100));
  client.close();
  expect([(await out).code, (await failureOf(desk.peek())).code]).toEqual(['STOPPED', 'STOPPED']);
  await sleep(20_000);
  expect(client.status.current.value).toBe('offline');
});

serverScenario(
  'what a connection cannot carry is refused with its path, and the connection goes on',
  async (t) => {
    class Maker extends Grain {
      blob() {
        return { files: [new Blob(['a'])] };
      }
    }
    const client = t.serve(served({ grains: { Maker } })).connect();
    const desk = client.grain('Desk', 'a');
    const messageOf = async (call) => {
      const { code, message } = await failureOf(call);
      expect(code).toBe('NOT_COPYABLE');
      return message;
    };
    await desk.peek();
    expect(await messageOf(desk.echo({ file: new Blob(['a']) }))).toMatch(
      /^Desk\/a\.echo: arguments\[0\]\.file is a Blob.*connection/,
    );
    expect(await messageOf(client.grain('Maker', 'a').blob())).toMatch(
      /result\.files\[0\] is a Blob.*connection/,
    );
    expect(await messageOf(desk.echo('x'.repeat(4_200_000)))).toMatch(/^Desk\/a\.echo: .*4194304.*in parts/);
    const deep = range(300).reduce((inner) => [inner], []);
    expect(await messageOf(desk.echo(deep))).toMatch(/nested more than 256 deep/);
    expect(await desk.echo(new Uint8Array(2_000_000))).toHaveLength(2_000_000);
  },
  1,
);

serverScenario(
  "a browser's grain and a server's of the same name are not taken for each other",
  async (t) => {
    const runtime = await t.start(host(app));
    const { grain } = t.serve(server).connect();
    expect(await failureOf(grain('Desk', 'a').addThrough(runtime.grain('Counter', 'a')))).toMatchObject({
      code: 'NOT_COPYABLE',
      message: expect.stringContaining("the browser's Counter/a"),
    });
    expect((await failureOf(runtime.grain('Desk', 'a').addThrough(grain('Counter', 'a')))).message).toContain(
      'Counter (on a server)',
    );
  },
  1,
);

test('connect checks its options', () => {
  expect(() => connect({})).toThrow(/options\.url must be a string or a URL/);
  expect(() => connect({ url: '/grains', token: 'secret' })).toThrow(
    /^options\.token must be a function(?!.*secret)/,
  );
  expect(() => connect({ url: '/grains' }).grain('Desk', 5)).toThrow(/key of a Desk must be a string/);
});
