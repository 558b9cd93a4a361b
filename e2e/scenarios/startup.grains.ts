// The worker's name says how this entry behaves.
import { Grain, host } from 'grainmill/worker';

const optionsByName = {
  'unknown scheduler': { scheduler: 'gpu' },
  'unknown option': { reentrent: true },
  'unknown method': { methods: { helo: 'readOnly' } },
};

class Greeter extends Grain {
  static options = optionsByName[self.name];
  hello() {
    return 'hello';
  }
}

if (self.name === 'slow' || self.name === 'throws late')
  await new Promise((resolve) => setTimeout(resolve, 200));
if (self.name === 'throws late') throw new Error('the entry is broken');
if (self.name !== 'never hosts') host({ grains: { Greeter } });
