import { beforeEach, describe, expect, test, vi } from 'vitest';
import { oneWay } from '../index.js';
import { Grain, host } from '../worker.js';
import { fakeTimers, outcome, seeds, started } from './runtime.fixture.js';

let log = [];
beforeEach(() => {
  log = [];
  fakeTimers();
});

class Job extends Grain {
  static options = { persistent: true };
  state = { saved: 0 };
  unsaved = 0;
  async add() {
    this.unsaved++;
    this.state.saved++;
    await this.ctx.writeState();
  }
  read() {
    return [this.state.saved, this.unsaved];
  }
  hang() {
    log.push('started');
    return new Promise(() => {});
  }
  async resumeTo(action) {
    const other = this.ctx.grain(Job, 'other');
    await new Promise((resolve) => setTimeout(resolve, 1000));
    log.push('resumed');
    const actions = {
      write: () => this.add(),
      call: () => other.add(),
      send: () => oneWay(other).add(),
      timer: () => this.ctx.setTimer('add', { dueMs: 1 }),
      delay: () => this.ctx.delay(1).then(() => log.push('delayed')),
      leave: () => this.ctx.requestDeactivation(),
      throw: () => Promise.reject(new Error('late')),
    };
    return actions[action]();
  }
  async spin() {
    for (;;) await this.ctx.delay(0);
  }
  onDeactivate() {
    log.push('deactivated');
  }
}

class Helper extends Grain {
  static options = { stateless: true };
  hang() {
    log.push('started');
    return new Promise(() => {});
  }
  where() {
    return this.ctx.workerId;
  }
}

const app = host({ grains: { Job, Helper } });

describe.for(seeds(5))('with seed %i', (seed) => {
  test('a lost worker fails the started call, and the one behind it finds only what was stored', async () => {
    const { grain, loseWorkerOf, diagnostics } = await started(app, { seed });
    const job = grain('Job', 'a');
    await job.add();
    const calls = Promise.all([outcome(job.hang()), job.read()]);
    await loseWorkerOf(job);
    expect(await calls).toEqual(['WORKER_LOST', [1, 0]]);
    expect(log).toEqual(['started']);
    expect(diagnostics.map(({ kind }) => kind)).toEqual(['worker-lost']);
  });

  // Vitest fails the run for an unhandled rejection.
  test.for(['write', 'call', 'send', 'timer', 'delay', 'leave', 'throw'])(
    'code of a lost worker that resumes to %s has no effect',
    async (action) => {
      const { grain, loseWorkerOf, diagnostics } = await started(app, { seed });
      const job = grain('Job', 'a');
      const call = outcome(job.resumeTo(action));
      await loseWorkerOf(job);
      await vi.advanceTimersByTimeAsync(60_000);
      expect(await call).toBe('WORKER_LOST');
      expect([...(await job.read()), ...(await grain('Job', 'other').read())]).toEqual([0, 0, 0, 0]);
      expect(log).toEqual(['resumed']);
      expect(diagnostics).toHaveLength(1);
    },
  );

  test('a stateless grain loses every worker that it is active on', async () => {
    const { grain, loseWorkerOf } = await started(app, { seed });
    const helper = grain('Helper', 'a');
    const before = await helper.where();
    const calls = Promise.all([outcome(helper.hang()), outcome(helper.hang())]);
    await loseWorkerOf(helper);
    expect(log).toEqual(['started', 'started']);
    expect(await calls).toEqual(['WORKER_LOST', 'WORKER_LOST']);
    expect(await helper.where()).not.toBe(before);
  });

  test('a crash fails pending and later calls, deactivates nothing, and keeps what was stored', async () => {
    const options = { seed, name: `crash ${seed}` };
    const { grain, crash, stop } = await started(app, options);
    const job = grain('Job', 'a');
    await job.add();
    const calls = Promise.all([outcome(job.hang()), outcome(job.add())]);
    await vi.advanceTimersByTimeAsync(0);
    await crash();
    expect([...(await calls), await outcome(job.read())]).toEqual(['STOPPED', 'STOPPED', 'STOPPED']);
    await stop();
    expect(await (await started(app, options)).grain('Job', 'a').read()).toEqual([1, 0]);
    expect(log).toEqual(['started']);
  });

  test('a crash ends a stop that is waiting for a call', async () => {
    const options = { seed, name: `crash in stop ${seed}` };
    const { grain, crash, stop } = await started(app, options);
    await grain('Job', 'idle').add();
    const call = outcome(grain('Job', 'a').hang());
    const stopping = stop();
    await vi.advanceTimersByTimeAsync(100);
    await crash();
    expect(await call).toBe('STOPPED');
    await stopping;
    expect(vi.getTimerCount()).toBe(0);
    expect(await (await started(app, options)).grain('Job', 'idle').read()).toEqual([1, 0]);
    expect(log).toEqual(['started']);
  });
});

test('a grain that never rests holds up neither other calls nor the loss of a worker', async () => {
  const { grain, loseWorkerOf } = await started(app);
  const [first, second] = [grain('Job', 'first'), grain('Job', 'second')];
  const spinning = outcome(first.spin());
  outcome(second.spin());
  await grain('Job', 'other').add();
  await loseWorkerOf(first);
  expect(await spinning).toBe('WORKER_LOST');
  expect(await first.read()).toEqual([0, 0]);
});

test('only an active grain of a running runtime has a worker to lose', async () => {
  const { grain, loseWorkerOf, stop } = await started(app);
  const job = grain('Job', 'a');
  expect(await outcome(loseWorkerOf(job))).toBe('INVALID_OPERATION');
  expect(await outcome(loseWorkerOf('Job/a'))).toBe('INVALID_OPTION');
  await job.add();
  await stop();
  expect(await outcome(loseWorkerOf(job))).toBe('INVALID_OPERATION');
});
