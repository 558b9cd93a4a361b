// Floods and large values delay only those who need them, and what has ended takes no memory.

import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { observer, oneWay, transfer, withOptions } from 'grainmill';
import { Grain, host } from 'grainmill/worker';
import { expect, test } from 'vitest';
import { startInProcess } from '../../testing.js';
import { scenario, until } from './harness.fixture.js';
import { activationsOf, gate, ONE_WORKER, outcome, range, sleep, withWorkers } from './helpers.fixture.js';
import { block } from './overload-page.fixture.js';
import { nextRealTask } from './virtual-time.fixture.js';

const MIB = 2 ** 20;
let state: WeakRef<object>;

class Sink extends Grain {
  static options = { methods: { open: 'alwaysInterleave', peek: 'alwaysInterleave' } };
  taken = 0;
  gate = gate();
  take() {
    return this.taken++;
  }
  peek() {}
  wait() {
    return this.gate.opened;
  }
  open() {
    this.gate.open();
  }
  leave() {
    this.ctx.requestDeactivation();
  }
  shout(count, callback) {
    for (let n = 0; n < count; n++) callback(n);
  }
  flood(key, count) {
    const target = oneWay(this.ctx.grain(Sink, key));
    for (let n = 0; n < count; n++) target.take();
  }
  send(key, count, bytes) {
    const target = this.ctx.grain(Sink, key);
    return Promise.all(range(count).map(() => outcome(target.take(new Uint8Array(bytes)))));
  }
  hoard() {
    this.state = { large: [] };
    state = new WeakRef(this.state);
    leaked = this.ctx.self();
  }
}

let leaked: unknown;
let hub = gate();

class Root extends Grain {
  async start(count, hops) {
    const first = withOptions(hops ? this.ctx.grain(Hop, this.ctx.key) : this.ctx.grain(Hub, ''), {
      allowCallChainReentrancy: true,
    });
    return (await Promise.all(range(count).map(() => first.pass(this.ctx.self())))).join('');
  }
  name() {
    return this.ctx.key;
  }
}

class Hop extends Grain {
  static options = { reentrant: true };
  pass(root) {
    return this.ctx.grain(Hub, '').pass(root);
  }
}

class Hub extends Grain {
  static options = { reentrant: true };
  async pass(root) {
    await hub.opened;
    return this.ctx.grain(Leaf, '').pass(root);
  }
}

class Leaf extends Grain {
  static options = { methods: { open: 'alwaysInterleave', peek: 'alwaysInterleave' } };
  gate = gate();
  wait() {
    return this.gate.opened;
  }
  peek() {}
  open() {
    this.gate.open();
  }
  pass(root) {
    return root.name();
  }
}

const app = host({ grains: { Sink, Root, Hop, Hub, Leaf } });

scenario(
  "one grain's flood of callbacks holds back its own reply, and no other",
  async (t) => {
    const runtime = await t.start(app, { schedulers: ONE_WORKER });
    const COUNT = 10_000;
    for (const wrap of [(listener) => listener, observer]) {
      let heard = 0;
      const shouting = runtime.grain('Sink', 'loud').shout(
        COUNT,
        wrap((n) => n === heard && heard++),
      );
      await runtime.grain('Sink', 'quiet').take();
      expect(heard).toBeLessThan(2500);
      await shouting;
      expect(heard).toBe(COUNT);
    }
  },
  { seeds: 1 },
);

scenario(
  "one grain's one-way calls leave room in the region for everyone else",
  async (t) => {
    const runtime = await t.start(app, { memoryBytes: MIB, schedulers: ONE_WORKER });
    const stuck = await block(runtime.grain('Sink', 'stuck'));
    await runtime.grain('Sink', 'flooder').flood('stuck', 20_000);
    expect(await runtime.grain('Sink', 'other').send('new', 100, 8)).toEqual(range(100));
    expect(await Promise.all(range(300).map(() => runtime.grain('Sink', 'page').take()))).toEqual(range(300));
    expect(t.diagnostics[0]).toMatchObject({ kind: 'unhandled-error', error: { code: 'OVERLOADED' } });
    await stuck.open();
  },
  { seeds: 1 },
);

