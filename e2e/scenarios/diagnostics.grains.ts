import { Grain, host } from 'grainmill/worker';
import { sleep } from './admission.kit.js';

function spin(ms: number) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

class Culprit extends Grain {
  atOnce(ms: number) {
    spin(ms);
  }
  async afterDelay(ms: number) {
    await this.ctx.delay(1);
    spin(ms);
  }
  async afterTimeout(ms: number) {
    await sleep(50);
    spin(ms);
  }
  patient(ms: number) {
    return sleep(ms);
  }
  fail() {
    throw new RangeError('spilt');
  }
  leave() {
    this.ctx.requestDeactivation();
  }
  protected onDeactivate(reason: string) {
    if (reason === 'requested') throw new RangeError('slammed');
  }
}

export default host({ grains: { Culprit } });
