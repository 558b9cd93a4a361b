import { host } from 'grainmill/worker';
import { Local } from './grains.js';
import { opened } from './watch-channels.js';

class Witness extends Local {
  opened() {
    return opened;
  }
}

export default host({ grains: { Witness } });
