// Grains that run alike in a browser's worker and on a server. any-host-suite.fixture.ts has their scenarios.

import { Grain, observer, oneWay, withOptions } from 'grainmill/worker';
import { classes, errors, Point, SoldOut } from './any-host-values.fixture.js';

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Counter extends Grain {
  static options = { autoSave: true, methods: { get: 'readOnly', doubled: 'readOnly' } };
  state = { count: 0, rings: [] };
  activation = Math.random();

  add(amount = 1) {
    this.state.count += amount;
    return this.state.count;
  }
  get() {
    return this.state.count;
  }
  doubled() {
    if (this.state.count < 0) throw new SoldOut('negative');
    return this.state.count * 2;
  }
  activationId() {
    return this.activation;
  }
  leave() {
    this.ctx.requestDeactivation();
  }
  remind(dueMs, periodMs) {
    return this.ctx.setReminder('ring', { dueMs, periodMs });
  }
  forget() {
    return this.ctx.clearReminder('ring');
  }
  ring() {
    this.state.rings.push(Date.now());
    this.state.count++;
  }
  tickIn(dueMs) {
    this.ctx.setTimer('add', { dueMs });
  }
}

export class Draft extends Grain {
  static options = { persistent: true, methods: { text: 'readOnly' } };
  state = { text: '', at: new Point(0, 0), owner: undefined };

  edit(text) {
    Object.assign(this.state, { text, at: new Point(1, 2), owner: this.ctx.grain(Counter, this.ctx.key) });
  }
  save() {
    return this.ctx.writeState();
  }
  erase() {
    return this.ctx.clearState();
  }
  read() {
    return this.state;
  }
  text() {
    return this.state.text;
  }
  leave() {
    this.ctx.requestDeactivation();
  }
}

export class Shelf extends Grain {
  static options = { autoSave: true };
  books = this.ctx.table('books', { indexes: { byYear: 'year' } });

  fill(count) {
    for (let id = 0; id < count; id++)
      this.books.put(id, { year: 1900 + (id % 100), title: `Book ${id}`.repeat(8) });
  }
  remove(id) {
    this.books.delete(id);
  }
  count(query) {
    return this.books.count(query);
  }
  async ids(query) {
    return (await this.books.list(query)).map(([id]) => id);
  }
  leave() {
    this.ctx.requestDeactivation();
  }
}

export class Wallet extends Grain {
  static options = { autoSave: true, methods: { spend: 'transaction' } };
  state = { coins: 10 };
  entries = this.ctx.table('entries');

  async spend(coins, notify) {
    this.state.coins -= coins;
    this.entries.put(await this.entries.count(), coins);
    if (notify) oneWay(this.ctx.grain(Desk, notify)).note(`spent ${coins}`);
    if (this.state.coins < 0) throw new SoldOut('coins');
    return this.state.coins;
  }
  async books() {
    return [this.state.coins, await this.entries.count()];
  }
}

export class Desk extends Grain {
  static options = {
    methods: {
      look: 'readOnly',
      fail: 'readOnly',
      sumOf: 'readOnly',
      peek: 'alwaysInterleave',
      wait: 'alwaysInterleave',
    },
  };
  log = [];
  watchers = new Set();

  async work(name, ms = 0) {
    this.log.push(`${name} begins`);
    await sleep(ms);
    this.log.push(`${name} ends`);
  }
  look(name, ms) {
    return this.work(name, ms);
  }
  note(value) {
    this.log.push(value);
  }
  peek() {
    return this.log;
  }
  echo(value) {
    return value;
  }
  fail(kind) {
    throw kind === 'own' ? new SoldOut('tea') : new RangeError('too far', { cause: new Error('beneath') });
  }
  async *count(end) {
    try {
      for (let at = 0; at < end; at++) {
        this.produced = at + 1;
        yield at;
      }
    } finally {
      this.log.push('closed');
    }
  }
  async *failAfter(items) {
    yield* items;
    throw new SoldOut('items');
  }
  producedSoFar() {
    return this.produced;
  }
  async report(steps, onStep) {
    for (let step = 1; step < steps; step++) onStep(step);
    return onStep(steps).catch((error) => `caught ${error.message}`);
  }
  wait(signal) {
    this.log.push('waits');
    return new Promise((resolve) =>
      signal.aborted
        ? resolve(signal.reason)
        : signal.addEventListener('abort', () => resolve(signal.reason)),
    );
  }
  subscribe(watcher) {
    this.watchers.add(watcher);
    watcher.signal.addEventListener('abort', () => this.watchers.delete(watcher));
  }
  publish(news) {
    for (const watcher of this.watchers) watcher(news);
    return this.watchers.size;
  }
  filtered(value) {
    return value;
  }
  seen() {
    return this.ctx.requestContext.seenBy;
  }

  // Calls to other grains.

  addTo(key, amounts) {
    return Promise.all(amounts.map((amount) => this.ctx.grain(Counter, key).add(amount)));
  }
  async sumOf(keys) {
    const counts = await Promise.all(keys.map((key) => this.ctx.grain(Counter, key).get()));
    return counts.reduce((sum, count) => sum + count);
  }
  spendFrom(key, coins) {
    return this.ctx.grain(Wallet, key).spend(coins);
  }
  addThrough(counter) {
    return counter.add(10);
  }
  counterOf(key) {
    return this.ctx.grain(Counter, key);
  }
  tell(key, value) {
    oneWay(this.ctx.grain(Desk, key)).note(value);
  }
  async relay(key) {
    const other = this.ctx.grain(Desk, key);
    const found = { items: [], steps: [] };
    for await (const item of other.count(40)) found.items.push(item);
    found.answer = await other.report(3, (step) => found.steps.push(step) * 100);
    found.error = await other.fail('own').catch((error) => error);
    found.seen = await withOptions(other, { context: { seenBy: 'a relay' } }).seen();
    return found;
  }
  follow(key) {
    return this.ctx.grain(Desk, key).subscribe(observer((news) => this.log.push(`heard ${news}`)));
  }
  callBack(key) {
    return withOptions(this.ctx.grain(Desk, key), { allowCallChainReentrancy: true }).echoFrom(this.ctx.key);
  }
  echoFrom(key) {
    return this.ctx.grain(Desk, key).echo('back again');
  }
}

const addsOne = async (call, next) => (call.method === 'filtered' ? (await next()) + 1 : next());

export const app = {
  grains: { Counter, Draft, Shelf, Wallet, Desk },
  errors,
  classes,
  filters: { incoming: [addsOne] },
};

/** For `serve`: every method of these grains. */
export const everyMethodOf = (grains) =>
  Object.fromEntries(
    Object.entries(grains).map(([name, { prototype }]) => [
      name,
      Object.getOwnPropertyNames(prototype).filter((method) => !/^(constructor|on[A-Z])/.test(method)),
    ]),
  );
