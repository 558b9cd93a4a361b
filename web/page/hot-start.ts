// `start` under a dev server. The app holds one runtime object, and behind it one real runtime after another.

import type { Untyped } from '../calls/types.js';
import { listen, post } from '../protocol/control.js';
import type { TraceEvent } from '../trace/types.js';
import { type Generation, Switchboard } from './hot-swap.js';
import { launchInBrowser } from './start.js';
import type { HostedApp, Runtime, StartOptions } from './types.js';

type Trace = { listener: (events: TraceEvent[]) => void; end: () => Promise<void> };

class HotRuntime {
  readonly runtime: Runtime<HostedApp>;
  options: StartOptions;
  readonly #switchboard: Switchboard;
  readonly #traces = new Set<Trace>();
  /** Replacements, and the stop, one after another. */
  #latest: Promise<unknown> = Promise.resolve();
  #isStopped = false;

  constructor(options: StartOptions, first: Generation, onStop: () => void) {
    const switchboard = new Switchboard(first);
    const current = () => switchboard.current.runtime;
    const settled = async () => {
      await this.#latest;
      return current();
    };
    this.options = options;
    this.#switchboard = switchboard;
    this.runtime = {
      ...first.runtime,
      grain: (type, key) => current().grain(type, key),
      run: (task, args, taskOptions) => current().run(task, args, taskOptions),
      inspect: async () => (await settled()).inspect(),
      storage: {
        async *keys(type, keyOptions) {
          yield* (await settled()).storage.keys(type, keyOptions);
        },
        async *export() {
          yield* (await settled()).storage.export();
        },
        import: async (grains) => (await settled()).storage.import(grains),
        async clear() {
          await (await settled()).storage.clear();
          switchboard.carried.clear();
        },
      },
      trace: (listener) => {
        const trace = { listener, end: current().trace(listener) };
        this.#traces.add(trace);
        return () => {
          this.#traces.delete(trace);
          return trace.end();
        };
      },
      stop: (stopOptions) => {
        this.#isStopped = true;
        onStop();
        return switchboard.isSwapping
          ? settled().then((each) => each.stop(stopOptions))
          : current().stop(stopOptions);
      },
    };
  }

  /** Rejects, and leaves the old workers at work, if the new ones do not start. */
  replace(): Promise<void> {
    const replace = async () => {
      if (this.#isStopped) return;
      const { options } = this;
      const next = await launchInBrowser({ ...options, worker: () => this.#prepare(options.worker()) });
      if (this.#isStopped) return next.runtime.stop();
      for (const trace of this.#traces) trace.end = next.runtime.trace(trace.listener);
      await this.#switchboard.swap(next);
    };
    const replaced = this.#latest.then(replace);
    this.#latest = replaced.catch(() => {});
    return replaced;
  }

  #prepare(worker: Worker): Worker {
    const { carried } = this.#switchboard;
    listen(worker, {
      hosted: () => post(worker, 'replacing', null),
      bring: async (label) => {
        await this.#latest;
        post(worker, 'carried', [label, carried.get(label)]);
        carried.delete(label);
      },
    });
    return worker;
  }
}

/** Those that have not been stopped, each with the URL of the module that started it. */
const running = new Map<HotRuntime, string>();

/** Vite gives a module a new query each time that it runs it again. */
function callingModule(): string {
  const urls = new Error().stack?.match(/https?:\/\/[^\s)]+?(?=:\d+:\d+)/g) ?? [];
  return urls.find((url) => url !== urls[0]) ?? '';
}

export async function start<A extends HostedApp = Untyped>(options: StartOptions): Promise<Runtime<A>> {
  const caller = callingModule();
  const isEarlierRun = (url: string) => url !== caller && url.split('?')[0] === caller.split('?')[0];
  const [earlier] =
    [...running].find(([hot, url]) => isEarlierRun(url) && hot.options.name === options?.name) ?? [];
  const hot: HotRuntime =
    earlier ?? new HotRuntime(options, await launchInBrowser(options), () => running.delete(hot));
  running.set(hot, caller);
  hot.options = options;
  await earlier?.replace();
  return hot.runtime as Runtime<Untyped>;
}

/** For an edit to a worker's code. */
export function replaceWorkers(): void {
  for (const hot of running.keys())
    hot
      .replace()
      .catch((error) => console.error('grainmill: the workers keep their old code. %s', error.message));
}
