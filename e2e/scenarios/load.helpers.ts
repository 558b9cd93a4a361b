import { getSchedulerId } from 'grainmill';

export const range = (length) => Array.from({ length }, (_, index) => index);

/** Keeps `inFlight` calls going. The function that it returns ends that, and waits for the last of them. */
export function keepBusy(t, inFlight, call) {
  let isOn = true;
  const loops = range(inFlight).map(async (lane) => {
    while (isOn) await call(lane);
  });
  const end = () => {
    isOn = false;
    return Promise.all(loops);
  };
  t.defer(end);
  return end;
}

/** A scheduler that takes `threads` hardware threads and keeps them busy, until the result is called. */
export function takeThreads(t, manager, threads) {
  const id = getSchedulerId();
  let proxy = manager.registerScheduler({
    getId: () => id,
    getPolicy: () => ({ minConcurrency: threads, maxConcurrency: threads }),
    addVirtualProcessors(roots) {
      for (const root of roots) root.activate();
    },
    removeVirtualProcessors(roots) {
      for (const root of roots) root.remove();
    },
  });
  proxy.requestInitialVirtualProcessors();
  const giveBack = () => {
    proxy?.shutdown();
    proxy = undefined;
  };
  t.defer(giveBack);
  return giveBack;
}

export async function schedulerOf(runtime, name = 'default') {
  return (await runtime.inspect()).schedulers.find((scheduler) => scheduler.name === name);
}

export const processorsOf = async (runtime, name) => (await schedulerOf(runtime, name)).processors;

export function burn(ms) {
  const end = performance.now() + ms;
  while (performance.now() < end);
}
