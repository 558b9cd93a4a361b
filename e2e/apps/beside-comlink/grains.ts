import { expose } from 'comlink';
import { Grain, host } from 'grainmill/worker';

export const notYetMoved = { double: (n: number) => n * 2 };
expose(notYetMoved);

class Counter extends Grain {
  count = 0;
  add(n: number) {
    this.count += n;
    return this.count;
  }
}

export default host({ grains: { Counter } });
