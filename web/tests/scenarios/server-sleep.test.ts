// Objects hibernate while clients follow them, and reminders ride on their alarms.

import { live, oneWay } from 'grainmill/client';
import { Grain } from 'grainmill/server';
import { expect } from 'vitest';
import { Counter } from './any-host.fixture.js';
import { until } from './harness.fixture.js';
import { sleep } from './helpers.fixture.js';
import { failureOf, range, served, serverScenario, storedKeys } from './server.fixture.js';

/** Each follows the other. */
class Friend extends Grain {
  static options = { autoSave: true, methods: { mood: 'readOnly', moodOf: 'readOnly' } };
  state = { mood: 'calm' };

  feel(mood) {
    this.state.mood = mood;
  }
  mood() {
    return this.state.mood;
  }
  moodOf(key) {
    return this.ctx.grain(Friend, key).mood();
  }
}

class Room extends Grain {
  static options = { methods: { count: 'readOnly' } };
  guests = 0;

  enter() {
    this.guests++;
  }
  count() {
    return this.guests;
  }
}

class Flaky extends Counter {
  static fails = 0;

  ring() {
    if (Flaky.fails-- > 0) throw new Error('not yet');
    super.ring();
  }
}

class Lister extends Grain {
  async list() {
    for await (const key of this.ctx.storedKeys(Counter)) return key;
  }
}

const server = served({ grains: { Friend, Room, Lister } });

function follow(store) {
  store.subscribe(() => {});
  return async (value) => {
    await until(() => store.current.value === value, 12_000).catch(() => {});
    expect(store.current).toMatchObject({ value });
  };
}

async function hibernateAll(host) {
  await sleep(25_000);
  await host.hibernate();
  expect([...host.engine.instances.keys()]).toEqual([]);
}

serverScenario('every object hibernates under live values, which hear of the next change', async (t) => {
  const host = t.serve(server);
  const clients = range(5).map(() => host.connect());
  const shows = clients.map(({ grain }) => follow(live(grain('Counter', 'a')).get()));
  for (const count of [1, 2, 3]) {
    await clients[count].grain('Counter', 'a').add();
    for (const show of shows) await show(count);
    await hibernateAll(host);
    expect(storedKeys(host, 'sleeper')).toHaveLength(5);
  }
  expect(t.diagnostics).toEqual([]);
});

serverScenario(
  'a live value that has read other grains sleeps and wakes too, even in a circle',
  async (t) => {
    const host = t.serve(server);
    const { grain } = host.connect();
    const [ann, bob] = [grain('Friend', 'ann'), grain('Friend', 'bob')];
    const [annSees, bobSees] = [follow(live(ann).moodOf('bob')), follow(live(bob).moodOf('ann'))];
    await Promise.all([annSees('calm'), bobSees('calm')]);
    await hibernateAll(host);
    await bob.feel('glad');
    await annSees('glad');
    await sleep(10_000);
    await hibernateAll(host);
    await host.grain('Friend', 'ann').feel('sad');
    await bobSees('sad');
    expect(t.diagnostics).toEqual([]);
  },
  8,
);

serverScenario(
  'one grain may sleep while another that it follows, or that follows it, is kept busy',
  async (t) => {
    const host = t.serve(server);
    const { grain } = host.connect();
    const shows = follow(live(grain('Friend', 'ann')).moodOf('bob'));
    await shows('calm');
    for (const [busy, mood] of [
      ['bob', 'glad'],
      ['ann', 'sad'],
    ]) {
      for (const _ of range(10)) await Promise.all([grain('Friend', busy).mood(), sleep(3000)]);
      await host.hibernate();
      if (busy === 'bob') expect([...host.engine.instances.keys()]).not.toContain('["Friend","ann"]');
      await grain('Friend', 'bob').feel(mood);
      await shows(mood);
    }
  },
);

serverScenario(
  'no change is missed at whatever moment it meets a grain falling asleep, a lost object or a crash',
  async (t) => {
    class Quick extends Friend {
      static options = { idleTimeoutMs: t.seed % 8 };
      moodOf(key) {
        return this.ctx.grain(Quick, key).mood();
      }
    }
    const host = t.serve(served({ grains: { Quick }, expose: { Quick: ['feel', 'mood', 'moodOf'] } }));
    const { random } = host.engine.machine.scheduler;
    const { grain } = host.connect();
    const shows = [follow(live(grain('Quick', 'a')).mood()), follow(live(grain('Quick', 'b')).moodOf('a'))];
    for (const mood of range(25)) {
      await sleep(random.below(4) === 0 ? 2500 : random.below(20));
      await host.hibernate();
      while (await failureOf(host.grain('Quick', 'a').feel(mood)));
      const grains = [...host.engine.instances].filter(([name]) => name.startsWith('['));
      if (random.below(12) === 0) await host.crash();
      else if (random.below(6) === 0) grains[random.below(grains.length)]?.[1].thread.end();
      for (const show of shows) await show(mood);
    }
  },
  8,
);

