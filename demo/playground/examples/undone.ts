import { Grain, type GrainOptions } from 'grainmill/worker';

export class Wallet extends Grain {
  static options: GrainOptions<Wallet> = {
    autoSave: true,
    methods: { pay: 'transaction' },
  };
  state = { money: 100 };

  async pay(amount: number) {
    this.state.money -= amount;
    await this.ctx.grain(Shop, this.ctx.key).receive(amount);
  }

  balance() {
    return this.state.money;
  }
}

export class Shop extends Grain {
  static options: GrainOptions<Shop> = { autoSave: true };
  state = { money: 0, isOpen: false };

  async receive(amount: number) {
    await this.ctx.delay(600);
    if (!this.state.isOpen) throw new Error('The shop is closed.');
    this.state.money += amount;
  }
}
