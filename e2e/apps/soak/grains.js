import { Grain, host } from 'grainmill/worker';
import { makeCalls, SENDERS, typeOf } from './traffic.js';
import { createWitness, FAULTS } from './witness.js';

const [OUT_OF_ORDER, SECOND_ACTIVATION, REPLACED_ACTIVATION, CHANGED_STATE] = FAULTS.keys();

let witness = createWitness(ArrayBuffer);
addEventListener('message', ({ data }) => {
  witness = data?.witness ?? witness;
});

const residents = new Set();
let isClosing = false;

function check(isRight, fault) {
  if (isRight) return;
  Atomics.add(witness.faults, fault, 1);
  throw new Error(FAULTS[fault]);
}

class FixedCell extends Grain {
  state = { served: 0 };
  cell = Number(this.ctx.key);

  onActivate(reason) {
    const { owners, served, activations } = witness;
    this.number = Atomics.add(activations, 0, 1) + 1;
    residents.add(this);
    check(
      Atomics.exchange(owners, this.cell, isClosing ? -this.number : this.number) <= 0,
      SECOND_ACTIVATION,
    );
    if (reason === 'moved') check(Atomics.load(served, this.cell) === this.state.served, CHANGED_STATE);
    else Atomics.store(served, this.cell, 0);
  }

  onDeactivate() {
    residents.delete(this);
    Atomics.store(witness.owners, this.cell, 0);
  }

  touch(sender, number, value) {
    const { owners, served, latestNumbers } = witness;
    check(Math.abs(Atomics.load(owners, this.cell)) === this.number, REPLACED_ACTIVATION);
    check(Atomics.exchange(latestNumbers, this.cell * SENDERS + sender, number) < number, OUT_OF_ORDER);
    Atomics.store(served, this.cell, ++this.state.served);
    const reply = number + value.length;
    // So that some are still running when they are aborted, or their worker is lost.
    return number % 6 === 2 ? this.ctx.delay(0).then(() => reply) : reply;
  }

  closeWorker() {
    isClosing = true;
    for (const { cell, number } of residents) Atomics.store(witness.owners, cell, -number);
    self.close();
  }
}

class MovableCell extends FixedCell {
  static options = { movable: true };
}

const cells = { FixedCell, MovableCell };

class Sender extends Grain {
  static options = { movable: true };

  send(count) {
    const sender = Number(this.ctx.key);
    return makeCalls({
      sender,
      count,
      cellAt: (cell) => this.ctx.grain(cells[typeOf(cell)], String(cell)),
      reserve: (size) => Atomics.add(witness.nextNumbers, sender, size) + 1,
    });
  }
}

export default host({ grains: { ...cells, Sender } });
