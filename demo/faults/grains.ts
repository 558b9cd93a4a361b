import { Grain, type GrainOptions, host } from 'grainmill/worker';

class Counter extends Grain {
  state = { count: 0 };

  async add() {
    this.state.count++;
  }

  read() {
    return { ...this.state, workerId: this.ctx.workerId };
  }
}

class SavedCounter extends Counter {
  static options: GrainOptions = { persistent: true };

  override async add() {
    this.state.count++;
    try {
      await this.ctx.writeState();
    } catch (error) {
      // Or read() would give a count that is not saved.
      this.state.count--;
      throw error;
    }
  }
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
