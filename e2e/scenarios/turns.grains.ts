import { Grain, host, oneWay } from 'grainmill/worker';

const log = [];

class Logger extends Grain {
  async delayExecution() {
    log.push('first task');
    await this.ctx.delay(1000);
    log.push('second task');
  }
  note(line) {
    log.push(line);
    return [...log];
  }
}

class Counter extends Grain {
  count = 0;
  outOfOrder = 0;
  expected = new Map();
  async increment(sender, number) {
    if (number !== (this.expected.get(sender) ?? 0)) this.outOfOrder++;
    this.expected.set(sender, number + 1);
    const seen = this.count;
    await (number % 4 === 0 ? this.ctx.delay(0) : undefined);
    this.count = seen + 1;
  }
  report() {
    return { count: this.count, outOfOrder: this.outOfOrder, workerId: this.ctx.workerId };
  }
}

class Sender extends Grain {
  async send(keys, rounds) {
    const counters = keys.map((key) => this.ctx.grain(Counter, key));
    const calls = [];
    for (let number = 0; number < rounds; number++)
      for (const counter of counters) calls.push(counter.increment(this.ctx.key, number));
    await Promise.all(calls);
  }
}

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

export default host({ grains: { Logger, Counter, Sender, Member, Hog, Neighbour }, tasks: { meet } });
