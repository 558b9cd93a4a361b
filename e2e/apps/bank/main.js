import { live, start } from 'grainmill';

const KEYS = ['a', 'b', 'c', 'd', 'e'];
const pick = (keys) => keys[Math.floor(Math.random() * keys.length)];

window.app = {
  /** The transfers that this page was told are done, what it was told otherwise, and the totals that it was shown. */
  done: [],
  failures: [],
  totals: new Set(),

  /** Resolves once transfers are under way. */
  async start(name) {
    this.runtime = await start({
      worker: () => new Worker(new URL('./grains.js', import.meta.url), { type: 'module' }),
      onDiagnostic() {},
    });
    live(this.runtime.grain('Bank', 'view'))
      .total(KEYS)
      .subscribe(({ status, value }) => status === 'ready' && this.totals.add(value));
    await new Promise((resolve) => {
      this.lanes = [0, 1].map((lane) => this.keepPaying(`${name} ${lane}`, resolve));
    });
  },

  async keepPaying(name, onDone) {
    for (let count = 0; !this.isOver; count++) {
      const [id, from] = [`${name} ${count}`, pick(KEYS)];
      const paying = this.runtime
        .grain('Account', from)
        .pay(id, pick(KEYS.filter((key) => key !== from)), 1 + (count % 7));
      await paying.then(
        () => onDone(this.done.push(id)),
        (error) => this.failures.push(`${error.code} ${error.message}`),
      );
    }
  },

  report() {
    return { done: this.done.splice(0), failures: this.failures, totals: [...this.totals] };
  },

  async audit() {
    this.isOver = true;
    await Promise.all(this.lanes);
    return this.runtime.grain('Bank', 'audit').audit(KEYS);
  },
};
