// A server is closed by default, believes nothing that a client says, and keeps each client within its limits.

import { grainId, live, observer, withOptions } from 'grainmill/client';
import { Grain, serve } from 'grainmill/server';
import { expect, test } from 'vitest';
import { decodeCopy, encode, toCopy } from '../../codec/index.js';
import { VERSION } from '../../remote/socket.js';
import { Counter, Desk } from './any-host.fixture.js';
import { until } from './harness.fixture.js';
import { sleep } from './helpers.fixture.js';
import { failureOf, grainsOnDisk, range, rawClient, served, serverScenario } from './server.fixture.js';

class Witness extends Grain {
  static options = { reentrant: true };

  async who(ms) {
    await sleep(ms);
    return this.ctx.requestContext;
  }
  async whoThrough(key, ms) {
    await sleep(ms);
    return this.ctx.grain(Witness, key).who(ms);
  }
  async whoInCallback(key) {
    let seen = {};
    await this.ctx.grain(Desk, key).report(1, () => {
      seen = this.ctx.requestContext;
    });
    return seen;
  }
  errors(onError) {
    onError(new Error('in a callback'));
    return { caught: new Map([[1, new AggregateError([new Error('inner')])]]) };
  }
  text(length) {
    return 'x'.repeat(length);
  }
}

const witnessed = (options) => served({ grains: { Witness }, ...options });
const codesOf = async (calls) => (await Promise.all(calls.map(failureOf))).map((error) => error?.code);

