import { Grain, type GrainOptions, host } from 'grainmill/worker';

class Counter extends Grain {
  state = { count: 0 };

  add() {
    this.state.count++;
  }

  read() {
    return { ...this.state, workerId: this.ctx.workerId };
  }
}

class SavedCounter extends Counter {
  static options: GrainOptions = { autoSave: true };
}

class Saboteur extends Grain {
  close() {
    self.close();
    return new Promise<void>(() => {});
  }

  hang(): void {
    for (;;);
  }
}

export default host({ grains: { Counter, SavedCounter, Saboteur } });
