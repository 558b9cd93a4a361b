import { Grain } from 'grainmill/worker';

export class Account extends Grain {
  #money = 0;

  async deposit(amount: number) {
    this.#money = (await this.#slowRead()) + amount;
    return this.#money;
  }

  async withdraw(amount: number) {
    this.#money = (await this.#slowRead()) - amount;
    return this.#money;
  }

  async balance() {
    return await this.#slowRead();
  }

  async covers(price: number) {
    return (await this.#slowRead()) >= price;
  }

  async #slowRead() {
    const money = this.#money;
    await this.ctx.delay(300);
    return money;
  }
}
