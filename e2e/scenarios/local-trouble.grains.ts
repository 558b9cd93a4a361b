import { Grain, host, oneWay } from 'grainmill/worker';

class Busy extends Grain {
  heard = [];
  where() {
    return this.ctx.workerId;
  }
  loop() {
    for (;;);
  }
  /** Holds its worker until the signal aborts. */
  compute(signal, onStart, receiver) {
    if (receiver) {
      oneWay(receiver).hear('large', new Uint8Array(2_000_000));
      oneWay(receiver).hear('small');
    }
    onStart();
    while (!signal.aborted);
  }
  hear(what) {
    this.heard.push(what);
    return this.heard;
  }
}

export default host({ grains: { Busy } });
