import { Grain, host, oneWay } from 'grainmill/worker';

let arrived: Int32Array;

/** Returns only once `count` threads have come, in all. */
function meet(count) {
  const deadline = Date.now() + 15_000;
  Atomics.add(arrived, 0, 1);
  while (Atomics.load(arrived, 0) < count && Date.now() < deadline) Atomics.wait(arrived, 1, 0, 2);
  return Atomics.load(arrived, 0) >= count;
}

class Member extends Grain {
  workerId() {
    return this.ctx.workerId;
  }
  meet(buffer, count) {
    arrived = new Int32Array(buffer);
    return meet(count);
  }
  meetInTasks(count) {
    return Promise.all(Array.from({ length: count }, () => this.ctx.run(meet, [count * 2])));
  }
}

class Hog extends Grain {
  static options = { methods: { turns: 'alwaysInterleave' } };
  count = 0;
  callSelf() {
    this.count++;
    oneWay(this.ctx.self()).callSelf();
  }
  async loop() {
    for (;;) {
      this.count++;
      await this.ctx.delay(0);
    }
  }
  turns() {
    return this.count;
  }
}

class Neighbour extends Grain {
  async useEventLoop() {
    const response = await fetch(location.href);
    await response.text();
    await new Promise((resolve) => setTimeout(resolve, 1));
    await this.ctx.delay(1);
    return response.status;
  }
}

export default host({ grains: { Member, Hog, Neighbour }, tasks: { meet } });
