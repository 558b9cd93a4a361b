// The worker's name says what its browser does wrong.
import { expose } from 'comlink';
import { Grain, host } from 'grainmill/worker';
import { blockSiteData } from './environment.faults.js';

if (self.name === 'no site data') blockSiteData();
if (self.name === 'has slept')
  Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + 60_000 });
if (self.name === 'cannot instantiate') {
  WebAssembly.Instance = function Instance() {
    throw new TypeError('something else');
  };
}
if (self.name === 'oversleeps') {
  const { waitAsync } = Atomics;
  const nextMessage = () => new Promise((resolve) => addEventListener('message', resolve, { once: true }));
  Atomics.waitAsync = (...args) => {
    const { async, value } = waitAsync(...args);
    return { async, value: async ? value.then(nextMessage) : value };
  };
}

const connections = [];
const { transaction } = IDBDatabase.prototype;
IDBDatabase.prototype.transaction = function (...args) {
  if (!connections.includes(this)) connections.push(this);
  if (this.isLost) throw new DOMException('Connection lost', 'UnknownError');
  return transaction.apply(this, args);
};

expose({ double: (n) => n * 2 });

class Counter extends Grain {
  count = 0;
  add(_large) {
    return ++this.count;
  }
  close() {
    self.close();
  }
}

class Saved extends Grain {
  static options = { persistent: true };
  state = { count: 0 };
  async add() {
    await this.ctx.readState();
    this.state.count++;
    await this.ctx.writeState();
    return this.state.count;
  }
  write() {
    return this.ctx.writeState();
  }
  /** Neither fires an event. */
  breakConnection(how) {
    if (how === 'closed') connections.at(-1).close();
    else connections.at(-1).isLost = true;
  }
}

export default host({ grains: { Counter, Saved } });
