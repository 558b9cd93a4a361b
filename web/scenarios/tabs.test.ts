import { expect } from 'vitest';
import { Grain, host } from '../worker.js';
import { scenario } from './harness.fixture.js';
import { outcome, range } from './helpers.fixture.js';

class Counter extends Grain {
  static options = { scope: 'origin', autoSave: true };
  state = { count: 0 };

  add() {
    return ++this.state.count;
  }
}

const app = host({ grains: { Counter } });
const few = { seeds: 3 };
const ascending = (list) => list.toSorted((a, b) => a - b);
const add = (tab, count) => Promise.all(range(count).map(() => outcome(tab.grain('Counter', 'a').add())));

async function openTabs(t, count) {
  const tabs = [];
  while (tabs.length < count) tabs.push(await t.start(app, { memoryBytes: 2 ** 20 }));
  return tabs;
}

scenario(
  'three tabs share one counter, each in its order',
  async (t) => {
    const tabs = await openTabs(t, 3);
    const answers = await Promise.all(tabs.map((tab) => add(tab, 50)));
    for (const own of answers) expect(own).toEqual(ascending(own));
    expect(ascending(answers.flat())).toEqual(range(150).map((index) => index + 1));
    const hosted = await Promise.all(tabs.map(async (tab) => (await tab.inspect()).originGrains));
    expect(hosted.flat()).toEqual(['Counter/a']);
    expect(t.diagnostics).toEqual([]);
  },
  few,
);

scenario(
  'when the owner stops under load, no call of another tab fails',
  async (t) => {
    const [owner, ...others] = await openTabs(t, 3);
    await add(owner, 1);
    const calls = others.map((tab) => add(tab, 50));
    await add(owner, 1);
    await owner.stop();
    const answers = await Promise.all(calls);
    for (const own of answers) expect(own).toEqual(ascending(own));
    expect(answers.flat().filter(Number.isInteger)).toHaveLength(100);
    expect(await add(others[0], 1)).toEqual([103]);
    expect(t.diagnostics).toEqual([]);
  },
  few,
);

scenario(
  'when the owner crashes under load, every call settles and no acknowledged write is lost',
  async (t) => {
    const [owner, ...others] = await openTabs(t, 3);
    await add(owner, 1);
    const before = await Promise.all(others.map((tab) => add(tab, 1)));
    const calls = others.map((tab) => add(tab, 50));
    await add(owner, 1);
    await owner.crash();
    const answers = [...before, ...(await Promise.all(calls)), await add(others[0], 1)].flat();
    const counts = answers.filter((answer) => answer !== 'WORKER_LOST');
    expect(counts.every(Number.isInteger)).toBe(true);
    expect(new Set(counts).size).toBe(counts.length);
    expect(answers.at(-1)).toBe(Math.max(...counts));
    expect(answers.at(-1)).toBeLessThanOrEqual(105);
  },
  few,
);
