// What a server can carry and store, and how it refuses the rest.

import { live, observer } from 'grainmill/client';
import { Grain } from 'grainmill/server';
import { expect, test } from 'vitest';
import { ObjectStorage } from '../../hosts/workerd/storage.js';
import { Desk } from './any-host.fixture.js';
import { until } from './harness.fixture.js';
import { sleep } from './helpers.fixture.js';
import { failureOf, range, served, serverScenario, storedKeys } from './server.fixture.js';

const withBlob = () => ({ file: new Blob(['a']) });

class Maker extends Grain {
  static options = { autoSave: true, methods: { blob: 'readOnly' } };
  state = { notes: [] };

  blob() {
    return withBlob();
  }
  async *blobs() {
    yield withBlob();
  }
  async *vast() {
    yield new Uint8Array(17_000_000);
  }
  fail() {
    throw Object.assign(new RangeError('mine'), withBlob());
  }
  keepBlob() {
    this.state.notes.push(withBlob());
  }
  fill(count) {
    this.state.notes = range(count).map((id) => ({ id, text: `${id}`.padEnd(500) }));
  }
  last() {
    return this.state.notes.at(-1)?.id;
  }
}

const server = served({ grains: { Maker } });

serverScenario(
  'what cannot be sent or stored is refused with its grain, method and path',
  async (t) => {
    const maker = t.serve(server).connect().grain('Maker', 'a');
    const store = live(maker).blob();
    store.subscribe(() => {});
    const errors = [await until(() => store.current.error)];
    for (const call of [() => maker.blob(), () => maker.blobs().next(), () => maker.vast().next()])
      errors.push(await failureOf(call()));
    errors.push(await failureOf(maker.keepBlob()));
    expect(errors.map(({ code, message }) => `${code} ${message.replace(/(, which| of \d).*/, '')}`)).toEqual(
      [
        'NOT_COPYABLE Maker/a.blob: result.file is a Blob',
        'NOT_COPYABLE Maker/a.blob: result.file is a Blob',
        'NOT_COPYABLE Maker/a.blobs: item.file is a Blob',
        'NOT_COPYABLE Maker/a.vast: the item',
        'NOT_COPYABLE Maker/a: this.state.notes[0].file is a Blob',
      ],
    );
    expect(await maker.last()).toBeUndefined();
  },
  1,
);

serverScenario(
  'an error with a field that cannot be sent stays that error',
  async (t) => {
    const error = await failureOf(t.serve(server).connect().grain('Maker', 'a').fail());
    expect([error instanceof RangeError, error.message, error.file]).toEqual([true, 'mine', '[Blob]']);
  },
  1,
);

serverScenario(
  "a state above the engine's limit for one value is stored in parts, which go when it shrinks",
  async (t) => {
    const host = t.serve(server);
    const maker = host.connect().grain('Maker', 'a');
    for (const [count, parts] of [
      [7000, 4],
      [3000, 2],
      [10, 0],
    ]) {
      await maker.fill(count);
      await host.crash();
      expect([await maker.last(), storedKeys(host, 'part ').length]).toEqual([count - 1, parts]);
    }
  },
  1,
);

test('a record that was stored in parts stays readable', async () => {
  const part = new Map([[1n, new Date(5)]]);
  const state = {
    numbers: [1, -70_000, 0.5, -0],
    others: [undefined, null, true, false, /a/g, new Set(['é']), Object(1), Uint16Array.of(1, 2)],
    texts: ['e'.repeat(64), '\ud800'.padEnd(64)],
    holes: Object.assign([], { 2: 1 }),
    parts: [part, part],
  };
  const stored =
    'TAEIcmV2aXNpb24BMQEFc3RhdGVMAQdudW1iZXJzTQSBRpDu/v9HAAAAAAAA4D9HAAAAAAAAAIABBm90aGVyc00IQkNFRFQBYQFnUAEB6QFVgVcBC1VpbnQxNkFycmF5VgQFAAAAAAABAAIAgIIBBXRleHRzTQJAQAAAAABlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlZWVlQQI/gLADICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICABIAEFaG9sZXNOAwEBMoEAAQVwYXJ0c00CTwJIATFThUoMAAA=';
  const bytes = Uint8Array.from(Buffer.from(stored, 'base64'));
  const values = new Map([
    ['record T!a', ['1', bytes.length]],
    ['part 0 record T!a', bytes],
  ]);
  expect(await new ObjectStorage({ kv: values }).read(['T', 'a'])).toEqual({ revision: '1', state });
});

serverScenario(
  "a grain whose mailbox is full says so in a server's words",
  async (t) => {
    const desk = t.serve(server).grain('Desk', 'a');
    const text = 'x'.repeat(16_000);
    const held = desk.work('long', 1000);
    await sleep(10);
    const errors = await Promise.all(range(4000).map(() => failureOf(desk.filtered(1, text))));
    expect(errors.at(-1)).toMatchObject({
      code: 'OVERLOADED',
      message: expect.stringMatching(
        /^Call to Desk\/a\.filtered .* wait in one object of the server\. Await earlier calls\.$/,
      ),
    });
    await held;
  },
  1,
);

serverScenario('an observer is one function to a grain, by whichever ways it has come', async (t) => {
  class Relay extends Grain {
    heard = [];
    pass(watcher) {
      return this.ctx.grain(Desk, 'a').subscribe(watcher);
    }
    async listen() {
      const watcher = observer((news) => this.heard.push(news));
      await Promise.all([this.pass(watcher), this.ctx.grain(Relay, 'b').pass(watcher)]);
    }
    news() {
      return this.heard;
    }
  }
  const host = t.serve(served({ grains: { Relay } }));
  const heard = [];
  const watchers = [];
  for (const { grain } of [host.connect(), host.connect()]) {
    const watcher = observer((news) => heard.push(news));
    const relayed = ['a', 'b'].map((key) => grain('Relay', key).pass(watcher));
    await Promise.all([...relayed, grain('Desk', 'a').subscribe(watcher)]);
    watchers.push(watcher);
  }
  await host.grain('Relay', 'c').listen();
  expect(await host.grain('Desk', 'a').publish(1)).toBe(3);
  await sleep(100);
  watchers[0].dispose();
  await sleep(100);
  expect(await host.grain('Desk', 'a').publish(2)).toBe(2);
  await sleep(100);
  expect([heard, await host.grain('Relay', 'c').news()]).toEqual([
    [1, 1, 2],
    [1, 2],
  ]);
});
