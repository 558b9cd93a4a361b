import { expect, test, vi } from 'vitest';
import { withOptions } from '../index.js';
import { Grain, host } from '../worker.js';
import { fakeTimers, outcome, started } from './runtime.fixture.js';

const HOUR = 3_600_000;

class Sleeper extends Grain {
  static options = { persistent: true, idleTimeoutMs: HOUR };
  state = {};
  ticks = 0;
  every(periodMs) {
    this.ctx.setTimer('tick', { dueMs: periodMs, periodMs });
  }
  tick() {
    return this.ticks++;
  }
  count() {
    return this.ticks;
  }
  async sleep(ms) {
    await this.ctx.delay(ms);
    return 'woke';
  }
}

const app = host({ grains: { Sleeper } });
const sleeperOf = async (options) => (await started(app, options)).grain('Sleeper', 'a');

test.for([
  ['all', undefined],
  ['only Date and setTimeout', { toFake: ['Date', 'setTimeout', 'clearTimeout'] }],
])('with %s faked, the clock fires timers, timeouts and idle collection on time', async ([, options]) => {
  fakeTimers(options);
  const { grain } = await started(app);
  const [ticking, slow, idle] = ['ticking', 'slow', 'idle'].map((key) => grain('Sleeper', key));
  await Promise.all([ticking.every(1000), idle.tick()]);
  const settled = vi.fn();
  outcome(withOptions(slow, { timeoutMs: 5000 }).sleep(9000)).then(settled);
  await vi.advanceTimersByTimeAsync(4999);
  expect(await ticking.count()).toBe(4);
  expect(settled).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(501);
  expect(await ticking.count()).toBe(5);
  expect(settled).toHaveBeenCalledWith('TIMEOUT');
  await ticking.every(HOUR);
  expect(await idle.count()).toBe(1);
  await vi.advanceTimersByTimeAsync(2 * HOUR);
  expect(await idle.count()).toBe(0);
});

test.for([-24 * HOUR, 24 * HOUR])('setting the date by %i ms moves no timer', async (shift) => {
  fakeTimers();
  const { grain } = await started(app);
  const ticking = grain('Sleeper', 'ticking');
  await ticking.every(1000);
  const sleeping = outcome(grain('Sleeper', 'slow').sleep(2000));
  await vi.advanceTimersByTimeAsync(500);
  vi.setSystemTime(Date.now() + shift);
  expect(await ticking.count()).toBe(0);
  await vi.advanceTimersByTimeAsync(1500);
  expect([await ticking.count(), await sleeping]).toEqual([2, 'woke']);
});

test('timers that were set on the real clock follow a fake one from the next call on', async () => {
  const sleeper = await sleeperOf();
  await sleeper.every(HOUR / 60);
  fakeTimers({ now: Date.now() + 24 * HOUR });
  const sleeping = withOptions(sleeper, { timeoutMs: HOUR }).sleep(HOUR / 50);
  await vi.advanceTimersByTimeAsync(HOUR / 50);
  expect([await sleeping, await sleeper.count()]).toEqual(['woke', 1]);
});

test('timers that were set on a fake clock follow the real one from the next call on', async () => {
  fakeTimers({ now: 0 });
  const runtime = await started(app);
  const sleeper = runtime.grain('Sleeper', 'a');
  const sleeping = sleeper.sleep(5);
  await vi.advanceTimersByTimeAsync(1);
  vi.useRealTimers();
  expect(await Promise.all([sleeping, sleeper.sleep(10)])).toEqual(['woke', 'woke']);
  await runtime.stop();
});

test('running all timers comes to an end, with the grain collected', async () => {
  fakeTimers();
  const sleeper = await sleeperOf();
  await sleeper.tick();
  const sleeping = sleeper.sleep(20_000);
  await vi.runAllTimersAsync();
  expect(await sleeping).toBe('woke');
  expect(vi.getTimerCount()).toBe(0);
  expect(await sleeper.count()).toBe(0);
});

test.for(['stop', 'crash'])('%s needs no time to pass, and leaves no timer', async (end) => {
  fakeTimers();
  const runtime = await started(app);
  await runtime.grain('Sleeper', 'a').every(1000);
  await runtime[end]();
  expect(vi.getTimerCount()).toBe(0);
});
