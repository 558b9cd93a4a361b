import { Grain, host } from 'grainmill/worker';

class Echo extends Grain {
  echo(n: number) {
    return n;
  }
}

export default host({ grains: { Echo } });
