// `runtime.map`. Inputs are read only as their tasks can start, so a long or endless source takes little memory.

import { watchAbort } from '../../base/abort-listeners.js';
import { GrainmillError } from '../../base/error.js';
import { Fifo } from '../../base/fifo.js';
import { anInteger, checkOptions, checkValue, type Rule } from '../../base/options.js';
import { after, type BatchOutcome, Pack, unpack } from '../../calls/batch.js';
import { taskRules } from '../../calls/endpoint.js';
import type { TaskOptions } from '../../calls/types.js';
import { Timer } from '../../platform/timer-queue.js';
import { methodOf } from '../../protocol/manifest.js';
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
/** Of the tasks that are out, each worker's share goes in this many calls, which then take 2 ms each. */
const BATCHES_PER_WORKER = 4;
/** Fewer gain nothing. */
const SMALLEST_BATCH = 4;

type Inputs = Iterable<unknown> | AsyncIterable<unknown>;
type Result = { isDone: boolean; value: unknown };
type Run = (args: unknown, options: TaskOptions) => unknown;

const anIterable: Rule = [
  (value) => Symbol.iterator in Object(value) || Symbol.asyncIterator in Object(value),
  'an iterable, or an async one',
];

/** For each runtime, by task and scheduler: the limit at which the latest map ended, if it was sending batches. */
const limits = new WeakMap<PageEndpoint, Map<string, number>>();

