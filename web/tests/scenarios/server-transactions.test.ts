import { live, withOptions } from 'grainmill/client';
import { Grain } from 'grainmill/server';
import { expect } from 'vitest';
import { Counter } from './any-host.fixture.js';
import { until } from './harness.fixture.js';
import { sleep } from './helpers.fixture.js';
import { failureOf, range, served, serverScenario, storedKeys } from './server.fixture.js';

class Ledger extends Grain {
  static options = {
    autoSave: true,
    methods: {
      append: 'transaction',
      push: 'transaction',
      reach: 'transaction',
      viaSelf: 'transaction',
      read: 'readOnly',
    },
  };
  state = { entries: [] };

  async append(entry, ms = 0) {
    if (this.state.entries.includes(entry)) throw new Error(`${entry} has run again`);
    this.state.entries.push(entry);
    await this.ctx.delay(ms);
    return { at: this.state.entries.length - 1 };
  }
  push(entry) {
    return this.state.entries.push(entry);
  }
  async reach() {
    this.state.entries.push('half');
    await this.ctx
      .grain(Counter, 'a')
      .add()
      .catch(() => {});
  }
  viaSelf(entry) {
    return this.ctx.self().append(entry);
  }
  read() {
    return this.state.entries;
  }
  remind() {
    return this.ctx.setReminder('append', { dueMs: 10 });
  }
}

class Clerk extends Grain {
  file(entries) {
    return Promise.all(entries.map((entry) => this.ctx.grain(Ledger, 'a').append(entry, 3)));
  }
}

const server = served({ grains: { Ledger, Clerk } });

/** Does one of `faults` now and then, until `work` has settled. */
async function under(host, faults, work) {
  const { random } = host.engine.machine.scheduler;
  let isOver = false;
  const done = work.finally(() => {
    isOver = true;
  });
  done.catch(() => {});
  for (let left = 8; left > 0 && !isOver; left--) {
    await sleep(random.below(12));
    await host.engine.machine.scheduler.until((tasks) => tasks >= random.below(30));
    await faults[random.below(faults.length)]();
  }
  return done;
}

const loseLedger = (host) => () => host.engine.instances.get('["Ledger","a"]')?.thread.end();

serverScenario(
  "a client's transactions take effect once and in order, whatever is lost",
  async (t) => {
    const host = t.serve(server);
    const client = host.connect();
    const ledger = client.grain('Ledger', 'a');
    const faults = [() => client.cut().then(client.mend), () => host.crash(), loseLedger(host)];
    const results = await under(
      host,
      faults,
      Promise.all(range(15).map((entry) => ledger.append(entry, entry % 4))),
    );
    expect(results).toEqual(range(15).map((at) => ({ at })));
    expect(
      await host
        .grain('Ledger', 'a')
        .read()
        .catch(() => ledger.read()),
    ).toEqual(range(15));
  },
  15,
);

serverScenario(
  "so do another grain's, and those of the app's own Worker",
  async (t) => {
    const host = t.serve(server);
    const own = Promise.all(range(8).map((entry) => host.grain('Ledger', 'a').append(`own ${entry}`, 2)));
    await under(host, [loseLedger(host)], Promise.all([host.grain('Clerk', 'a').file(range(8)), own]));
    await sleep(10);
    const entries = await host.grain('Ledger', 'a').read();
    expect(entries.filter((entry) => typeof entry === 'number')).toEqual(range(8));
    expect(entries.filter((entry) => typeof entry === 'string')).toEqual(
      range(8).map((entry) => `own ${entry}`),
    );
  },
  10,
);

serverScenario('a run that a dead connection delivers late does not commit too', async (t) => {
  const host = t.serve(server);
  const accept = host.engine.accept.bind(host.engine);
  const sockets = [];
  host.engine.accept = (request) => sockets[sockets.push(accept(request)) - 1];
  const ledger = host.connect().grain('Ledger', 'a');
  await ledger.read();
  const [client, gateway] = sockets[0].listeners;
  const late = [];
  sockets[0].listeners[1] = { onMessage: (data) => late.push(data), onClosed() {} };
  const appended = ledger.push('once');
  await until(() => late.length > 0);
  client.onClosed();
  expect(await appended).toBe(1);
  await sleep(5000);
  gateway.onMessage(late[0]);
  await sleep(1000);
  expect(await ledger.read()).toEqual(['once']);
});

