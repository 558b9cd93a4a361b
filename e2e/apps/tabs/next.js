// Another build: its types and methods are in another order, and it has a method more.
import { host } from 'grainmill/worker';
import { Counter, Local } from './grains.js';

class NextCounter extends Counter {
  aNewMethod() {
    return 'new';
  }
}

export default host({ grains: { Another: Local, Counter: NextCounter } });
