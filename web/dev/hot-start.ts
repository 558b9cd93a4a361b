// `start` under a dev server. The app holds one runtime object, and behind it one real runtime after another.

import type { Untyped } from '../calls/types.js';
import { listen, post } from '../hosts/control.js';
import { launchInBrowser } from '../hosts/page/start.js';
import { deferredStorage } from '../hosts/page/storage.js';
import type { HostedApp, Runtime, StartOptions } from '../hosts/types.js';
import type { TraceEvent } from '../trace/types.js';
import { type Generation, Switchboard } from './hot-swap.js';

type Trace = { listener: (events: TraceEvent[]) => void; end: () => Promise<void> };

class HotRuntime {
  readonly runtime: Runtime<HostedApp>;
  #options: StartOptions;
  readonly #switchboard: Switchboard;
  readonly #traces = new Set<Trace>();
  /** Replacements, and the stop, one after another. */
  #latest: Promise<unknown> = Promise.resolve();
  #replacing = 0;
  isStopped = false;

  constructor(options: StartOptions, first: Generation, onStop: () => void) {
    const switchboard = new Switchboard(first);
    const current = () => switchboard.current.runtime;
    const settled = async () => {
      await this.#latest;
      return current();
    };
    const storage = deferredStorage(() =>
      this.#replacing > 0 ? settled().then((each) => each.storage) : current().storage,
    );
    this.#options = options;
    this.#switchboard = switchboard;
    this.runtime = {
      ...first.runtime,
      grain: (type, key) => current().grain(type, key),
      run: (task, args, taskOptions) => current().run(task, args, taskOptions),
      map: (task, inputs, mapOptions) => first.map(this.runtime, task, inputs, mapOptions) as never,
      inspect: async () => (await settled()).inspect(),
      storage: {
        ...storage,
        async clear(...more) {
          await storage.clear(...more);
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
        this.isStopped = true;
        onStop();
        return switchboard.isSwapping
          ? settled().then((each) => each.stop(stopOptions))
          : current().stop(stopOptions);
      },
    };
  }

  /** Rejects, and leaves the old workers at work, if the new ones do not start. */
  replace(newOptions?: StartOptions): Promise<void> {
    const replace = async () => {
      if (this.isStopped) return;
      this.#options = newOptions ?? this.#options;
      const options = this.#options;
      const worker = () => this.#prepare(options.worker(), ended);
      const next = await launchInBrowser({ ...options, worker });
      if (this.isStopped) return next.runtime.stop();
      for (const trace of this.#traces) trace.end = next.runtime.trace(trace.listener);
      await this.#switchboard.swap(next);
    };
    this.#replacing++;
    const replaced = this.#latest.then(replace).finally(() => this.#replacing--);
    const ended: Promise<void> = replaced.catch(() => {});
    this.#latest = ended;
    return replaced;
  }

  /** A grain waits for its state until the workers before these have gone. */
  #prepare(worker: Worker, swapped: Promise<void>): Worker {
    const { carried } = this.#switchboard;
    listen(worker, {
      hosted: () => post(worker, 'replacing', null),
      bring: async (label) => {
        await swapped;
        post(worker, 'carried', [label, carried.get(label)]);
        carried.delete(label);
      },
    });
    return worker;
  }
}

interface Started {
  readonly name: string | undefined;
  readonly hot: Promise<HotRuntime>;
  /** The URLs of the modules that called `start`, from the innermost. */
  callers: string[];
}

/** Those that have not failed or been stopped. */
const running = new Set<Started>();

const fileOf = (url = '') => url.replace(/\?.*/, '');

/** Vite gives a module a new query each time that it runs it again. WebKit leaves queries out of stacks. */
const latestUrls = new Map<string, string>();

function noteLoads(entries: PerformanceEntryList): void {
  for (const { name } of entries) if (/[?&]t=\d{13}\b/.test(name)) latestUrls.set(fileOf(name), name);
}

const loads = new PerformanceObserver((list) => noteLoads(list.getEntries()));
loads.observe({ type: 'resource' });

function callingModules(): string[] {
  noteLoads(loads.takeRecords());
  const urls = new Error().stack?.match(/https?:\/\/\S+?(?=:\d+:\d+\)?$)/gm) ?? [];
  return urls.filter((url) => url !== urls[0]).map((url) => latestUrls.get(fileOf(url)) ?? url);
}

const isRunAgain = (before: string[], now: string[]) =>
  fileOf(before[0]) === fileOf(now[0]) &&
  now.some((url) => !before.includes(url) && before.some((old) => fileOf(old) === fileOf(url)));

const keepOldCode = (error: Error) =>
  console.error('grainmill: the workers keep their old code. %s', error.message);

export async function start<A extends HostedApp = Untyped>(options: StartOptions): Promise<Runtime<A>> {
  const callers = callingModules();
  const name = options?.name;
  const earlier = [...running].find((each) => each.name === name && isRunAgain(each.callers, callers));
  if (earlier) {
    earlier.callers = callers;
    const hot = await earlier.hot.catch(() => undefined);
    await hot?.replace(options).catch((error) => {
      if (error.code !== 'START_FAILED') throw error;
      keepOldCode(error);
    });
    // The earlier run's clean-up may have stopped it meanwhile.
    if (hot && !hot.isStopped) return hot.runtime as Runtime<Untyped>;
  }
  const forget = () => running.delete(started);
  const hot = launchInBrowser(options).then((first) => new HotRuntime(options, first, forget));
  const started: Started = { name, hot, callers };
  running.add(started);
  hot.catch(forget);
  return (await hot).runtime as Runtime<Untyped>;
}

/** For an edit to a worker's code. */
export function replaceWorkers(): void {
  for (const { hot } of running)
    hot.then(
      (each) => each.replace().catch(keepOldCode),
      () => {},
    );
}
