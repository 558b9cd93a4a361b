import { Grain, host } from 'grainmill/worker';

export class Prices extends Grain {
  of(item: string) {
    return item.length;
  }
}

class Reports extends Grain {
  async write(item: string): Promise<string> {
    const { report } = await import('./report.js');
    return report(this.ctx, item);
  }
}

export default host({ grains: { Prices, Reports } });
