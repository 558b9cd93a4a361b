// Tokens, and sessions that expire.

import { live, observer } from 'grainmill/client';
import { expect, vi } from 'vitest';
import { until } from './harness.fixture.js';
import { sleep } from './helpers.fixture.js';
import { failureOf, range, rawClient, served, serverScenario } from './server.fixture.js';

const LIFE_MS = 30_000;

/** Lets in all but 'revoked', for a while. */
function expiring(tokens = []) {
  const authenticate = ({ token }) => {
    if (tokens.push(token) && token === 'revoked') throw new Error('revoked');
    return { user: token, expiresAt: new Date(Date.now() + LIFE_MS) };
  };
  return served({ authenticate });
}

serverScenario('a token may be null, and one that is no string is refused by name', async (t) => {
  const tokens = [];
  const host = t.serve(expiring(tokens));
  const add = (token) =>
    host
      .connect({ token: async () => token })
      .grain('Counter', 'a')
      .add();
  expect([await add(null), tokens]).toEqual([1, [undefined]]);
  expect(await failureOf(add({ jwt: 's3cret' }))).toMatchObject({
    code: 'INVALID_OPTION',
    message: 'options.token must give a string, and gave a value of the type object.',
  });
});

serverScenario('a client renews its session, and loses no call and no live value by that', async (t) => {
  const tokens = [];
  const client = t.serve(expiring(tokens)).connect({ token: () => `token ${tokens.length}` });
  const [desk, counter] = [client.grain('Desk', 'a'), client.grain('Counter', 'a')];
  const store = live(counter).get();
  const statuses = new Set();
  store.subscribe(({ status }) => statuses.add(status));
  await desk.peek();
  await sleep(LIFE_MS - 500);
  const calls = [];
  for (const at of range(40)) {
    calls.push(desk.work(at, 50), counter.add());
    await sleep(25);
  }
  await Promise.all(calls);
  await until(() => store.current.value === 40);
  expect(await desk.peek()).toEqual(range(40).flatMap((at) => [`${at} begins`, `${at} ends`]));
  expect([tokens, [...statuses]]).toEqual([
    ['token 0', 'token 1'],
    ['pending', 'ready'],
  ]);
});

serverScenario('a call after the machine has slept waits for a new session', async (t) => {
  const tokens = [];
  const counter = t.serve(expiring(tokens)).connect().grain('Counter', 'a');
  await counter.add();
  vi.setSystemTime(Date.now() + 2 * LIFE_MS);
  expect([await counter.add(), tokens.length]).toEqual([2, 2]);
});

serverScenario('what an expired session subscribed to ends, and goes on only for a good token', async (t) => {
  let token = 'good';
  const host = t.serve(expiring());
  const { grain } = host.connect({ token: () => token });
  const watcher = observer(() => {});
  const store = live(grain('Counter', 'a')).get();
  store.subscribe(() => {});
  await grain('Desk', 'a').subscribe(watcher);
  token = 'revoked';
  await sleep(LIFE_MS + 1000);
  await host.grain('Counter', 'a').add();
  expect([watcher.signal.aborted, await host.grain('Desk', 'a').publish()]).toEqual([true, 0]);
  expect(store.current).toMatchObject({ value: 0, error: { code: 'DENIED' } });
  token = 'good';
  await until(() => store.current.value === 1, 11_000);
});

serverScenario(
  'a client that ignores the expiry is cut off, whether its gateway has slept or not',
  async (t) => {
    const [awake, asleep] = [t.serve(expiring()), t.serve(expiring())];
    const [reader, caller, follower] = await Promise.all(
      [awake, asleep, asleep].map((host) => rawClient(host)),
    );
    reader.send('call', 1, '["Desk","a"]', 'count', [Infinity]);
    follower.send('call', 1, '["Counter","a"]', 'get', [], { digest: 0 });
    await sleep(LIFE_MS + 5100);
    await asleep.hibernate();
    expect([reader.isClosed, [...asleep.engine.instances.keys()]]).toEqual([true, []]);
    const heard = follower.frames.length;
    caller.send('call', 1, '["Counter","a"]', 'add', [10]);
    await until(() => caller.isClosed);
    expect(await asleep.grain('Counter', 'a').add()).toBe(1);
    await until(() => follower.isClosed);
    expect(follower.frames).toHaveLength(heard);
  },
);
