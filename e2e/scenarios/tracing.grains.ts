import { Grain, host } from 'grainmill/worker';
import { burn } from './load.helpers.js';

class Subject extends Grain {
  static options = { movable: true };
  state = {};
  work(ms) {
    burn(ms);
    return this.ctx.workerId;
  }
  /** Sets `done[0]` at the end, for a page that is blocked. */
  async manyTurns(count, done) {
    for (let turn = 1; turn < count; turn++) await this.ctx.delay(0);
    if (done) Atomics.store(done, 0, 1);
  }
}

export default host({ grains: { Subject }, tasks: { burn } });
