/** Has the page report this many hardware threads, until the scenario ends. */
export function setHardwareConcurrency(t, value) {
  Object.defineProperty(navigator, 'hardwareConcurrency', { value, configurable: true });
  t.defer(() => delete navigator.hardwareConcurrency);
}

/** Stops the page's clock until the scenario ends. `advance` moves it, and fires the timers that fall due. */
export function useFakeClock(t) {
  // With more, an idle page spins until the clock has moved, which would be for ever.
  setHardwareConcurrency(t, 1);
  const { setTimeout, clearTimeout } = globalThis;
  const timers = new Map();
  // Whole, so that sums of milliseconds are exact.
  let now = Math.ceil(performance.now());
  let lastId = 0;
  performance.now = () => now;
  globalThis.setTimeout = (run, ms = 0) => {
    timers.set(--lastId, { run, at: now + ms });
    return lastId;
  };
  globalThis.clearTimeout = (id) => timers.delete(id) || clearTimeout(id);
  t.defer(() => {
    delete performance.now;
    Object.assign(globalThis, { setTimeout, clearTimeout });
  });

  const { port1, port2 } = new MessageChannel();
  t.defer(() => port1.close());
  const nextTask = () =>
    new Promise((resolve) => {
      port1.onmessage = resolve;
      port2.postMessage(0);
    });

  return {
    async advance(ms) {
      for (const end = now + ms; now < end; ) {
        now++;
        const due = [...timers].filter(([, { at }]) => at <= now);
        for (const [id, { run }] of due) if (timers.delete(id)) run();
        await nextTask();
      }
    },
  };
}