serverScenario('a wake that is lost is tried again', async (t) => {
  const host = t.serve(server);
  const shows = follow(live(host.connect().grain('Counter', 'a')).get());
  await shows(0);
  await hibernateAll(host);
  const { objectsFor } = host.engine;
  host.engine.objectsFor = (thread) => ({
    ...objectsFor.call(host.engine, thread),
    wake: () => new Promise(() => {}),
  });
  await host.grain('Counter', 'a').add();
  host.engine.objectsFor = objectsFor;
  host.engine.instances.get('["Counter","a"]').thread.end();
  await shows(1);
});

serverScenario('a sleeper that has left is forgotten at the next activation', async (t) => {
  const host = t.serve(server);
  const client = host.connect();
  await follow(live(client.grain('Counter', 'a')).get())(0);
  await hibernateAll(host);
  client.close();
  await host.grain('Counter', 'a').get();
  await hibernateAll(host);
  expect(storedKeys(host, 'sleeper')).toEqual([]);
});

serverScenario('a live value never goes on showing memory that was dropped', async (t) => {
  const host = t.serve(server);
  const { grain } = host.connect();
  const [draft, room] = [grain('Draft', 'a'), grain('Room', 'a')];
  const [showsText, showsCount] = [follow(live(draft).text()), follow(live(room).count())];
  await Promise.all([draft.edit('saved'), draft.save(), draft.edit('unsaved'), room.enter()]);
  await Promise.all([showsText('unsaved'), showsCount(1)]);
  await sleep(30_000);
  await host.hibernate();
  await showsText('saved');
  expect(await room.count()).toBe(1);
});

serverScenario(
  'a slow timer goes on ticking, as in a browser, and its object hibernates once it is cleared',
  async (t) => {
    class Slow extends Counter {
      begin() {
        this.ctx.setTimer('add', { dueMs: 20_000, periodMs: 20_000 });
      }
      end() {
        this.ctx.clearTimer('add');
      }
    }
    const host = t.serve(served({ grains: { Slow } }));
    const slow = host.grain('Slow', 'a');
    await slow.begin();
    await sleep(45_000);
    expect(await slow.get()).toBe(2);
    await slow.end();
    await hibernateAll(host);
  },
  1,
);

serverScenario('a reminder rings after hibernation and after a crash, and then sets no alarm', async (t) => {
  const host = t.serve(server);
  const counters = ['a', 'b'].map((key) => host.grain('Counter', key));
  await counters[0].remind(30_000);
  await counters[1].remind(40_000);
  await hibernateAll(host);
  await sleep(6000);
  await host.crash();
  await sleep(10_000);
  await hibernateAll(host);
  await sleep(30_000);
  expect([...host.engine.instances.keys()]).toEqual([]);
  expect(await Promise.all(counters.map((counter) => counter.get()))).toEqual([1, 1]);
});

serverScenario('a reminder that fails is tried again', async (t) => {
  Flaky.fails = 2;
  const flaky = t.serve(served({ grains: { Flaky } })).grain('Flaky', 'a');
  await flaky.remind(10);
  await sleep(10_000);
  expect([await flaky.get(), t.diagnostics.length]).toEqual([1, 2]);
});

serverScenario('a reminder whose method is gone does not keep its object awake', async (t) => {
  class Forgetful extends Grain {
    static options = { autoSave: true };
    state = {};
    remind() {
      this.once = () => {};
      return this.ctx.setReminder('once', { dueMs: 15_000 });
    }
  }
  const host = t.serve(served({ grains: { Forgetful } }));
  await host.grain('Forgetful', 'a').remind();
  await sleep(15_000);
  await hibernateAll(host);
});

serverScenario(
  'storedKeys is refused by name',
  async (t) => {
    expect((await failureOf(t.serve(server).grain('Lister', 'a').list())).message).toMatch(
      /^ctx\.storedKeys cannot work on a server/,
    );
  },
  1,
);

