import { browserPlatform } from './browser.js';
import type { PagePlatform } from './platform.js';

function singleWorkerCause(): PagePlatform['singleWorkerCause'] {
  if (globalThis.crossOriginIsolated !== true) return 'not isolated';
  return typeof Atomics.waitAsync === 'function' ? undefined : 'no waitAsync';
}

/** Undefined where there are no Web Workers. */
export function pagePlatform(createWorker: () => Worker): PagePlatform | undefined {
  if (typeof Worker === 'undefined') return undefined;
  return {
    ...browserPlatform(),
    singleWorkerCause: singleWorkerCause(),
    isVisible: () => globalThis.document?.hidden === false,
    createWorker,
    createChannel() {
      const { port1, port2 } = new MessageChannel();
      return [port1, port2];
    },
    whenUnlocked: async (name, signal) => navigator.locks?.request(name, { signal }, () => {}),
  };
}
