import { Grain } from 'grainmill/worker';

export class Sleeper extends Grain {
  async delayExecution(log: (line: string) => void) {
    log('First turn');

    await this.ctx.delay(1000);

    log('Second turn');
    return 'done';
  }
}
