// Whoever changes the state of an autoSave grain, and however, the change is stored and shown.

import { live } from 'grainmill';
import { Grain, host } from 'grainmill/worker';
import { expect } from 'vitest';
import { scenario, until } from './harness.fixture.js';
import { collect, outcome, range, sleep } from './helpers.fixture.js';

const few = { seeds: 3 };
const DEFAULTS = { items: [], tags: new Map() };
let events = new EventTarget();
let ids = 0;

class Tally extends Grain {
  static options = { autoSave: true, methods: { get: 'readOnly', bump: 'readOnly', slowGet: 'readOnly' } };
  state = { n: 0 };
  listen() {
    events.addEventListener('seven', () => (this.state.n += 7), { signal: this.ctx.signal });
  }
  addLater(ms) {
    const { state } = this;
    setTimeout(() => (state.n += 7), ms);
  }
  get() {
    return this.state.n;
  }
  async slowGet() {
    await sleep(20);
    return this.state.n;
  }
  bump() {
    return ++this.state.n;
  }
  async addTwice(ms) {
    this.state.n++;
    await this.ctx.setReminder('get', { dueMs: 60_000 });
    await sleep(ms);
    await this.ctx.grain(Plain, '').get();
    this.state.n++;
    await sleep(ms);
  }
  async startOver(isAssigned) {
    const done = this.ctx.clearState();
    if (isAssigned) this.state = { n: 100 };
    else this.state.n += 100;
    await done;
  }
  async regret() {
    this.state.n = -100;
    const reading = this.ctx.readState();
    events.dispatchEvent(new Event('seven'));
    await reading;
    return [this.state.n, this.state.value[0].size, await this.state.value[1].get()];
  }
  put(value) {
    this.state.value = value;
  }
}

class Reentrant extends Tally {
  static options = { reentrant: true };
}
class Manual extends Tally {
  static options = { autoSave: false, persistent: true };
}
class Plain extends Tally {
  static options = { autoSave: false };
}

class Fresh extends Grain {
  static options = { autoSave: true, methods: { get: 'readOnly' } };
  state = { id: ++ids, ...DEFAULTS };
  get() {
    return this.state;
  }
  peek() {
    return this.state.id;
  }
  add(item) {
    this.state.items.push(item);
    this.state.tags.set(item, true);
  }
  async remove() {
    await this.ctx.clearState();
  }
}

class Stateless extends Grain {
  static options = { autoSave: true };
  count = 0;
  add() {
    return ++this.count;
  }
}

class Inbox extends Grain {
  static options = { autoSave: true };
  state = [];
  onActivate() {
    const onMessage = this.ctx.bind(async ({ detail }) => {
      if (detail === 'bad') throw new RangeError('bad');
      const { length } = this.state;
      await sleep(5);
      this.state[length] = detail;
    });
    events.addEventListener('message', onMessage);
    this.ctx.signal.addEventListener('abort', () => events.dispatchEvent(new Event('ended')));
  }
  async slow() {
    this.state.push('begins');
    await sleep(50);
    this.state.push('ends');
  }
  all() {
    return this.state;
  }
}

class Known {}
class Unknown {}
class Derived extends Known {}
class Stack extends Array {}
class Keeper extends Tally {
  keep(kind) {
    this.state.value = { unknown: new Unknown(), derived: new Derived(), stack: new Stack() }[kind];
  }
}

const classes = { Known };
const app = host({ grains: { Tally, Reentrant, Manual, Plain, Fresh, Stateless, Inbox, Keeper }, classes });

const stored = (t, type) => t.records.byKey.get(JSON.stringify([type, '']))?.state;

async function start(t) {
  events = new EventTarget();
  const commits = [];
  const wrapStorage = (inner) => ({
    read: (key) => inner.read(key),
    list: (first, limit) => inner.list(first, limit),
    clear: (key, record) => inner.clear(key, record),
    commit: (commit) => commits.push(commit) && inner.commit(commit),
  });
  return { runtime: await t.start(app, { classes }, { wrapStorage }), commits };
}

function follow(t, store) {
  t.defer(store.subscribe(() => {}));
  return (value) => until(() => store.current.value === value);
}

scenario("a listener's change is stored and shown live, with no call", async (t) => {
  const { runtime } = await start(t);
  const tally = runtime.grain('Tally', '');
  await tally.listen();
  events.dispatchEvent(new Event('seven'));
  await until(() => stored(t, 'Tally')?.n === 7);
  const shows = follow(t, live(tally).get());
  await shows(7);
  events.dispatchEvent(new Event('seven'));
  await shows(14);
  expect(stored(t, 'Tally').n).toBe(14);
});

scenario(
  "a listener's change in the middle of a live value's run is shown, and then all rests",
  async (t) => {
    const { runtime, commits } = await start(t);
    for (const type of ['Tally', 'Manual', 'Plain']) {
      const tally = runtime.grain(type, '');
      await tally.listen();
      const shows = follow(t, live(tally).slowGet());
      await shows(0);
      for (const n of range(30)) {
        events.dispatchEvent(new Event('seven'));
        await sleep(n);
      }
      await shows(210);
    }
    await sleep(1000);
    const count = async () => [commits.length, (await runtime.inspect()).schedulers[0].arrived];
    const before = await count();
    await sleep(5000);
    expect(await count()).toEqual(before);
  },
  few,
);

