import { GrainmillError } from '../base/error.js';
import { aFunction, type Rule } from '../base/options.js';
import type { Filter, FilteredCall, RequestContext } from './types.js';

export type Context = RequestContext;

export const aFilterList: Rule = [
  (value) => Array.isArray(value) && value.every(aFunction[0]),
  'a list of functions',
];

/** It runs at once, up to the first filter that waits. */
export function runFilters(filters: Filter[], call: FilteredCall, last: () => unknown): Promise<unknown> {
  const from = async (index: number): Promise<unknown> => {
    const filter = filters[index];
    return filter ? filter(call, () => from(index + 1)) : last();
  };
  return from(0);
}

/** For what the filters of a stream have given. */
export function iteratorOf(stream: unknown, label: string): AsyncIterator<unknown> {
  const iterator = (stream as AsyncIterable<unknown> | undefined)?.[Symbol.asyncIterator]?.();
  if (iterator) return iterator;
  throw new GrainmillError(
    'INVALID_OPERATION',
    `A filter gave no stream for ${label}. Return what next() gives.`,
  );
}

/** A stream that is not open yet. `close` ends it if its reader leaves before then. */
export function whenOpen(
  opening: Promise<unknown>,
  label: string,
  close: () => void,
): AsyncIterableIterator<unknown> {
  const ended = async () => ({ done: true as const, value: undefined });
  let open: AsyncIterator<unknown> | undefined;
  const opened = opening.then((stream) => {
    open = iteratorOf(stream, label);
    return open;
  });
  let source: Promise<AsyncIterator<unknown>> = opened;
  opened.catch(() => {});
  const stream: AsyncIterableIterator<unknown> = {
    next() {
      const next = source.then((iterator) => iterator.next());
      source = source.catch(() => ({ next: ended }));
      return next;
    },
    async return(value) {
      source = Promise.resolve({ next: ended });
      if (open) await open.return?.(value);
      close();
      return { done: true, value };
    },
    [Symbol.asyncIterator]: () => stream,
  };
  return stream;
}
