// From its second call on, a grain reaches another of its worker without the region, where it can.

import { Grain, host, observer, oneWay, withOptions } from 'grainmill/worker';
import { expect } from 'vitest';
import { scenario, until } from './harness.fixture.js';
import { outcome, range, schedulerOf, sleep, thread } from './helpers.fixture.js';

let log: unknown[];

class Callee extends Grain {
  static options = { maxQueuedCalls: 3 };

  keep(listener) {
    this.listener = listener;
  }

  tell(length) {
    if (length < 10) this.listener('told');
    return 'x'.repeat(length);
  }

  note(value) {
    log.push(value);
    return value;
  }

  async hold(ms) {
    await this.ctx.delay(ms);
    log.push('held');
  }

  async closeLater() {
    await sleep(20);
    thread.close(this.ctx.workerId);
  }
}

class Sender extends Grain {
  callee = this.ctx.grain(Callee, '');

  async meet() {
    for (const _ of range(3)) await this.callee.note('met');
    log = [];
  }

  async burst(rounds) {
    const replies = [];
    const value = { n: 0 };
    for (const round of range(rounds)) {
      const calls = range(1 + (round % 3)).map(() => {
        value.n++;
        return this.callee.note(value).then(({ n }) => replies.push(n));
      });
      await Promise.all(calls);
    }
    return replies;
  }

  async listen() {
    await this.callee.keep(observer((word) => log.push(word)));
    for (const length of [1, 20, 2000, 2]) log.push((await this.callee.tell(length)).length);
  }

  async flood() {
    await this.meet();
    return Promise.all(range(4).map((n) => outcome(this.callee.note(n))));
  }

  /** The callee is at work when the call after these comes. */
  async occupy(method, ...args) {
    oneWay(this.callee)[method](...args);
    await this.ctx.delay(1);
  }

  async noteBehind(method, ...args) {
    await this.occupy(method, ...args);
    for (const n of range(3)) oneWay(this.callee).note(n);
  }

  async giveUp() {
    const impatient = withOptions(this.callee, { timeoutMs: 50 });
    const outcomes = [await outcome(impatient.hold(500)), await outcome(impatient.note('late'))];
    await this.callee.note('last');
    return outcomes;
  }
}

const app = host({ grains: { Callee, Sender } });

async function begin(t) {
  log = [];
  // A simulated step takes up to 2 ms, and a call skips the region only within its caller's quantum.
  const runtime = await t.start(app, { schedulers: { default: { maxConcurrency: 1, quantumMs: 50 } } });
  const sender = runtime.grain('Sender', '');
  await sender.meet();
  return { runtime, sender };
}

scenario('calls next door are copied at the call, keep their order, and are counted', async (t) => {
  const { runtime, sender } = await begin(t);
  const numbers = range(60).map((n) => n + 1);
  expect(await sender.burst(30)).toEqual(numbers);
  expect(log).toEqual(numbers.map((n) => ({ n })));
  expect(await schedulerOf(runtime)).toMatchObject({ arrived: 65, completed: 65, enqueued: 0 });
});

scenario('a reply of any size comes behind what its grain has sent before', async (t) => {
  const { sender } = await begin(t);
  await sender.listen();
  expect(log).toEqual(['told', 1, 20, 2000, 'told', 2]);
});

scenario('they count against maxQueuedCalls', async (t) => {
  const { sender } = await begin(t);
  expect(await sender.flood()).toEqual([0, 1, 2, 'OVERLOADED']);
});

scenario('they wait for a grain that is at work', async (t) => {
  const { sender } = await begin(t);
  await sender.noteBehind('hold', 100);
  await until(() => log.length === 4);
  expect(log).toEqual(['held', 0, 1, 2]);
});

scenario('they time out, and then do not start', async (t) => {
  const { sender } = await begin(t);
  expect(await sender.giveUp()).toEqual(['TIMEOUT', 'TIMEOUT']);
  expect(log).toEqual(['held', 'last']);
});

scenario(
  'those that wait outlive their worker',
  async (t) => {
    t.makeWorkInstant();
    const { runtime, sender } = await begin(t);
    await sender.noteBehind('closeLater');
    await until(() => log.length === 3);
    expect(log).toEqual([0, 1, 2]);
    expect(await schedulerOf(runtime)).toMatchObject({ arrived: 9, completed: 9 });
  },
  { needs: 'mailboxes outside the worker' },
);