scenario('a change through an alias is stored before a reader shows it, and at a stop', async (t) => {
  const { runtime } = await start(t);
  const tally = runtime.grain('Tally', '');
  await tally.addLater(10);
  await tally.addLater(500);
  await sleep(100);
  expect([await tally.get(), stored(t, 'Tally').n]).toEqual([7, 7]);
  await sleep(1000);
  await runtime.stop();
  expect(stored(t, 'Tally').n).toBe(14);
});

scenario(
  'changes that keep coming through an alias keep being stored',
  async (t) => {
    const tally = (await start(t)).runtime.grain('Tally', '');
    for (const round of range(6)) await tally.addLater(round * 15_000 + 10);
    await sleep(110_000);
    expect(stored(t, 'Tally').n).toBe(42);
  },
  few,
);

scenario("a 'readOnly' method's change is stored, also where many readers share a comparison", async (t) => {
  const { runtime } = await start(t);
  const tally = runtime.grain('Tally', '');
  for (const value of [undefined, 'large'.repeat(1000)]) {
    await tally.put(value);
    const checked = range(20).map(async () =>
      expect(await tally.bump()).toBeLessThanOrEqual(stored(t, 'Tally').n),
    );
    await Promise.all(checked);
  }
  expect(stored(t, 'Tally').n).toBe(40);
});

scenario(
  'reading a state with a Blob or a long string writes nothing, and another Blob is a change',
  async (t) => {
    const { runtime, commits } = await start(t);
    const tally = runtime.grain('Tally', '');
    for (const value of [new Blob(['a']), new Blob(['b']), 'x'.repeat(2 ** 20 + 1)]) {
      commits.length = 0;
      await tally.put(value);
      await Promise.all([tally.get(), tally.slowGet()]);
      expect(commits.length).toBe(1);
    }
  },
  { seeds: 1 },
);

scenario('a request is stored in one commit, with its reminder, when it ends', async (t) => {
  const { runtime, commits } = await start(t);
  for (const type of ['Tally', 'Reentrant']) {
    commits.length = 0;
    await runtime.grain(type, '').addTwice(50);
    const keys = commits.map(({ changes }) => changes.map(({ key }) => key[1].split(' ')[0] || key[0]));
    expect(keys).toEqual([[type, 'reminders', 'due']]);
    expect(stored(t, type).n).toBe(2);
  }
  void outcome(runtime.grain('Tally', 'cut').addTwice(50));
  await sleep(80);
  await runtime.crash();
  expect([...t.records.byKey.keys()].filter((key) => key.includes('cut'))).toEqual([]);
});

scenario(
  "readState takes back its request's change, and not a listener's that comes during the read",
  async (t) => {
    const { runtime } = await start(t);
    const tally = runtime.grain('Tally', '');
    await Promise.all([tally.listen(), tally.put([new Blob(['a']), runtime.grain('Plain', '')])]);
    expect([await tally.regret(), stored(t, 'Tally').n]).toEqual([[7, 1, 0], 7]);
  },
);

scenario('what follows an un-awaited clearState is kept', async (t) => {
  const { runtime } = await start(t);
  for (const [type, isAssigned] of ['Tally', 'Manual'].flatMap((each) => [
    [each, true],
    [each, false],
  ])) {
    const tally = runtime.grain(type, '');
    await tally.bump();
    await tally.startOver(isAssigned);
    expect([await tally.get(), stored(t, type)?.n]).toEqual([100, type === 'Tally' ? 100 : undefined]);
  }
});

scenario('an initial value that was shown stays the same, and its grain is not listed', async (t) => {
  const { runtime: first } = await start(t);
  const shown = [(await first.grain('Fresh', 'a').get()).id, await first.grain('Fresh', 'b').peek()];
  await first.crash();
  const { runtime, commits } = await start(t);
  const [a, b] = ['a', 'b'].map((key) => runtime.grain('Fresh', key));
  expect([await a.peek(), await b.peek(), commits]).toEqual([...shown, []]);
  expect(await collect(runtime.storage.keys('Fresh'))).toEqual([]);

  await a.add('tea');
  expect([await a.peek(), await collect(runtime.storage.keys('Fresh'))]).toEqual([shown[0], ['a']]);
  await Promise.all([a.remove(), b.remove()]);
  expect([...t.records.byKey.keys()]).toEqual([]);
  const next = await a.peek();
  await runtime.crash();
  expect(next).not.toBe(shown[0]);
  expect(await (await start(t)).runtime.grain('Fresh', 'a').peek()).toBe(next);
});

