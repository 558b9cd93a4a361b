import { Grain, host } from 'grainmill/worker';
import { refuseMemory } from './environment.faults.js';

if (self.name === 'no waitAsync') delete Atomics.waitAsync;
if (self.name === 'no memory') refuseMemory();

class Clock extends Grain {
  static options = { idleTimeoutMs: 60_000 };
  workerId() {
    return this.ctx.workerId;
  }
  async wait(_links) {
    await this.ctx.delay(60_000);
  }
  async *ticks() {
    for (;;) yield 'tick';
  }
}

export default host({ grains: { Clock } });