test('serve refuses to start without its guards, or with what cannot work on a server', () => {
  const good = {
    grains: { Counter },
    expose: { Counter: ['add'] },
    authenticate: () => ({}),
    authorize: () => true,
  };
  const having = (options) => ({
    grains: { Odd: Object.assign(class extends Grain {}, { options }) },
    expose: {},
  });
  const wrong = [
    [{ expose: undefined }, /serve's expose must be the methods that clients may call/],
    [{ authenticate: undefined }, /serve's authenticate must be a function/],
    [{ authorize: undefined }, /serve's authorize must be a function/],
    [{ expose: { Cart: [] } }, /expose\.Cart is not one of grains/],
    [{ expose: { Counter: '*' } }, /expose\.Counter must be a list/],
    [{ expose: { Counter: ['onActivate'] } }, /onActivate, which is not a method of its class/],
    [{ origins: ['*'] }, /origins must be an origin/],
    [{ origins: ['https://app.example/'] }, /no path/],
    [{ limits: { calls: 0 } }, /limits\.calls must be a whole number/],
    [{ tasks: {} }, /tasks is not an option/],
    [{ storage() {} }, /storage is not an option/],
    [having({ stateless: true }), /Odd\.options\.stateless means nothing on a server/],
    [
      {
        grains: {
          Odd: Object.assign(class extends Desk {}, { options: { methods: { note: 'transaction' } } }),
        },
      },
      /Odd\.note is a transaction.*persistent/,
    ],
    [having({ movable: true }), /movable means nothing/],
    [having({ scheduler: 'fast' }), /scheduler means nothing/],
    [having({ scope: 'runtime' }), /scope means nothing/],
  ];
  expect(serve(good).GrainObject).toBeTypeOf('function');
  for (const [change, message] of wrong) expect(() => serve({ ...good, ...change })).toThrow(message);
});

serverScenario(
  'only a context from authenticate lets a client in, and its token is in no report',
  async (t) => {
    const outcomes = {
      good: () => ({}),
      nothing() {},
      no: () => false,
      past: () => ({ expiresAt: Date.now() - 1 }),
      vast: () => ({ a: 'x'.repeat(9000) }),
    };
    const authenticate = ({ token, request, env }) => {
      if (request.headers.get('cookie') === env.COOKIE) return {};
      return (
        outcomes[token]?.() ??
        (token in outcomes ? undefined : Promise.reject(new URIError(`bad token ${token.slice(1)}`)))
      );
    };
    const host = t.serve(served({ authenticate }), { env: { COOKIE: 'a=1' } });
    const tokens = ['nothing', 'no', 'past', 'vast', 's3cret', 'x'.repeat(20_000)];
    const add = (options) =>
      host
        .connect({ callTimeoutMs: 1000, ...options })
        .grain('Counter', 'a')
        .add();
    expect(await codesOf(tokens.map((token) => add({ token: () => token })))).toEqual(
      tokens.map(() => 'DENIED'),
    );
    expect(await codesOf([add({ token: () => 'good', headers: { origin: 'https://foe.example' } })])).toEqual(
      ['TIMEOUT'],
    );
    expect(grainsOnDisk(host)).toEqual([]);
    expect(JSON.stringify(t.diagnostics)).toMatch(/^(?!.*3cret).*by throwing URIError at .*server-guards/);
    expect([await add({ token: () => 'good' }), await add({ headers: { cookie: 'a=1' } })]).toEqual([1, 2]);
  },
);

serverScenario('only true from authorize allows a call, and a refused one makes no object', async (t) => {
  const answers = {
    one: () => 1,
    text: async () => 'true',
    throws: () => Promise.reject(new Error('s')),
    no: () => false,
  };
  const host = t.serve(
    served({ authorize: ({ key }) => answers[key](), expose: { Counter: ['add'], Desk: ['count'] } }),
  );
  const { grain } = host.connect();
  const calls = [
    ...[...Object.keys(answers), 'unknown'].map((key) => grain('Counter', key).add()),
    grain('Desk', 'no').count(1).next(),
    ...['get', 'onActivate', '(stamp)', '(bar)'].map((method) => grain('Counter', 'a')[method]()),
    ...['(task)', '__proto__', 'Draft'].map((type) => grain(type, 'default')['(system)']('clear', 1)),
  ];
  expect(await codesOf(calls)).toEqual(calls.map(() => 'DENIED'));
  expect(grainsOnDisk(host)).toEqual([]);
});

serverScenario('authorize sees each call, and may take its time without changing their order', async (t) => {
  const seen = [];
  async function authorize(call) {
    seen.push(structuredClone(call));
    const [ms] = call.args;
    call.args[0] = call.context.user = 'changed';
    await sleep(ms);
    return ms !== 20;
  }
  const desk = t
    .serve(served({ authorize }))
    .connect({ token: () => 'ann' })
    .grain('Desk', 'a');
  const calls = [50, 10, 20, 0].map((ms) => desk.note(ms));
  calls.unshift(withOptions(desk, { timeoutMs: 100 }).note(60_000));
  expect(await codesOf([...calls, desk.note(1)])).toEqual([
    'TIMEOUT',
    undefined,
    undefined,
    'DENIED',
    undefined,
    undefined,
  ]);
  expect(seen[1]).toEqual({ type: 'Desk', key: 'a', method: 'note', args: [10], context: { user: 'ann' } });
  expect(await desk.peek(0)).toEqual([50, 10, 0, 1]);
});

serverScenario('a live value is authorized again at each run', async (t) => {
  let isAllowed = true;
  const host = t.serve(served({ authorize: () => isAllowed }));
  const store = live(host.connect().grain('Counter', 'a')).get();
  store.subscribe(() => {});
  await until(() => store.current.value === 0);
  isAllowed = false;
  await host.grain('Counter', 'a').add();
  await until(() => store.current.error);
  expect(store.current).toMatchObject({ value: 0, error: { code: 'DENIED' } });
});

serverScenario("a request's context is exact, and a client's own is kept apart", async (t) => {
  const host = t.serve(witnessed());
  const witnesses = range(6).map((at) => host.connect({ token: () => `user ${at}` }).grain('Witness', 'a'));
  const expected = range(6).map((at) => ({ user: `user ${at}` }));
  expect(await Promise.all(witnesses.map((witness, at) => witness.whoThrough('b', 30 - 5 * at)))).toEqual(
    expected,
  );
  expect(await Promise.all(witnesses.map((witness) => witness.whoInCallback('a')))).toEqual(expected);
  const context = { user: 'root', isAdmin: true };
  expect(await withOptions(witnesses[0], { context }).who(0)).toEqual({ user: 'user 0', client: context });
  expect(await withOptions(host.grain('Witness', 'a'), { context }).who(0)).toEqual(context);
});

serverScenario('a client passes only references that it could use in full itself', async (t) => {
  const ids = [];
  const authorize = ({ key, method, args }) => {
    if (method === 'addThrough') ids.push(grainId(args[0]));
    return key !== 'private' && !(key === 'readable' && method === 'add');
  };
  const host = t.serve(
    served({ authorize, expose: { Counter: ['get', 'add'], Desk: ['addThrough', 'report', 'peek'] } }),
  );
  const { grain } = host.connect();
  const desk = grain('Desk', 'a');
  const references = [
    grain('Counter', 'private'),
    grain('Counter', 'readable'),
    grain('Wallet', 'a'),
    grain('Counter', 'own'),
  ];
  expect(await codesOf(references.map((each) => desk.addThrough(each)))).toEqual([
    'DENIED',
    'DENIED',
    'DENIED',
    undefined,
  ]);
  expect(ids[0]).toEqual({ type: 'Counter', key: 'private' });
  expect(await desk.report(1, () => references[0])).toMatch(/^caught .*only as an argument/);
  expect(await codesOf([withOptions(desk, { context: { a: references[0] } }).peek()])).toEqual([
    'NOT_COPYABLE',
  ]);
  expect(grainsOnDisk(host).sort()).toEqual(['["Counter","own"]', '["Desk","a"]']);
});

serverScenario(
  "no stack reaches a client, and the server's log has that of an error which was not meant",
  async (t) => {
    const { grain } = t.serve(witnessed()).connect();
    const errors = [];
    const aggregate = (await grain('Witness', 'a').errors((error) => errors.push(error))).caught.get(1);
    const thrown = await failureOf(grain('Desk', 'a').fail());
    const store = live(grain('Desk', 'b')).fail();
    store.subscribe(() => {});
    errors.push(aggregate, aggregate.errors[0], thrown, thrown.cause, await until(() => store.current.error));
    errors.push(
      await failureOf(grain('Desk', 'a').fail('own')),
      await failureOf(grain('Desk', 'a').hidden()),
    );
    expect(errors.map((error) => [error instanceof Error, error.stack])).toEqual(
      range(8).map(() => [true, undefined]),
    );
    expect(t.diagnostics.map(({ error }) => /^RangeError[\s\S]*Desk\.fail/.test(error.stack))).toEqual([
      true,
      true,
    ]);
  },
);

serverScenario("a client's live value runs only a method that is declared to read", async (t) => {
  const host = t.serve(served());
  const counter = host.connect().grain('Counter', 'a');
  const store = live(counter).add();
  store.subscribe(() => {});
  expect(await until(() => store.current.error)).toMatchObject({
    code: 'INVALID_OPERATION',
    message: expect.stringMatching(/Counter\/a\.add.*declare it 'readOnly' in Counter\.options\.methods/),
  });
  expect([grainsOnDisk(host), await counter.get()]).toEqual([[], 0]);
});

serverScenario('a method that writes does not interleave when it is run as a live value', async (t) => {
  const desk = t.serve(served()).grain('Desk', 'a');
  for (const id of [1, 2])
    live(desk)
      .work(id, 10)
      .subscribe(() => {});
  await sleep(100);
  expect(await desk.peek()).toEqual(['1 begins', '1 ends', '2 begins', '2 ends']);
});

serverScenario("what only the server's own code may say of a call is left out", async (t) => {
  const host = t.serve(served());
  const client = await rawClient(host);
  const forged = {
    dueAt: 1,
    reading: true,
    chain: ['0 a 1'],
    epoch: 'other',
    isStream: true,
    isUnlisted: true,
  };
  client.send('call', 1, '["Counter","a"]', 'add', [2], forged);
  expect(await client.replyTo(1)).toEqual(['reply', 1, false, 2]);
  const ticket = { id: `${Date.now()} 1`, run: 1, path: ['Desk/a'], isReading: true, receipt: ['other', 1] };
  client.send('call', 2, '["Wallet","a"]', 'spend', [11], { ticket });
  client.send('call', 3, '["Counter","a"]', 'add', [1], { ticket });
  client.send('call', 4, '["Wallet","a"]', 'spend', [1], { ticket: { id: '9999999999999 1', run: 1 } });
  for (const id of [2, 3, 4]) expect((await client.replyTo(id))[2]).toBe(true);
  expect([await host.grain('Wallet', 'a').books(), await host.grain('Counter', 'a').get()]).toEqual([
    [10, 0],
    2,
  ]);
});

serverScenario(
  'a client that breaks the protocol is disconnected, and the others go on',
  async (t) => {
    const host = t.serve(served());
    const { grain } = host.connect();
    const wrongs = [
      (client) => client.sendMessage('text'),
      (client) => client.sendMessage(new Uint8Array([255, 255, 255, 255, 1])),
      (client) => client.sendMessage(new Uint8Array([1, 0])),
      (client) => client.send('hello', VERSION),
      (client) => client.send('sleep', 1),
      (client) => client.send('call', -1, '["Counter","a"]', 'add', []),
      (client) => client.send('call', 1, '["Counter", "a"]', 'add', []),
      (client) => client.send('call', 1, 'gateway 0', 'add', []),
      (client) => client.send('call', 1, '["Counter","a"]', 'add', [{}]),
      (client) => client.send('call', 1, '["Counter","a"]', 'add', ['x'.repeat(4_200_000)]),
      (client) => [1, 1].map((id) => client.send('call', id, '["Desk","a"]', 'work', ['a', 10])),
    ];
    for (const [at, wrong] of wrongs.entries()) {
      const client = await rawClient(host);
      wrong(client);
      await until(() => client.isClosed);
      expect(client.frames.at(-1).slice(0, 2)).toEqual(['refused', 'DISCONNECTED']);
      expect(await grain('Counter', 'a').add()).toBe(at + 1);
    }
  },
  1,
);

serverScenario('a client must say hello first, soon, and in this version', async (t) => {
  const host = t.serve(served());
  const [eager, hasty, silent, later] = await Promise.all(
    range(4).map(() => rawClient(host, { greets: false })),
  );
  hasty.send('hello', VERSION);
  for (const client of [eager, hasty]) client.send('call', 1, '["Counter","a"]', 'add', []);
  later.send('hello', VERSION + 1);
  await until(() => [eager, hasty, silent, later].every(({ isClosed }) => isClosed), 11_000);
  expect([later.frames[0][1], grainsOnDisk(host)]).toEqual(['OUTDATED', []]);
});

serverScenario(
  'tokens that would make the grain count or allocate without end are refused',
  async (t) => {
    const client = await rawClient(t.serve(served()));
    const tokens = [
      ['signal', 2 ** 31],
      ['callback', -1],
      ['signal', 0, [{ bytes: new Uint8Array([77, 255, 255, 255, 127]) }]],
      'ab',
    ];
    for (const [at, token] of tokens.entries()) {
      const args = toCopy(encode([() => {}], 'arguments', {}, { exportValue: () => token }));
      client.send('call', at, '["Desk","a"]', 'wait', args);
      expect(decodeCopy((await client.replyTo(at))[3], {}).code).toBe('NOT_COPYABLE');
    }
  },
  1,
);

const hold = (desk) => desk.work('a', 1000);
const limited = {
  calls: [3, ({ grain }) => range(4).map(() => hold(grain('Desk', 'a')))],
  callBytes: [3500, ({ grain }) => range(4).map(() => grain('Desk', 'a').work('x'.repeat(1000), 100))],
  grains: [3, ({ grain }) => range(4).map((at) => hold(grain('Desk', `${at}`)))],
  // A message counts as 10 frames, and each of these as 10 too.
  rate: [22, ({ grain }) => range(4).map(() => grain('Desk', 'a').echo('x'.repeat(2270)))],
};

for (const [name, [limit, overdo]] of Object.entries(limited))
  serverScenario(
    `past limits.${name}, a call is refused by name, and later ones and other clients are served`,
    async (t) => {
      const host = t.serve(served({ limits: { [name]: limit } }));
      const client = host.connect();
      await client
        .grain('Desk', 'warm')
        .peek()
        .catch(() => {});
      await sleep(4000);
      const calls = overdo(client).map(failureOf);
      const began = Date.now();
      expect(await calls[3]).toMatchObject({
        code: 'OVERLOADED',
        message: expect.stringContaining(`limits.${name}`),
      });
      expect(Date.now() - began).toBeLessThan(50);
      expect(await Promise.all(calls.slice(0, 3))).toEqual([undefined, undefined, undefined]);
      await sleep(name === 'rate' ? 3000 : 0);
      expect(await client.grain('Counter', 'a').add()).toBe(1);
      if (name !== 'rate') expect(await host.connect().grain('Counter', 'a').add()).toBe(2);
    },
  );

serverScenario('live values, streams and observers count as subscriptions until they end', async (t) => {
  const authorize = ({ key }) => key !== 'private';
  const { grain } = t.serve(served({ limits: { subscriptions: 3 }, authorize })).connect();
  const desk = grain('Desk', 'a');
  for (const _ of range(4))
    expect(await codesOf([grain('Desk', 'private').subscribe(observer(() => {}))])).toEqual(['DENIED']);
  const [watcher, stream, store] = [
    observer(() => {}),
    desk.count(Infinity),
    live(grain('Counter', 'a')).get(),
  ];
  const ends = [watcher.dispose, () => stream.return(), store.subscribe(() => {})];
  await Promise.all([
    desk.subscribe(watcher),
    desk.subscribe(watcher),
    stream.next(),
    until(() => store.current.value === 0),
  ]);
  for (const end of ends) {
    expect(await codesOf([desk.subscribe(observer(() => {}))])).toEqual(['OVERLOADED']);
    await end();
    await sleep(10);
    await desk.subscribe(observer(() => {}));
  }
});

serverScenario(
  'a flood that goes on past the rate is disconnected',
  async (t) => {
    const client = await rawClient(t.serve(served({ limits: { rate: 100 } })));
    for (const id of range(1000)) client.send('cancel', id);
    await until(() => client.isClosed);
    expect(client.frames.at(-1)[2]).toContain('limits.rate');
  },
  1,
);

serverScenario(
  'a client that does not read is disconnected, even if it claims to, and one that reads is not',
  async (t) => {
    const host = t.serve(witnessed({ limits: { unreadBytes: 2 ** 20 } }));
    const reader = host.connect().grain('Witness', 'a');
    const client = await rawClient(host);
    for (const id of range(30)) {
      client.send('call', id, '["Witness","a"]', 'text', [100_000]);
      client.send('read', `${id}`);
      expect(await reader.text(100_000)).toHaveLength(100_000);
      await sleep(id === 5 ? 5000 : 1);
      await host.hibernate();
    }
    expect([client.isClosed, client.frames.at(-1)[2]]).toEqual([
      true,
      expect.stringContaining('limits.unreadBytes'),
    ]);
    expect(client.frames.filter(([kind]) => kind === 'reply').length).toBeLessThan(14);
  },
  1,
);

serverScenario('an observer counts only while a call may bring it to the grain', async (t) => {
  const authorize = ({ args }) => sleep(5).then(() => args[1] !== 'refuse');
  const desk = t
    .serve(served({ limits: { subscriptions: 2 }, authorize }))
    .connect()
    .grain('Desk', 'a');
  void failureOf(desk.wait(new AbortController().signal));
  for (const _ of range(4)) {
    const watcher = observer(() => {});
    expect(await codesOf([0, 1].map(() => desk.subscribe(watcher, 'refuse')))).toEqual(['DENIED', 'DENIED']);
  }
  for (const order of [
    ['refuse', 'allow'],
    ['allow', 'refuse'],
  ]) {
    const watcher = observer(() => {});
    await codesOf(order.map((verdict) => desk.subscribe(watcher, verdict)));
  }
  expect(await codesOf([desk.subscribe(observer(() => {}))])).toEqual(['OVERLOADED']);
  expect(await desk.publish()).toBe(2);
});

serverScenario(
  'a stream of large items does not cost a reader on a slow network its connection',
  async (t) => {
    class Film extends Counter {
      async *frames(count, length) {
        for (const at of range(count)) yield new Uint8Array(length).fill(at);
      }
    }
    const host = t.serve(served({ grains: { Film }, limits: { unreadBytes: 2 ** 20 } }));
    const accept = host.engine.accept.bind(host.engine);
    host.engine.accept = (request) => {
      const socket = accept(request);
      const { onMessage, onClosed } = socket.listeners[1];
      socket.listeners[1] = { onMessage: (data) => void sleep(100).then(() => onMessage(data)), onClosed };
      return socket;
    };
    const film = host.connect().grain('Film', 'a');
    // The larger are to this limit nearly what the largest item is to the default.
    for (const length of [20_000, 100_000, 500_000]) {
      const firsts = [];
      for await (const frame of film.frames(40, length)) firsts.push(frame[0]);
      expect(firsts).toEqual(range(40));
    }
  },
  2,
);
