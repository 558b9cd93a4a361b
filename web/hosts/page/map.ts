// `runtime.map`. Inputs are read only as their tasks can start, so a long or endless source takes little memory.

import { watchAbort } from '../../base/abort-listeners.js';
import { GrainmillError } from '../../base/error.js';
import { Fifo } from '../../base/fifo.js';
import { anInteger, checkOptions, checkValue, type Rule } from '../../base/options.js';
import { taskRules } from '../../calls/endpoint.js';
import type { TaskOptions } from '../../calls/types.js';
import type { PageEndpoint } from '../pool/page-endpoint.js';
import type { MapOptions } from '../types.js';

/** One task runs on each worker, and one waits for it. */
const TASKS_PER_WORKER = 2;
/** Of quick tasks, as many are out as end in this long, so that the workers do not wait for the page. */
const AHEAD_MS = 8;
const MOST_AHEAD = 1024;
/** A clock may be as coarse as this. */
const SHORTEST_MS = 0.1;
/** While the oldest task keeps the reader waiting, the later ones go on until this many times the limit are unread. */
const MOST_UNREAD = 8;

type Inputs = Iterable<unknown> | AsyncIterable<unknown>;
type Run = (args: unknown, options: TaskOptions) => unknown;

const anIterable: Rule = [
  (value) => Symbol.iterator in Object(value) || Symbol.asyncIterator in Object(value),
  'an iterable, or an async one',
];

/** How many tasks keep the workers busy. */
function pace({ platform, settings, setup }: PageEndpoint, scheduler = 'default') {
  const { manager, options } = setup;
  const { minConcurrency = 0, maxConcurrency = Infinity } = options.schedulers?.[scheduler] ?? {};
  const workers = Math.max(Math.min(manager.hardwareThreads, maxConcurrency), minConcurrency);
  const least = TASKS_PER_WORKER * (settings.isolated ? workers : 1);
  let [since, ended, isFirst] = [platform.pacing.now(), 0, true];
  return {
    limit: least,
    noteEnded() {
      const tookMs = platform.pacing.now() - since;
      ended++;
      // At first the rate so far will do. Later, two slow tasks that end together must not pass for quick ones.
      if (isFirst || tookMs > AHEAD_MS)
        this.limit = Math.min(
          Math.max(least, (ended * AHEAD_MS) / Math.max(tookMs, SHORTEST_MS)),
          MOST_AHEAD,
        );
      if (tookMs > AHEAD_MS) [since, ended, isFirst] = [since + tookMs, 0, false];
    },
  };
}

export async function* map(endpoint: PageEndpoint, run: Run, inputs: Inputs, options: MapOptions = {}) {
  checkValue('The inputs of map', inputs, anIterable);
  checkOptions('options', options, { ...taskRules, concurrency: anInteger(1) });
  const { concurrency, signal, ...rest } = options;
  signal?.throwIfAborted();
  const ending = new AbortController();
  const taskOptions = { ...rest, signal: ending.signal };
  const window = concurrency ? { limit: concurrency, noteEnded() {} } : pace(endpoint, rest.scheduler);
  const isAsync = Symbol.asyncIterator in Object(inputs);
  const source = (inputs as AsyncIterable<unknown>)[
    isAsync ? Symbol.asyncIterator : (Symbol.iterator as never)
  ]();
  const unread = new Fifo<{ isDone: boolean; value: unknown }>();
  let running = 0;
  let state = 'open' as 'open' | 'reading' | 'ended';
  let failure: { error: unknown } | undefined;
  /** Set while the reader waits. */
  let wake: (() => void) | undefined;

  function fail(error: unknown): void {
    failure ??= { error };
    ending.abort(null);
    wake?.();
  }

  function begin({ done, value: args }: IteratorResult<unknown>): void {
    state = done ? 'ended' : 'open';
    if (done || failure) return void wake?.();
    const result = { isDone: false, value: undefined as unknown };
    const answer = run(args, taskOptions) as Promise<unknown>;
    if (!answer.then)
      throw new GrainmillError(
        'INVALID_OPTION',
        'map takes no task that is a generator. Read that with run.',
      );
    running++;
    unread.push(result);
    answer.then((value) => {
      result.isDone = true;
      result.value = value;
      running--;
      window.noteEnded();
      if (result === unread.peek()) wake?.();
      else fill();
    }, fail);
  }

  function fill(): void {
    const most = window.limit * (wake ? MOST_UNREAD : 1);
    try {
      while (state === 'open' && !failure && running < window.limit && unread.length < most) {
        state = 'reading';
        const step = source.next();
        if (isAsync) Promise.resolve(step).then(begin).then(fill, fail);
        else begin(step as unknown as IteratorResult<unknown>);
      }
    } catch (error) {
      fail(error);
    }
  }

  const unwatch = signal && watchAbort(signal, () => fail(signal.reason));
  try {
    for (;;) {
      signal?.throwIfAborted();
      const oldest = unread.peek();
      if (oldest?.isDone) {
        unread.shift();
        fill();
        yield oldest.value;
      } else if (failure) throw failure.error;
      else if (!oldest && state === 'ended') return;
      else {
        await new Promise<void>((resolve) => {
          wake = resolve;
          fill();
        });
        wake = undefined;
      }
    }
  } finally {
    unwatch?.();
    fail(undefined);
    // A source that is still being read may never answer, and its `return` would wait for that.
    const closing = state !== 'ended' && Promise.resolve(source.return?.());
    if (state === 'open') await closing;
    else if (closing) closing.catch(() => {});
  }
}
