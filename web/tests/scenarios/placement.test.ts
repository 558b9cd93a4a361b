import { Grain, host } from 'grainmill/worker';
import { expect } from 'vitest';
import { scenario } from './harness.fixture.js';
import { range, sleep, withWorkers } from './helpers.fixture.js';

class Node extends Grain {
  where() {
    return this.ctx.workerId;
  }

  /** Keeps its worker at work, one short turn after another. */
  async toil(signal) {
    while (!signal.aborted) await this.ctx.grain(Node, this.ctx.key).pause();
  }

  pause() {}

  make(keys) {
    return Promise.all(keys.map((key) => this.ctx.grain(Node, key).where()));
  }

  async ask(key, times, type = 'Node') {
    const other = this.ctx.grain({ Node, Mover }[type], key);
    for (let left = times; left > 0; left--) await other.where();
  }

  static options = { methods: { pause: 'alwaysInterleave' } };
}

class Mover extends Node {
  static options = { movable: true };
}

const app = host({ grains: { Node, Mover } });
const options = { needs: 'two workers', seeds: 4 };

async function apart(t, type = 'Node') {
  // A simulated step takes up to 2 ms, and calls must follow each other within a few quanta to draw a grain.
  const runtime = await t.start(app, {
    schedulers: { default: { minConcurrency: 2, maxConcurrency: 2, quantumMs: 20 } },
  });
  const [first, second] = [runtime.grain('Node', 'first'), runtime.grain(type, 'second')];
  const home = await first.where();
  expect(await second.where()).not.toBe(home);
  return { runtime, first, second, home };
}

function keepBusy(t, grain) {
  const controller = new AbortController();
  const toiling = grain.toil(controller.signal).catch(() => {});
  t.defer(() => controller.abort());
  return () => {
    controller.abort();
    return toiling;
  };
}

scenario(
  'the grains that one turn makes are spread while a worker has no work',
  async (t) => {
    const { first, home } = await apart(t);
    const places = await first.make(range(8).map(String));
    expect(Math.abs(places.filter((place) => place === home).length - 4)).toBeLessThanOrEqual(1);
  },
  options,
);

scenario(
  'while every worker has work, a grain starts beside its maker, until that is far ahead',
  async (t) => {
    const { first, second, home } = await apart(t);
    const rest = keepBusy(t, second);
    await sleep(5);
    const places = await first.make(range(40).map(String));
    await rest();
    expect(places.slice(0, 3)).toEqual([home, home, home]);
    expect(places.filter((place) => place === home).length).toBeLessThan(25);
  },
  options,
);

scenario(
  'a movable grain follows a caller that waits for it',
  async (t) => {
    const { runtime, first, second, home } = await apart(t, 'Mover');
    await first.ask('second', 200, 'Mover');
    expect(await second.where()).toBe(home);
    expect((await runtime.inspect()).schedulers[0].migrations).toBe(1);
  },
  options,
);

scenario(
  "it stays away while its caller's worker has other work",
  async (t) => {
    const { runtime, first, second, home } = await apart(t, 'Mover');
    const candidates = range(4).map((key) => runtime.grain('Node', `${key}`));
    const places = await Promise.all(candidates.map((grain) => grain.where()));
    const rest = keepBusy(t, candidates[places.indexOf(home)]);
    await first.ask('second', 60, 'Mover');
    await rest();
    expect(await second.where()).not.toBe(home);
  },
  options,
);

scenario(
  'grains that keep calling each other leave the others of their worker their turns',
  async (t) => {
    const runtime = await t.start(app, withWorkers(1));
    const rest = keepBusy(t, runtime.grain('Node', 'alone'));
    let isOver = false;
    const asking = runtime
      .grain('Node', 'a')
      .ask('b', 2000)
      .then(() => (isOver = true));
    for (const key of range(5)) await runtime.grain('Node', `${key}`).where();
    expect(isOver).toBe(false);
    await rest();
    await asking;
  },
  { seeds: 2 },
);
