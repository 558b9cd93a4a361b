import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { installFakeClock, pass, timers } from '../platform/clock.fixture.js';
import { Deadlines, type Timed, type TimerBucket } from './deadlines.js';

installFakeClock();

const seed = Number(process.env.SEED ?? 1);
const options = { timeout: 60_000 };

class Item implements Timed {
  bucket: TimerBucket | undefined;
  earlier: Timed | undefined;
  later: Timed | undefined;
  readonly timeoutMs: number;
  readonly #addedAt = performance.now();
  readonly lateness: number[] = [];

  constructor(deadlines: Deadlines, timeoutMs: number) {
    this.timeoutMs = timeoutMs;
    deadlines.add(this, timeoutMs);
  }

  leave(): void {
    this.bucket?.remove(this);
  }

  expire(timeoutMs: number): void {
    this.lateness.push(performance.now() - this.#addedAt - timeoutMs);
    this.leave();
  }
}

test('an item that stays expires once, never early, and at most a sixteenth or 250 ms late', options, () => {
  const step = fc.record({
    timeoutMs: fc.constantFrom(16, 160, 1600, 30_000),
    wait: fc.oneof(fc.nat(5), fc.nat(400)),
    toRemove: fc.option(fc.nat(), { freq: 2 }),
  });
  const property = fc.property(fc.array(step, { size: 'medium' }), (steps) => {
    const deadlines = new Deadlines({ timers, pacing: timers });
    const items: Item[] = [];
    const removed = new Set<Item>();
    for (const { timeoutMs, wait, toRemove } of steps) {
      items.push(new Item(deadlines, timeoutMs));
      pass(wait);
      const item = toRemove === null ? undefined : items[toRemove % items.length];
      if (item?.bucket) removed.add(item);
      item?.leave();
    }
    vi.runAllTimers();
    for (const item of items) {
      const mostMs = Math.min(item.timeoutMs / 16, 250);
      const isOnTime = item.lateness.map((ms) => ms >= 0 && ms <= mostMs);
      expect(isOnTime).toEqual(removed.has(item) ? [] : [true]);
    }
  });
  fc.assert(property, { seed, numRuns: 40 });
});

test('all of a large bucket expires', () => {
  const deadlines = new Deadlines({ timers, pacing: timers });
  const items = Array.from({ length: 1000 }, () => new Item(deadlines, 16));
  const { bucket } = items[0] as Item;
  vi.runAllTimers();
  expect(bucket?.ageMs).toBe(16);
  expect(items.map(({ lateness }) => lateness.length)).toEqual(items.map(() => 1));
});

test('no timer is left once the items have gone', () => {
  const deadlines = new Deadlines({ timers, pacing: timers });
  const old = new Item(deadlines, 30_000);
  pass(1000);
  old.leave();
  expect(vi.getTimerCount()).toBe(0);
  new Item(deadlines, 30_000).leave();
  deadlines.close();
  expect(vi.getTimerCount()).toBe(0);
});
