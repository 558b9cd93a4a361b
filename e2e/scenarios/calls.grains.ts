import { Grain, host } from 'grainmill/worker';
import { countMessages } from './spy.helpers.js';

const messages = countMessages('row ');
const add = (a, b) => a + b;

class Peer extends Grain {
  static options = { methods: { relay: 'alwaysInterleave' } };
  count = 0;
  double = (n) => n * 2;
  key() {
    return this.ctx.key;
  }
  workerId() {
    return this.ctx.workerId;
  }
  next() {
    return ++this.count;
  }
  echo(value) {
    return value;
  }
  relay(other, value) {
    return other.echo(value);
  }
  async itself() {
    return this.ctx.self();
  }
  messagesPosted() {
    return messages.count;
  }
  /** `cells` holds how many calls were answered, and then a flag that ends the rally. */
  async rally(other, cells) {
    while (Atomics.load(cells, 1) === 0) Atomics.store(cells, 0, await other.next());
  }
  async waitFor(signal) {
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener('abort', resolve));
  }
  uncopyable() {
    return { nested: [new WeakMap()] };
  }
  callUnhosted() {
    return this.ctx.grain(class Stranger extends Grain {}, 'a');
  }
  callWithKey(key) {
    return this.ctx.grain(Peer, key).key();
  }
  runClosure() {
    return this.ctx.run(() => 1, []);
  }
  secret() {
    return 'only the worker has this text';
  }
  script() {
    return location.href;
  }
}

export default host({ grains: { Peer }, tasks: { add } });
