import { Grain, type GrainOptions, host } from 'grainmill/worker';
import { passLock } from './admission.kit.js';

class Pool extends Grain {
  static options: GrainOptions<Pool> = { stateless: true };
  #activation = crypto.randomUUID();
  #running = 0;

  /** Keeps its worker, without a pause, until `count` calls do so at once. */
  meet(arrivals: Int32Array, count: number) {
    Atomics.add(arrivals, 0, 1);
    const deadline = performance.now() + 15_000;
    while (Atomics.load(arrivals, 0) < count && performance.now() < deadline) Atomics.wait(arrivals, 1, 0, 2);
    return this.ctx.workerId;
  }

  async wait(lock: string, onStart: () => void) {
    onStart();
    await passLock(lock);
    return this.ctx.workerId;
  }

  async work() {
    const together = ++this.#running;
    await this.ctx.delay(0);
    this.#running--;
    return { workerId: this.ctx.workerId, activation: this.#activation, together };
  }
}

export default host({ grains: { Pool } });
