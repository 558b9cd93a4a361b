import { type GrainOptions, host } from 'grainmill/worker';
import { Movable, Plain } from './classes.js';

class Interactive extends Plain {
  static options: GrainOptions<Interactive> = { scheduler: 'interactive' };
}

export default host({ grains: { Interactive, Movable } });