/** How many tasks keep the workers busy, and how many of them go in one call. */
function pace({ platform, settings, setup }: PageEndpoint, known: number | undefined, scheduler = 'default') {
  const { manager, options } = setup;
  const { minConcurrency = 0, maxConcurrency = Infinity } = options.schedulers?.[scheduler] ?? {};
  const workers = Math.max(Math.min(manager.hardwareThreads, maxConcurrency), minConcurrency);
  const least = TASKS_PER_WORKER * (settings.isolated ? workers : 1);
  let [since, ended, isFirst] = [platform.pacing.now(), 0, known === undefined];
  return {
    least,
    limit: known ?? least,
    batches: (least / TASKS_PER_WORKER) * BATCHES_PER_WORKER,
    noteEnded(count: number) {
      const tookMs = platform.pacing.now() - since;
      ended += count;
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

export async function* map(
  endpoint: PageEndpoint,
  task: string,
  run: Run,
  inputs: Inputs,
  options: MapOptions = {},
) {
  checkValue('The inputs of map', inputs, anIterable);
  checkOptions('options', options, { ...taskRules, concurrency: anInteger(1) });
  const { concurrency, signal, ...rest } = options;
  signal?.throwIfAborted();
  const ending = new AbortController();
  const taskOptions = { ...rest, signal: ending.signal };
  const known = limits.get(endpoint) ?? new Map<string, number>();
  const name = `${task} ${rest.scheduler}`;
  limits.set(endpoint, known);
  /** A filter, a timeout and `concurrency` are about single tasks. */
  let mayBatch = !endpoint.outgoingFilters && rest.timeoutMs === undefined && !concurrency;
  const window = concurrency
    ? { least: concurrency, limit: concurrency, batches: 1, noteEnded() {} }
    : pace(endpoint, mayBatch ? known.get(name) : undefined, rest.scheduler);
  const isAsync = Symbol.asyncIterator in Object(inputs);
  const source = (inputs as AsyncIterable<unknown>)[
    isAsync ? Symbol.asyncIterator : (Symbol.iterator as never)
  ]();
  const unread = new Fifo<Result>();
  /** Inputs that have been read and not sent. */
  let gathered: { pack: Pack; results: Result[] } | undefined;
  /** Those do not wait for a source that is slow. */
  const gathering = new Timer(endpoint.platform.pacing, flush);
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

  function finish(results: Result[], values: unknown[]): void {
    values.forEach((value, index) => {
      const result = results[index] as Result;
      result.isDone = true;
      result.value = value;
    });
    running -= values.length;
    window.noteEnded(values.length);
    if (unread.peek()?.isDone) wake?.();
    else fill();
  }

  function sendBatch(inputs: Uint8Array, results: Result[]): void {
    const { caller, codec } = endpoint;
    const target = endpoint.tasksOf(rest.scheduler ?? 'default');
    const sending = { ...taskOptions, isBatch: true };
    const answer = caller.call(target, methodOf(target.type, task), [inputs], sending);
    const receive = ([packed, hasFailed, last]: BatchOutcome) => {
      const values = [...unpack(packed, codec)];
      if (hasFailed === false) values.push(last);
      if (hasFailed !== undefined) mayBatch = false;
      if (hasFailed) fail(last);
      // The rest go in batches as long as the part that has run.
      const size = hasFailed === undefined ? values.length : 1;
      let at = 0;
      for (let first = values.length; first < results.length && !failure; first += size) {
        const start = at || after(inputs, 0, first);
        const part = results.slice(first, first + size);
        at = after(inputs, start, part.length);
        sendBatch(inputs.slice(start, at), part);
      }
      finish(results, values);
    };
    const failBatch = (error: unknown) => {
      // The index is that of `last` in a `BatchOutcome`.
      if (error instanceof GrainmillError) error.message = error.message.replace('result[2]', 'result');
      fail(error);
    };
    (answer as Promise<BatchOutcome>).then(receive).catch(failBatch);
  }

  function flush(): void {
    if (gathered?.results.length && !failure) sendBatch(gathered.pack.bytes, gathered.results);
    gathered = undefined;
    gathering.clear();
  }

  function batchSize(): number {
    const size = Math.floor(window.limit / window.batches);
    return mayBatch && size >= SMALLEST_BATCH ? size : 1;
  }

  /** False if the input must have a call to itself. */
  function gather(args: unknown, result: Result): boolean {
    if (batchSize() === 1 || !Array.isArray(args)) return false;
    gathered ??= { pack: new Pack(), results: [] };
    mayBatch = gathered.pack.add(args, 'arguments', endpoint.codec);
    // It may be large, and the limit was not found with such inputs.
    if (!mayBatch) window.limit = window.least;
    else if (gathered.results.push(result) >= batchSize()) flush();
    else if (isAsync && !gathering.isSet) gathering.set(0);
    return mayBatch;
  }

  function begin({ done, value: args }: IteratorResult<unknown>): void {
    state = done ? 'ended' : 'open';
    if (done) flush();
    if (done || failure) return void wake?.();
    const result = { isDone: false, value: undefined };
    if (!gather(args, result)) {
      flush();
      const answer = run(args, taskOptions) as Promise<unknown>;
      if (!answer.then)
        throw new GrainmillError(
          'INVALID_OPTION',
          'map takes no task that is a generator. Read that with run.',
        );
      answer.then((value) => finish([result], [value]), fail);
    }
    running++;
    unread.push(result);
  }

  function fill(): void {
    const most = window.limit * (wake ? MOST_UNREAD : 1);
    try {
      while (state === 'open' && !failure) {
        // A batch is begun only when there is room for all of it.
        const more = gathered ? 0 : batchSize() - 1;
        if (running + more >= window.limit || unread.length + more >= most) break;
        state = 'reading';
        const step = source.next();
        if (isAsync) Promise.resolve(step).then(begin).then(fill, fail);
        else begin(step as unknown as IteratorResult<unknown>);
      }
      if (state !== 'reading') flush();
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
    if (batchSize() > 1) known.set(name, window.limit);
    else known.delete(name);
    fail(undefined);
    flush();
    // A source that is still being read may never answer, and its `return` would wait for that.
    const closing = state !== 'ended' && Promise.resolve(source.return?.());
    if (state === 'open') await closing;
    else if (closing) closing.catch(() => {});
  }
}
