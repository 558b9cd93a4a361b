// An account is the list of the entries that were made in it. So what a reader saw shows just which changes came
// before it, and in which order. An entry is the name of its operation.

import { oneWay } from 'grainmill';
import { Grain, host } from 'grainmill/worker';

let world: { accounts: { type: string; key: string }[]; note(text: string): void; sleep; effects };

export function enter(next) {
  world = next;
}

export class Planned extends Error {}

const refOf = (ctx, index) => ctx.grain(grains[world.accounts[index].type], `${index}`);

async function pause(ctx, plan) {
  if (plan.pause === 'delay') await ctx.delay(plan.ms);
  if (plan.pause === 'sleep') await world.sleep(ctx.config.tab, plan.ms);
}

/** Makes the plan's entry in these accounts, and gives what each held before. */
async function visit(ctx, plan, indexes) {
  const book = (index, rest = []) => refOf(ctx, index).book(plan, rest);
  if (indexes.length === 0) return [];
  if (plan.shape === 'chain') return book(indexes[0], indexes.slice(1));
  if (plan.shape === 'atOnce') return (await Promise.all(indexes.map((index) => book(index)))).flat();
  if (plan.shape === 'throughTeller')
    return ctx.grain(Teller, '').visit({ ...plan, shape: 'inTurn' }, indexes);
  const seen = [];
  for (const index of indexes) {
    if (plan.shape === 'unawaited') void book(index);
    else seen.push(...(await book(index)));
  }
  return seen;
}

async function conclude(ctx, plan, callback, work) {
  world.note(`${plan.name} runs in tab ${ctx.config.tab}, worker ${ctx.workerId}`);
  if (plan.notifies) {
    callback();
    oneWay(ctx.grain(Witness, '')).hear(plan.name);
  }
  const seen = await work().catch((error) => {
    if (plan.failure !== 'caught') throw error;
  });
  if (plan.failure === 'atRoot') throw new Planned(plan.name);
  return seen;
}

async function readAll(ctx, isInTurn) {
  const read = (index) => refOf(ctx, index).entries();
  if (!isInTurn) return Promise.all(world.accounts.map((_, index) => read(index)));
  const all = [];
  for (const index of world.accounts.keys()) all.push(await read(index));
  return all;
}

class Saving extends Grain {
  static options = { autoSave: true, methods: { transfer: 'transaction', peek: 'alwaysInterleave' } };
  state = { entries: [] };

  add(name) {
    this.state.entries.push(name);
  }

  async book(plan, rest) {
    const index = Number(this.ctx.key);
    const before = [...this.state.entries];
    await pause(this.ctx, plan);
    // Read before the pause and written after it, so that anything which came between would be lost.
    this.state.entries = [...before];
    await this.add(plan.name, plan.isLarge);
    if (index === plan.accounts.at(-1)) {
      if (plan.reminds) await this.ctx.setReminder('remind', { dueMs: 50 });
      if (plan.failure === 'atLast' || plan.failure === 'caught') throw new Planned(plan.name);
    }
    return [[index, before], ...(await visit(this.ctx, plan, rest))];
  }

  transfer(plan, callback) {
    const { ctx } = this;
    return conclude(ctx, plan, callback, async () => [
      ...(await this.book(plan, [])),
      ...(await visit(ctx, plan, plan.accounts.slice(1))),
    ]);
  }

  deposit(name) {
    return this.add(name);
  }

  remind() {
    world.effects.push({
      kind: 'reminder',
      account: Number(this.ctx.key),
      at: world.note(`${this.ctx.key} is reminded`),
    });
  }

  entries() {
    return [...this.state.entries];
  }

  peek() {
    return [...this.state.entries];
  }

  ask(index) {
    return refOf(this.ctx, index).entries();
  }

  others() {
    const others = world.accounts.map(
      (_, index) => `${index}` === this.ctx.key || refOf(this.ctx, index).entries(),
    );
    return Promise.all(others.map((each) => (each === true ? this.peek() : each)));
  }

  leave() {
    this.ctx.requestDeactivation();
  }
}

class Movable extends Saving {
  static options = { movable: true };
}

class Reentrant extends Saving {
  static options = { reentrant: true };
}

/** Only transactions change it, since a write of its own that failed would stay in its memory. */
class Manual extends Saving {
  static options = { autoSave: false, persistent: true };

  add(name) {
    super.add(name);
    return this.ctx.writeState();
  }
}

/** It also has a row for each entry. A large one has the table write its pages. */
class Booked extends Saving {
  rows = this.ctx.table('rows');

  add(name, isLarge) {
    this.rows.put(this.state.entries.length, { name, padding: isLarge ? 'x'.repeat(9000) : '' });
    super.add(name);
  }

  async entries() {
    const names = (await this.rows.list()).map(([, { name }]) => name);
    return `${names}` === `${this.state.entries}` ? names : [`rows ${names} beside ${this.state.entries}`];
  }
}

class Desk extends Grain {
  static options = { methods: { transfer: 'transaction', audit: 'transaction' } };

  transfer(plan, callback) {
    return conclude(this.ctx, plan, callback, () => visit(this.ctx, plan, plan.accounts));
  }

  visit(plan, indexes) {
    return visit(this.ctx, plan, indexes);
  }

  audit(plan, callback) {
    return conclude(this.ctx, plan, callback, () => readAll(this.ctx, true));
  }
}

class Teller extends Desk {
  static options = { stateless: true };
}

class View extends Grain {
  all(isInTurn) {
    return readAll(this.ctx, isInTurn);
  }
}

class Witness extends Grain {
  hear(name) {
    world.effects.push({ kind: 'oneWay', name, at: world.note(`the one-way call of ${name} arrives`) });
  }
}

const grains = { Saving, Movable, Reentrant, Manual, Booked, Desk, Teller, View, Witness };

export const passOn = (_call, next) => next();
export const errors = { Planned };
export const apps = [false, true].map((filtered) =>
  host({ grains, errors, filters: filtered ? { incoming: [passOn], outgoing: [passOn] } : {} }),
);