serverScenario('a transaction that is given up says what is true, or that it cannot know', async (t) => {
  const host = t.serve(server);
  const client = host.connect();
  const ledger = client.grain('Ledger', 'a');
  await ledger.read();
  for (const ms of range(8)) {
    const error = await failureOf(withOptions(ledger, { timeoutMs: 4 }).append(ms, ms));
    expect([error?.code, (await ledger.read()).includes(ms)]).toEqual(
      error ? ['TIMEOUT', false] : [undefined, true],
    );
  }
  const doubtful = failureOf(withOptions(ledger, { timeoutMs: 1000 }).append('perhaps'));
  await client.cut();
  const never = failureOf(withOptions(ledger, { timeoutMs: 500 }).append('never'));
  expect([(await never).code, (await doubtful).code]).toEqual(['TIMEOUT', 'DISCONNECTED']);
});

serverScenario('receipts are deleted once their callers have the results', async (t) => {
  const host = t.serve(server);
  const ledger = host.connect().grain('Ledger', 'a');
  await Promise.all([
    ledger.append('a'),
    ledger.viaSelf('b'),
    host.grain('Ledger', 'a').append('c'),
    ledger.remind(),
  ]);
  await host.grain('Clerk', 'a').file([1, 2]);
  await sleep(5000);
  expect([(await ledger.read()).length, storedKeys(host, 'receipt')]).toEqual([6, []]);
});

serverScenario('a transaction covers one grain, and no live value runs one', async (t) => {
  const { grain } = t.serve(server);
  const ledger = grain('Ledger', 'a');
  expect(await failureOf(ledger.reach())).toMatchObject({
    code: 'INVALID_OPERATION',
    message: expect.stringMatching(
      /Ledger\/a cannot call Counter\/a\.add: on a server it covers one grain.*oneWay/,
    ),
  });
  for (const store of [live(ledger).append('live'), live(grain('Clerk', 'a')).file(['nested'])]) {
    const unsubscribe = store.subscribe(() => {});
    expect((await until(() => store.current.error)).message).toMatch(
      /is a transaction, so a live value cannot run it/,
    );
    unsubscribe();
  }
  expect([await ledger.read(), await grain('Counter', 'a').get()]).toEqual([[], 0]);
});

serverScenario('a live value over grains that keep changing holds them still, and so goes on', async (t) => {
  class Viewer extends Grain {
    static options = { methods: { pair: 'readOnly' } };
    async pair() {
      const first = await this.ctx.grain(Counter, 'a').get();
      await this.ctx.delay(10);
      return [first, await this.ctx.grain(Counter, 'b').get()];
    }
  }
  const host = t.serve(served({ grains: { Viewer } }));
  const pairs = [];
  live(host.connect().grain('Viewer', 'a'))
    .pair()
    .subscribe(({ value }) => value && pairs.push(value));
  while (pairs.length < 4) {
    for (const key of ['a', 'b']) await host.grain('Counter', key).add();
    await sleep(2);
  }
  expect(pairs.filter(([a, b]) => a !== b && a !== b + 1)).toEqual([]);
});

class Brittle {}
const classes = {
  Brittle: {
    is: (value) => value instanceof Brittle,
    encode: () => 0,
    decode() {
      throw new RangeError('broken');
    },
  },
};

class Giver extends Grain {
  static options = { autoSave: true, methods: { give: 'transaction' } };
  static gifts = {
    blob: () => ({ file: new Blob(['x']) }),
    vast: () => 'x'.repeat(17_000_000),
    // Under the limit in characters, and over it in bytes.
    wide: () => '€'.repeat(6_000_000),
    brittle: () => new Brittle(),
    large: () => 'x'.repeat(3_000_000),
  };
  state = { given: 0 };

  give(gift) {
    this.state.given++;
    return Giver.gifts[gift]();
  }
  given() {
    return this.state.given;
  }
}

serverScenario(
  'a transaction whose result could not reach its caller stores nothing, and one of megabytes commits',
  async (t) => {
    const host = t.serve(served({ grains: { Giver }, classes }));
    const giver = host.connect({ classes }).grain('Giver', 'a');
    const messageOf = async (gift) => (await failureOf(giver.give(gift))).message;
    expect(await messageOf('blob')).toMatch(/^Giver\/a\.give: result\.file is a Blob/);
    for (const gift of ['vast', 'wide'])
      expect(await messageOf(gift)).toMatch(/^Giver\/a\.give: the result of \d+ bytes .* 16777216/);
    expect(await messageOf('brittle')).toMatch(/broken/);
    expect(await giver.give('large')).toHaveLength(3_000_000);
    await sleep(5000);
    await host.crash();
    expect([await giver.given(), storedKeys(host, 'receipt')]).toEqual([1, []]);
  },
  1,
);