scenario(
  'keys do not share the constants in their initial value, also after clearState',
  async (t) => {
    const { runtime } = await start(t);
    const [a, b] = ['a', 'b'].map((key) => runtime.grain('Fresh', key));
    await a.add('tea');
    await a.remove();
    await a.add('milk');
    await b.add('bread');
    expect([(await a.get()).items, (await b.get()).items]).toEqual([['milk'], ['bread']]);
    expect(DEFAULTS).toEqual({ items: [], tags: new Map() });
  },
  few,
);

scenario(
  'autoSave on a class with no state says so',
  async (t) => {
    const { runtime } = await start(t);
    await expect(runtime.grain('Stateless', 'a').add()).rejects.toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringContaining('Stateless/a has no field named state'),
    });
  },
  few,
);

scenario(
  'an instance that would lose its class is refused at the save, by its path',
  async (t) => {
    const { runtime } = await start(t);
    const keeper = runtime.grain('Keeper', '');
    await keeper.put(new Known());
    for (const kind of ['Unknown', 'Derived', 'Stack']) {
      await expect(keeper.keep(kind.toLowerCase())).rejects.toMatchObject({
        code: 'NOT_COPYABLE',
        message: expect.stringContaining(
          `this.state.value is an instance of ${kind}, which is not in classes`,
        ),
      });
    }
    expect(await outcome(keeper.put(new Derived()))).toBe('NOT_COPYABLE');
    await keeper.put(Object.assign(new Unknown(), { a: 1 }));
    expect(stored(t, 'Keeper').value).toEqual({ a: 1 });
  },
  few,
);

const tell = (detail) => events.dispatchEvent(Object.assign(new Event('message'), { detail }));

scenario(
  'a bound handler runs as an ordinary request, in order, until its activation has ended',
  async (t) => {
    const { runtime } = await start(t);
    const inbox = runtime.grain('Inbox', '');
    let endings = 0;
    events.addEventListener('ended', () => endings++);
    await inbox.all();
    const slow = inbox.slow();
    await sleep(20);
    for (const detail of [1, 'bad', 2]) tell(detail);
    await slow;
    await until(() => stored(t, 'Inbox').length === 4);
    expect(t.diagnostics).toMatchObject([{ kind: 'unhandled-error', error: { message: 'bad' } }]);

    for (const detail of [3, 4]) tell(detail);
    await runtime.stop();
    tell(5);
    await sleep(100);
    expect([stored(t, 'Inbox'), endings]).toEqual([['begins', 'ends', 1, 2, 3, 4], 1]);
  },
);

scenario(
  'ctx.signal aborts at a clear',
  async (t) => {
    const { runtime } = await start(t);
    await runtime.grain('Inbox', '').all();
    const ended = new Promise((resolve) => events.addEventListener('ended', resolve));
    await runtime.storage.clear();
    expect((await ended).type).toBe('ended');
  },
  few,
);

class Rate extends Grain {
  static options = { autoSave: true, methods: { get: 'readOnly' } };
  state = { rate: 0 };
  onActivate() {
    void this.#refresh();
  }
  async #refresh() {
    this.state.rate = await sleep(700).then(() => 7);
  }
  get() {
    return this.state.rate;
  }
}

scenario(
  'a change that comes long after its touch is shown and stored, with no further call',
  async (t) => {
    const rates = host({ grains: { Rate } });
    const runtime = await t.start(rates);
    const shown = live(runtime.grain('Rate', '')).get();
    shown.subscribe(() => {});
    await sleep(2000);
    expect(shown.current.value).toBe(7);
    expect(await collect(runtime.storage.export())).toMatchObject([{ state: { rate: 7 } }]);
  },
  few,
);

class PlainRate extends Rate {
  static options = { autoSave: false };
}

scenario(
  'without autoSave it is shown too, and then all rests',
  async (t) => {
    const runtime = await t.start(host({ grains: { PlainRate } }));
    const shows = follow(t, live(runtime.grain('PlainRate', '')).get());
    await shows(7);
    await sleep(1000);
    const count = async () => (await runtime.inspect()).schedulers[0].arrived;
    const before = await count();
    await sleep(60_000);
    expect(await count()).toBe(before);
  },
  few,
);

class Visits extends Grain {
  static options = { methods: { get: 'readOnly', count: 'readOnly' } };
  state = { n: 0 };
  get() {
    return this.state.n;
  }
  count() {
    this.state.n++;
  }
}

class SavedVisits extends Visits {
  static options = { ...Visits.options, autoSave: true };
  count() {
    this.state.n++;
    return this.ctx.writeState();
  }
}

scenario(
  "a reader's change is shown live, without autoSave, and with it when the reader writes",
  async (t) => {
    const runtime = await t.start(host({ grains: { Visits, SavedVisits } }));
    for (const type of ['Visits', 'SavedVisits']) {
      const shown = live(runtime.grain(type, '')).get();
      shown.subscribe(() => {});
      await until(() => shown.current.value === 0);
      await runtime.grain(type, '').count();
      await sleep(500);
      expect([type, shown.current.value]).toEqual([type, 1]);
    }
  },
  few,
);
