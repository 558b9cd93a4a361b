import { live, oneWay } from 'grainmill';
import { Grain, host } from 'grainmill/worker';
import { expect } from 'vitest';
import { scenario, until } from './harness.fixture.js';
import { collect, gate, outcome, range, sleep } from './helpers.fixture.js';
import { isCommit, storedKeys, storedOf, tap } from './saving-page.fixture.js';

const few = { seeds: 4 };
const EMPTY = ['(task)/epoch'];

class List extends Grain {
  static options = { autoSave: true, scope: 'runtime', methods: { get: 'readOnly' } };
  state = [];
  get() {
    return this.state;
  }
  add(item) {
    this.state.push(item);
    return this.state;
  }
  hold(ms) {
    return this.ctx.delay(ms);
  }
  async *addEach(item) {
    yield this.add(item);
  }
  async passOn(ms) {
    const other = this.ctx.grain(List, 'other');
    await sleep(ms);
    await other.add('left behind');
  }
  forget(...args) {
    return this.ctx.clearState(...args);
  }
}

class Shared extends List {
  static options = { ...List.options, scope: 'origin' };
}

class Stamped extends List {
  onActivate() {
    this.state.push('activated');
  }
}

class Relay extends Grain {
  static options = { methods: { addBeside: 'alwaysInterleave' } };
  async add(key, item, ms) {
    await sleep(ms);
    return this.ctx.grain(Stamped, key).add(item);
  }
  async addBeside(key, item, ms) {
    await this.ctx.delay(ms);
    return this.ctx.grain(List, key).add(item);
  }
  get(key) {
    return this.ctx.grain(List, key).get();
  }
}

const app = host({ grains: { List, Shared, Stamped, Relay } });
const cleared = (count) => Array(count).fill('STATE_CLEARED');

function follow(t, store) {
  const seen = [];
  const end = store.subscribe(({ status, value }) => seen.push(String(value ?? status)));
  t.defer(end);
  return { seen, end, reaches: (value) => until(() => seen.at(-1) === value) };
}

scenario(
  'calls from before a clear fail wherever they wait, and those made right after it are stored',
  async (t) => {
    const filtered = gate();
    const slow = ({ args }, next) => (args[0] === 'filtered' ? filtered.opened.then(next) : next());
    const runtime = await t.start(app, { memoryBytes: 2 ** 22, filters: { outgoing: [slow] } });
    const list = runtime.grain('List', 'a');
    await list.add('old');
    const earlier = [
      list.hold(1000),
      list.add('in the mailbox'),
      list.add('filtered'),
      collect(list.addEach('streamed')),
      ...range(400).map(() => list.add('in the backlog'.repeat(200))),
    ].map(outcome);
    oneWay(list).add('one-way');
    await sleep(t.seed % 2 ? 0 : 10);
    const clearing = runtime.storage.clear();
    const later = list.add('new');
    await clearing;
    filtered.open();
    expect(await Promise.all(earlier)).toEqual(cleared(earlier.length));
    expect(await later).toEqual(['new']);
    await sleep(2000);
    expect(storedOf(t, 'List', 'a').state).toEqual(['new']);
    expect(t.diagnostics).toEqual([]);
  },
  few,
);

scenario(
  'a call on behalf of one from before a clear fails, and activates nothing',
  async (t) => {
    const runtime = await t.start(app);
    const [relay, beside] = ['a', 'b'].map((key) => runtime.grain('Relay', key));
    const earlier = [
      relay.add('a', 'running', 100),
      relay.add('b', 'waiting', 100),
      beside.addBeside('c', 'old', 500),
      runtime.grain('List', 'd').passOn(100),
    ].map(outcome);
    await sleep(10);
    await runtime.storage.clear();
    expect(await beside.addBeside('c', 'new', 10)).toEqual(['new']);
    expect(await Promise.all(earlier)).toEqual(cleared(4));
    await sleep(1000);
    expect(storedKeys(t)).toEqual([...EMPTY, 'List/c']);
    expect(await relay.add('a', 'new', 1)).toEqual(['activated', 'new']);
  },
  few,
);

