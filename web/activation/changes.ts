// When a grain may have changed, for the live values that wait for that.

import type { Cause } from '../calls/calling-activation.js';

/**
 * An activation has one from the first run of a live value on. While such a run is under way, it is the cause of
 * the code that belongs to no known request, since that may be the run's.
 */
export class Changes implements Cause {
  awaits = 0;
  turns = 0;
  /** It wraps at 32 bits. */
  count = 0;
  /** How many requests have started that may change the grain. */
  begun = 0;
  /** Running requests that are runs of live values. */
  liveRuns = 0;
  #watchers = new Set<() => void>();
  readonly #onUnwatched: () => void;

  constructor(onUnwatched: () => void) {
    this.#onUnwatched = onUnwatched;
  }

  get isWatched(): boolean {
    return this.#watchers.size > 0;
  }

  note(): void {
    this.count = (this.count + 1) | 0;
    this.wakeWatchers();
  }

  /**
   * A turn may outlast the request that caused it. One that may be a live value's must not count, or that would
   * never rest. While a writer runs, its end counts.
   */
  noteTurn(cause: (Cause & { isReadOnly?: boolean }) | undefined, hasWriter: boolean): void {
    if (cause && (hasWriter || (cause === this ? this.liveRuns > 0 : cause.isReadOnly))) return;
    this.note();
  }

  wakeWatchers(): void {
    const watchers = this.#watchers;
    if (watchers.size === 0) return;
    this.#watchers = new Set();
    for (const onChange of watchers) onChange();
  }

  /** Calls `onChange` once, at the next change or when the activation ends. Returns what undoes that. */
  watch(onChange: () => void): () => void {
    this.#watchers.add(onChange);
    return () => {
      if (this.#watchers.delete(onChange)) this.#onUnwatched();
    };
  }
}
