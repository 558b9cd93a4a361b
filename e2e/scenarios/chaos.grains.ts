import { Grain, host, withOptions } from 'grainmill/worker';
import { see } from './chaos.witness.js';

let witness: Int32Array | undefined;
addEventListener('message', ({ data }) => {
  witness ??= data?.witness;
});
const testify = (sighting) => (witness ? see(witness, sighting) : postMessage({ sighting }));

function spin(ms) {
  const end = performance.now() + ms;
  while (performance.now() < end);
}

class Mortal extends Grain {
  static options = { movable: true, methods: { closeWorker: 'alwaysInterleave' } };
  async closeWorker(afterMs) {
    await this.ctx.delay(afterMs);
    self.close();
    await new Promise(() => {});
  }
  hangWorker() {
    spin(Infinity);
  }
}

class Account extends Mortal {
  static options = {
    scheduler: 'accounts',
    persistent: true,
    idleTimeoutMs: 200,
    methods: { entries: 'readOnly' },
  };
  #account = Number(this.ctx.key);
  #activation = crypto.getRandomValues(new Int32Array(1))[0];
  // Some states are too large for the region, and so move by postMessage.
  state = { balance: 0, round: 0, journal: [], ballast: new Uint8Array(this.#account % 5 ? 0 : 40_000) };

  onActivate() {
    testify({ account: this.#account, activation: this.#activation });
  }

  async post({ id, round, sender, amount, workMs, thenLeave, memo, memoSize, onStart }) {
    testify({ account: this.#account, activation: this.#activation, sender, id });
    if ((memo.size ?? memo.length) !== memoSize) throw new Error(`The memo of entry ${id} changed.`);
    onStart?.();
    spin(workMs);
    if (this.state.round < round) Object.assign(this.state, { round, journal: [] });
    this.state.journal.push(id);
    this.state.balance += amount;
    await this.ctx.writeState();
    if (thenLeave) this.ctx.requestDeactivation();
    return { id, memo };
  }

  async *entries() {
    yield* [...this.state.journal];
  }

  /** What is stored, whatever this activation remembers. */
  async statement(round) {
    await this.ctx.readState();
    return { balance: this.state.balance, journal: this.state.round === round ? this.state.journal : [] };
  }
}

class Teller extends Mortal {
  static options = { reentrant: true };

  /** Sends in its first turn, so the accounts get its entries in the order of the page's calls. */
  transfer(entries, { timeoutMs, signal, workMs }) {
    spin(workMs);
    const post = (entry) =>
      withOptions(this.ctx.grain(Account, String(entry.account)), { timeoutMs, signal }).post(entry);
    return Promise.all(entries.map(post));
  }

  ping() {}
}

export default host({ grains: { Account, Teller }, tasks: { spin } });