scenario(
  'clears, calls and an import that nobody awaits take effect in their order',
  async (t) => {
    const runtime = await t.start(app);
    const { storage } = runtime;
    const list = runtime.grain('List', 'a');
    const backup = (key) => [{ type: 'List', key, version: 1, state: [] }];
    const outcomes = await Promise.all(
      [
        storage.clear(),
        list.add(1),
        storage.import(backup('b')),
        storage.clear(),
        list.add(2),
        storage.import(backup('c')),
      ].map(outcome),
    );
    expect([outcomes[1], outcomes[4]]).toEqual(['STATE_CLEARED', [2]]);
    expect(storedKeys(t)).toEqual([...EMPTY, 'List/a', 'List/c']);
  },
  few,
);

for (const who of ['the owner', 'the caller']) {
  scenario(
    `calls that wait in another tab fail when ${who} clears`,
    async (t) => {
      const [owner, caller] = [await t.start(app), await t.start(app)];
      await owner.grain('Shared', 'a').add('old');
      const list = caller.grain('Shared', 'a');
      await list.get();
      const earlier = [list.hold(1000), list.add('waiting')].map(outcome);
      await sleep(10);
      const clearer = who === 'the owner' ? owner : caller;
      earlier.push(outcome(clearer.grain('Shared', 'a').add('on its way')));
      const clearing = clearer.storage.clear();
      expect(await clearer.grain('Shared', 'a').add('new')).toEqual(['new']);
      await clearing;
      expect(await Promise.all(earlier)).toEqual(cleared(3));
      await sleep(2000);
      expect(await list.get()).toEqual(['new']);
    },
    few,
  );
}

scenario(
  'a tab learns of a clear whose tab died just after the commit, even one that opened meanwhile',
  async (t) => {
    const storage = tap();
    const [dying, early] = [await t.start(app, {}, storage.conditions), await t.start(app)];
    await early.grain('List', 'a').add('old');
    const before = storage.hold((method) => method === 'clear');
    const after = storage.hold((method) => method === 'clear', 'after');
    void outcome(dying.storage.clear());
    await before.reached;
    const late = await t.start(app);
    const views = [early, late].map((tab) => follow(t, live(tab.grain('List', 'a')).get()));
    for (const { reaches } of views) await reaches('old');
    before.release();
    await after.reached;
    await dying.crash();
    for (const { reaches } of views) await reaches('');
  },
  few,
);

for (const when of ['before', 'after']) {
  scenario(
    `a tab finds out for itself about an import whose tab died ${when} the commit`,
    async (t) => {
      const storage = tap();
      const [dying, other] = [await t.start(app, {}, storage.conditions), await t.start(app)];
      await other.grain('List', 'a').add('old');
      const running = outcome(other.grain('List', 'a').hold(1000));
      const held = storage.hold(isCommit, when);
      const reminders = [{ method: 'add', dueAt: Date.now() + 100 }];
      void outcome(
        dying.storage.import([
          { type: 'List', key: 'a', version: 1, state: ['imported'] },
          { type: 'List', key: 'b', version: 1, state: [], reminders },
        ]),
      );
      await held.reached;
      await dying.crash();
      await sleep(2000);
      const found = [
        await running,
        await other.grain('List', 'a').get(),
        storedOf(t, 'List', 'b')?.state.length,
      ];
      expect(found.slice(1)).toEqual(when === 'after' ? [['imported'], 1] : [['old'], undefined]);
      expect(found[0] === 'STATE_CONFLICT').toBe(when === 'after');
    },
    few,
  );
}

scenario(
  'live values forget at a clear, in every tab, and when their last subscriber leaves',
  async (t) => {
    const [ours, theirs] = [await t.start(app), await t.start(app)];
    await ours.grain('List', 'a').add('old');
    const stores = [ours.grain('List', 'a'), ours.grain('Relay', ''), theirs.grain('List', 'a')].map(
      (grain) => live(grain).get('a'),
    );
    const views = stores.map((store) => follow(t, store));
    for (const { reaches } of views) await reaches('old');
    const clearing = ours.storage.clear();
    const joiner = follow(t, stores[0]);
    await clearing;
    for (const { reaches, seen } of views) {
      await reaches('');
      expect(seen).toEqual(['pending', 'old', 'pending', '']);
    }
    expect(joiner.seen).toEqual(['pending', '']);

    views[2].end();
    await sleep(1);
    expect(stores[2].current.status).toBe('pending');
    const again = follow(t, stores[2]);
    await again.reaches('');
    expect(again.seen).toEqual(['pending', '']);
  },
  few,
);

