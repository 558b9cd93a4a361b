import { Grain, host } from 'grainmill/worker';

class Store extends Grain {
  static options = { persistent: true, movable: true };
  state = { count: 0 };
  reason;
  onActivate(reason) {
    this.reason = reason;
  }
  describe() {
    return { reason: this.reason, workerId: this.ctx.workerId };
  }
  get() {
    return this.state;
  }
  set(state) {
    this.state = state;
  }
  async save(state) {
    this.state = state;
    await this.ctx.writeState();
  }
  async add() {
    this.state.count++;
    await this.ctx.writeState();
    return this.state.count;
  }
  async addAfterConflict() {
    const code = await this.add().catch((error) => error.code);
    await this.ctx.readState();
    return [code, await this.add()];
  }
  async addWithoutWaiting(times) {
    const writes = Array.from({ length: times }, () => {
      this.state.count++;
      return this.ctx.writeState();
    });
    this.state.count = -1;
    await Promise.all(writes);
  }
  saveFunction() {
    return this.save({ list: [() => {}] });
  }
  /** A module can be cloned, but IndexedDB refuses it. */
  saveModule() {
    return this.save(new WebAssembly.Module(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0])));
  }
  askOwner() {
    return this.state.owner.get();
  }
  async read() {
    await this.ctx.readState();
    return this.state;
  }
  async clear() {
    await this.ctx.clearState();
    return this.state;
  }
  leave() {
    this.ctx.requestDeactivation();
  }
  async addAndClose() {
    await this.add();
    self.close();
  }
}

class Brief extends Store {
  static options = { idleTimeoutMs: 20 };
}

class Profile extends Store {
  static options = {
    persistent: {
      version: 3,
      upgrade({ name, ...rest }, fromVersion) {
        return { ...rest, names: name.split(' '), fromVersion };
      },
    },
  };
}

/** Watches and upsets the platform under its worker. */
class Probe extends Grain {
  transactions = 0;
  watch() {
    const { transaction } = IDBDatabase.prototype;
    const probe = this;
    IDBDatabase.prototype.transaction = function (stores, mode, ...rest) {
      if (mode === 'readwrite') probe.transactions++;
      return transaction.call(this, stores, mode, ...rest);
    };
    const { put } = IDBObjectStore.prototype;
    IDBObjectStore.prototype.put = function (record, key) {
      if (record.state === 'too large') throw new DOMException('No room.', 'QuotaExceededError');
      // Adding a key that exists aborts the whole transaction, as a full disk does.
      return record.state === 'aborts' ? this.add(record, key) : put.call(this, record, key);
    };
  }
  takeTransactions() {
    const { transactions } = this;
    this.transactions = 0;
    return transactions;
  }
  /** Makes the worker's clock and timers run `factor` times as fast. */
  hurry(factor) {
    const now = performance.now.bind(performance);
    const { setTimeout } = self;
    const began = now();
    performance.now = () => began + (now() - began) * factor;
    self.setTimeout = (run, ms) => setTimeout(run, ms / factor);
    this.relax = () => {
      const ahead = performance.now() - now();
      performance.now = () => now() + ahead;
      self.setTimeout = setTimeout;
    };
  }
  relax = () => {};
  useStorage(operation) {
    return this.ctx[operation]();
  }
}

export default host({ grains: { Store, Brief, Profile, Probe } });