scenario(
  'arguments that travel out of band count against the 256 MiB, and a refusal detaches nothing',
  async (t) => {
    const runtime = await t.start(app);
    const stuck = await block(runtime.grain('Sink', 'stuck'));
    const buffers = range(20).map(() => new ArrayBuffer(16 * MIB));
    // What moves does not count, so each call also has a buffer that is copied.
    const copied = new ArrayBuffer(16 * MIB);
    const calls = buffers.map((buffer) => outcome(stuck.take(transfer([buffer, copied], [buffer]))));
    expect(await outcome(stuck.take('x'.repeat(20 * MIB)))).toBe('OVERLOADED');
    const small = stuck.take();
    await stuck.open();
    expect(await Promise.all(calls)).toEqual([...range(15), ...Array(5).fill('OVERLOADED')]);
    expect(buffers.map(({ byteLength }) => byteLength > 0)).toEqual(range(20).map((n) => n >= 15));
    expect(await small).toBe(15);
    expect(await stuck.take(transfer(buffers[19], [buffers[19]]))).toBe(16);
  },
  { seeds: 1 },
);

scenario(
  'permits through a crowded reentrant grain take room by their number, and still admit',
  async (t) => {
    async function bytesOf(roots, count, hops) {
      const runtime = await t.start(app, withWorkers(2));
      const usedBytes = async () => (await runtime.inspect()).memory.usedBytes;
      const before = await usedBytes();
      hub = gate();
      const leaf = await block(runtime.grain('Leaf', ''));
      const calls = range(roots).map((key) => runtime.grain('Root', `${key}`).start(count, hops));
      await sleep(100);
      hub.open();
      await sleep(100);
      const bytes = (await usedBytes()) - before;
      await leaf.open();
      expect(await Promise.all(calls)).toEqual(range(roots).map((key) => `${key}`.repeat(count)));
      return bytes;
    }
    expect((await bytesOf(1, 300, false)) / (await bytesOf(1, 30, false))).toBeLessThan(12);
    expect((await bytesOf(300, 1, true)) / (await bytesOf(30, 1, true))).toBeLessThan(12);
  },
  { seeds: 1 },
);

scenario(
  'large calls fit as before after many grains have come and gone, whether or not some stay',
  async (t) => {
    for (const staysEvery of [Infinity, 40]) {
      const runtime = await t.start(app, { memoryBytes: MIB, schedulers: ONE_WORKER });
      const sinks = range(5000).map((key) => runtime.grain('Sink', `${key}`));
      const leaving = sinks.filter((_, index) => (index + 1) % staysEvery !== 0);
      for (let at = 0; at < sinks.length; at += 500)
        await Promise.all(sinks.slice(at, at + 500).map((sink) => sink.take()));
      for (let at = 0; at < leaving.length; at += 500)
        await Promise.all(leaving.slice(at, at + 500).map((sink) => sink.leave()));
      await until(async () => (await activationsOf(runtime)) === sinks.length - leaving.length);
      await sleep(10);
      const bytes = staysEvery === Infinity ? 3500 : 28_000;
      const count = staysEvery === Infinity ? 180 : 20;
      expect(await runtime.grain('Sink', 'sender').send('receiver', count, bytes)).toEqual(range(count));
    }
  },
  { seeds: 1 },
);

test('the state of a deactivated grain is freed, though its references live on', async () => {
  setFlagsFromString('--expose-gc');
  const runtime = await startInProcess(app);
  const sink = runtime.grain('Sink', '');
  await sink.hoard();
  await sink.leave();
  await nextRealTask();
  runInNewContext('gc')();
  expect(state.deref()).toBeUndefined();
  expect(String(leaked)).toBe('Sink/');
  await runtime.stop();
});