scenario(
  'what a subscriber does to its value reaches no other',
  async (t) => {
    const list = (await t.start(app)).grain('List', 'a');
    await list.add('a');
    const store = live(list).get();
    t.defer(store.subscribe(({ value }) => value?.push('by a listener')));
    const beside = follow(t, store);
    await beside.reaches('a');
    const { current } = store;
    expect(follow(t, store).seen).toEqual(['a']);
    expect(store.current).toBe(current);
    current.value.push('through current');
    expect(follow(t, store).seen).toEqual(['a']);
    expect(store.current.value).toEqual(['a']);
  },
  { seeds: 1 },
);

scenario(
  'an argument that would narrow an erasure is refused, and nothing is erased',
  async (t) => {
    const runtime = await t.start(app);
    const { storage } = runtime;
    const list = runtime.grain('List', 'a');
    await list.add('kept');
    await expect(storage.clear('List')).rejects.toThrow(/storage.clear\(\) .* "List", and did nothing/);
    const refused = [
      storage.clear(undefined),
      storage.import([{ type: 'List', key: 'a', version: 0 }], { merge: true }),
      collect(storage.export('List')),
      collect(storage.keys('List', 'a')),
      collect(storage.keys('List', {}, 'a')),
      list.forget('kept'),
    ];
    expect(await Promise.all(refused.map(outcome))).toEqual(refused.map(() => 'INVALID_OPTION'));
    expect(storedOf(t, 'List', 'a').state).toEqual(['kept']);
  },
  { seeds: 1 },
);

class Index extends Grain {
  ticks = 0;
  keys() {
    return collect(this.ctx.storedKeys(List));
  }
  async remind(afterMs) {
    if (afterMs) await sleep(afterMs);
    await this.ctx.setReminder('tick', { dueMs: 1000 });
  }
  tick() {
    this.ticks++;
  }
  count() {
    return this.ticks;
  }
}
class Session extends Grain {
  async onActivate() {
    await this.ctx.grain(List, 'log').add('opened');
    await sleep(100);
    await this.ctx.grain(List, 'log').add('ready');
  }
  log() {
    return this.ctx.grain(List, 'log').get();
  }
}
const indexed = host({ grains: { List, Index, Session } });

scenario('a call right after a clear may activate a grain whose onActivate stores', async (t) => {
  const { storage, grain } = await t.start(indexed);
  void storage.clear();
  expect(await grain('Session', '').log()).toEqual(['opened', 'ready']);
});

scenario(
  'what is listed or exported after a clear is empty, also in a grain that stores no state',
  async (t) => {
    const runtime = await t.start(indexed);
    const { storage } = runtime;
    const index = runtime.grain('Index', '');
    await runtime.grain('List', 'diary').add('secret');
    const shown = live(index).keys();
    shown.subscribe(() => {});
    await until(() => shown.current.value?.length === 1);
    void storage.clear();
    const found = [index.keys(), collect(storage.keys('List')), collect(storage.export())];
    expect(await Promise.all(found)).toEqual([[], [], []]);
    await sleep(500);
    expect(shown.current.value).toEqual([]);
  },
);

scenario(
  'a grain that stores no state keeps the reminders that were asked for after a clear, and no others',
  async (t) => {
    const runtime = await t.start(indexed);
    const [early, late] = ['early', 'late'].map((key) => runtime.grain('Index', key));
    const refused = outcome(early.remind(100));
    await late.count();
    void runtime.storage.clear();
    await late.remind();
    await sleep(3000);
    expect([await refused, await early.count(), await late.count()]).toEqual(['STATE_CLEARED', 0, 1]);
  },
);
