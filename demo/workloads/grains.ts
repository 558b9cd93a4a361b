import { Grain, type GrainOptions, host } from 'grainmill/worker';
import { fly, type Steering } from './birds.js';
import { paintTile, type Tile } from './mandelbrot.js';

// Stateless: any free worker takes the next tile.
class Painter extends Grain {
  static options: GrainOptions = { scheduler: 'batch', stateless: true };

  paint(tile: Tile, signal: AbortSignal) {
    return { pixels: paintTile(tile, signal), workerId: this.ctx.workerId };
  }
}

// Movable: its state follows it to a worker that has time.
class Flock extends Grain {
  static options: GrainOptions = { scheduler: 'interactive', movable: true };
  state: Float32Array = new Float32Array();

  step(steering: Steering) {
    this.state = fly(this.state, steering);
    return { birds: this.state, workerId: this.ctx.workerId };
  }
}

export default host({ grains: { Painter, Flock } });
