import { systemClock } from '../../platform/clock.js';
import type { Port } from '../../platform/platform.js';
import { Timer } from '../../platform/timer-queue.js';
import { browserPlatform } from '../browser.js';
import type { WorkerPlatform } from '../platform.js';

const FALLBACK_MS = 1;

/** What all copies of this library in one worker share. */
export function workerGlobals(): Record<string, unknown> {
  const key = Symbol.for('grainmill');
  if (!(key in globalThis)) Reflect.set(globalThis, key, {});
  return Reflect.get(globalThis, key);
}

export const mayShareMemory = () => 'SharedArrayBuffer' in globalThis;

/** Undefined outside a worker. */
export function workerPlatform(): WorkerPlatform | undefined {
  if (!('DedicatedWorkerGlobalScope' in globalThis)) return undefined;
  let uncaught: ((what: string, error: unknown) => void) | undefined;
  // Not through the global, where Firefox logs even an error that is handled.
  const report = (error: unknown) => (uncaught ? uncaught('Uncaught error', error) : reportError(error));
  // Here the global is a getter that costs more than reading the clock.
  const stopwatch = performance;
  const platform = browserPlatform(report, { ...systemClock, now: () => stopwatch.now() });
  return {
    ...platform,
    page: globalThis as unknown as Port,

    // WebKit routes a worker's channel through the page, so a blocked page would stop the worker too.
    taskSource(run) {
      const fallback = new Timer(platform.timers, run);
      const source = platform.taskSource(() => {
        fallback.clear();
        run();
      });
      return {
        request() {
          source.request();
          fallback.set(FALLBACK_MS);
        },
        close() {
          source.close();
          fallback.clear();
        },
      };
    },

    hasDatabase: async (name) => (await indexedDB.databases()).some((each) => each.name === name),

    onUncaught(listener) {
      uncaught = listener;
      const report = (event: Event, what: string, error: unknown) => {
        event.preventDefault();
        listener(what, error);
      };
      addEventListener('error', (event) => report(event, 'Uncaught error', event.error ?? event.message));
      addEventListener('unhandledrejection', (event) => report(event, 'Unhandled rejection', event.reason));
    },

    onClose(listener) {
      const { close } = globalThis;
      globalThis.close = () => {
        listener();
        close();
      };
    },
  };
}
