// Must print two lines and then end by itself, long before the idle timers are due.

if (process.argv[2] === 'jsdom') {
  const { builtinEnvironments } = await import('vitest/runtime');
  await builtinEnvironments.jsdom.setup(globalThis, { jsdom: { pretendToBeVisual: false } });
}
const { startInProcess } = await import('grainmill/testing');
const { Grain, host } = await import('grainmill/worker');

class Saver extends Grain {
  static options = { persistent: true };
  state = {};
  save() {
    return this.ctx.writeState();
  }
  tickForEver() {
    this.ctx.setTimer('save', { dueMs: 1, periodMs: 1000 });
  }
  printLater() {
    void this.ctx.delay(100).then(() => console.log('delayed'));
  }
}

const app = host({ grains: { Saver } });
const [stopped, idle] = [await startInProcess(app), await startInProcess(app)];
await stopped.grain('Saver', 'a').tickForEver();
await stopped.stop();
await idle.grain('Saver', 'a').save();
console.log(typeof document);
await idle.grain('Saver', 'a').printLater();
