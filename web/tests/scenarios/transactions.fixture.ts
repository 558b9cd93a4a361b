import { Grain, host } from '../../worker.js';

/** What the grains have done, beside changing their state. A scenario empties it first. */
export const log = [];

export class Account extends Grain {
  static options = {
    autoSave: true,
    methods: {
      pay: 'transaction',
      run: 'transaction',
      peek: 'alwaysInterleave',
      next: 'alwaysInterleave',
      glance: 'alwaysInterleave',
    },
  };
  state = { cents: 100, isClosed: false };
  entries = this.ctx.table('entries');
  deposits = 0;
  #observers = [];
  #waiting = [];

  async pay(to, cents, pauseMs) {
    log.push(`pay ${this.ctx.key}`);
    this.state.cents -= cents;
    if (pauseMs) await this.ctx.delay(pauseMs);
    await this.ctx.grain(Account, to).deposit(cents);
    return this.state.cents;
  }

  deposit(cents) {
    this.deposits++;
    this.state.cents += cents;
    for (const notify of this.#observers) notify(this.state.cents);
    for (const wake of this.#waiting.splice(0)) wake();
    if (this.state.isClosed) throw new RangeError('closed');
  }

  /** The steps come from the scenario, by their index in `scripts`. */
  run(script, ...args) {
    return scripts[script](this, this.ctx, ...args);
  }

  plainly(script, ...args) {
    return this.run(script, ...args);
  }

  glance(script, ...args) {
    return this.run(script, ...args);
  }

  close() {
    this.state.isClosed = true;
  }

  cents() {
    return this.state.cents;
  }

  peek() {
    return this.state.cents;
  }

  async next() {
    await new Promise((wake) => this.#waiting.push(wake));
    return this.state.cents;
  }

  watch(observer) {
    this.#observers.push(observer);
  }

  ring() {
    log.push(`ring ${this.ctx.key}`);
  }
}

/** Saves only what it is told to. */
export class Manual extends Account {
  static options = { autoSave: false, persistent: true };
}

/** Not persistent. */
export class Desk extends Grain {
  static options = { methods: { run: 'transaction', look: 'readOnly' } };
  notes = [];

  run(script, ...args) {
    return scripts[script](this, this.ctx, ...args);
  }

  look(script, ...args) {
    return script === undefined ? this.notes : this.run(script, ...args);
  }

  plainly(script, ...args) {
    return this.run(script, ...args);
  }

  note(text) {
    this.notes.push(text);
  }

  async *items() {
    yield* this.notes;
  }
}

export class Teller extends Desk {
  static options = { stateless: true };
}

export class Open extends Account {
  static options = { reentrant: true };
}

const scripts = [];

/** Gives the number by which a grain's `run` finds the function. */
export const script = (body) => scripts.push(body) - 1;

export const app = host({ grains: { Account, Manual, Desk, Teller, Open } });

export async function openBank(t, options = {}, conditions = {}) {
  log.length = 0;
  const runtime = await t.start(app, { memoryBytes: 2 ** 22, ...options }, conditions);
  const [a, b, c] = ['a', 'b', 'c'].map((key) => runtime.grain('Account', key));
  return { runtime, a, b, c, desk: runtime.grain('Desk', '') };
}

export const centsOf = (...accounts) => Promise.all(accounts.map((account) => account.cents()));

export const storedCents = (t, key, type = 'Account') =>
  t.records.byKey.get(JSON.stringify([type, key]))?.state.cents;

export const ownRecords = (t, prefix) =>
  [...t.records.byKey.keys()].filter((key) => JSON.parse(key)[1].startsWith(prefix));
