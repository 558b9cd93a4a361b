// Fails in either runner, with a message that depends on the interleaving.

import { startInProcess } from 'grainmill/testing';
import { Grain, host } from 'grainmill/worker';

const { test, vi } = await import(process.env.VITEST ? 'vitest' : 'node:test');
const order = [];

class Runner extends Grain {
  async run() {
    await this.ctx.delay(0);
    order.push(this.ctx.key);
  }
}

test('fails', async (t) => {
  t.mock?.timers.enable({ apis: ['setTimeout', 'Date'] });
  const fakeTimers = vi?.useFakeTimers;
  fakeTimers?.();
  const runtime = await startInProcess(host({ grains: { Runner } }), { workers: 4 });
  await Promise.all([...'abcdefghijklmnop'].map((key) => runtime.grain('Runner', key).run()));
  throw new Error(`order ${order.join('')}`);
});