serverScenario(
  'a newer version upgrades what an older one stored',
  async (t) => {
    class Newer extends Grain {
      static options = { persistent: { version: 2, upgrade: ({ count }) => ({ total: count * 100 }) } };
      state = { total: 0 };
      total() {
        return this.state.total;
      }
    }
    const [older, newer] = [t.serve(server), t.serve(served({ grains: { Counter: Newer } }))];
    await older.grain('Counter', 'a').add(3);
    for (const [name, disk] of older.engine.disks) newer.engine.disks.set(name, disk);
    expect(await newer.grain('Counter', 'a').total()).toBe(300);
  },
  1,
);

/** Lets objects hibernate as often as they can, for some minutes. */
async function idleFor(host, minutes) {
  for (const _ of range(3 * minutes)) {
    await sleep(20_000);
    await host.hibernate();
  }
}

const lasting = (title, body) => serverScenario(title, body, 1, 1_000_000);

lasting(
  'a reminder that keeps failing is given up under a live value, and tried again much later',
  async (t) => {
    Flaky.fails = 100;
    const host = t.serve(served({ grains: { Flaky }, expose: { Flaky: ['get'] } }));
    const shows = follow(live(host.connect().grain('Flaky', 'a')).get());
    await host.grain('Flaky', 'a').remind(10);
    await idleFor(host, 8);
    expect([100 - Flaky.fails, [...host.engine.instances.keys()]]).toEqual([7, []]);
    Flaky.fails = 0;
    await host.grain('Flaky', 'a').get();
    await shows(1);
  },
);

lasting('a followed grain that has an onDeactivate stays, as in a browser', async (t) => {
  const hooks = [];
  class Guest extends Friend {
    async onActivate() {
      hooks.push('came');
      await this.ctx.grain(Friend, 'lobby').feel('visited');
    }
    async onDeactivate() {
      hooks.push('left');
      this.state.mood = 'gone';
      await this.ctx.grain(Friend, 'lobby').feel('alone');
    }
  }
  const host = t.serve(served({ grains: { Friend, Guest }, expose: { Guest: ['mood', 'moodOf'] } }));
  const client = host.connect();
  const guest = client.grain('Guest', 'a');
  const [own, lobby] = [follow(live(guest).mood()), follow(live(guest).moodOf('lobby'))];
  await idleFor(host, 3);
  await Promise.all([own(await guest.mood()), lobby('visited')]);
  expect(hooks).toEqual(['came']);
  client.close();
  await hibernateAll(host);
  expect(hooks).toEqual(['came', 'left']);
});

const causes = {
  'tells a grain that it reads': (ctx) => ctx.grain(Friend, 'lobby').feel(Math.random()),
  'sets a timer': (ctx) => ctx.setTimer('feel', { dueMs: 100 }),
  'calls its own grain': (ctx) => oneWay(ctx.self()).feel('fresh'),
};

for (const [what, cause] of Object.entries(causes))
  lasting(`a followed grain whose onActivate ${what} comes to rest`, async (t) => {
    let activations = 0;
    class Eager extends Friend {
      onActivate() {
        activations++;
        return cause(this.ctx);
      }
    }
    const host = t.serve(served({ grains: { Friend, Eager }, expose: { Eager: ['moodOf'] } }));
    const shows = follow(live(host.connect().grain('Eager', 'a')).moodOf('lobby'));
    await idleFor(host, 3);
    expect(activations).toBeLessThanOrEqual(2);
    await shows(await host.grain('Friend', 'lobby').mood());
  });

lasting('a grain with an onActivate falls asleep after each write from outside', async (t) => {
  class Ready extends Counter {
    onActivate() {}
  }
  const host = t.serve(served({ grains: { Ready }, expose: { Ready: ['get', 'add'] } }));
  const ready = host.connect().grain('Ready', 'a');
  const shows = follow(live(ready).get());
  for (const count of [1, 2, 3]) {
    await ready.add();
    await shows(count);
    await sleep(15_000);
  }
  await hibernateAll(host);
});

lasting('a live value does not sleep on memory that another object may lose', async (t) => {
  class Porter extends Grain {
    static options = { autoSave: true, methods: { count: 'readOnly' } };
    state = {};
    count() {
      return this.ctx.grain(Room, 'a').count();
    }
  }
  const host = t.serve(served({ grains: { Room, Porter } }));
  await host.grain('Room', 'a').enter();
  const shows = follow(live(host.connect().grain('Porter', 'a')).count());
  await idleFor(host, 1);
  await shows(1);
  host.engine.instances.get('["Room","a"]').thread.end();
  await shows(0);
});
