import { GrainmillError } from '../base/error.js';
import { aFunction, anObject, checkValue, type Rule } from '../base/options.js';
import type { Filter, FilteredCall, RequestContext } from './types.js';

export type Context = RequestContext;

export const aFilterList: Rule = [
  (value) => Array.isArray(value) && value.every(aFunction[0]),
  'a list of functions',
];

export const anArray: Rule = [Array.isArray, 'an array'];

/** It runs at once, up to the first filter that waits. */
export function runFilters(filters: Filter[], call: FilteredCall, last: () => unknown): Promise<unknown> {
  const from = async (index: number): Promise<unknown> => {
    const filter = filters[index];
    if (filter) return filter(call, () => from(index + 1));
    checkValue('The args that a filter sets', call.args, anArray);
    checkValue('The context that a filter sets', call.context, anObject);
    return last();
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

/** A stream that is not open yet. `close` is called however it ends, since a filter may have dropped one. */
export function whenOpen(
  opening: Promise<unknown>,
  label: string,
  close: () => void,
): AsyncIterableIterator<unknown> {
  let open: AsyncIterator<unknown> | undefined;
  let isOver = false;
  let leave: (nothing?: undefined) => void;
  const opened = new Promise<AsyncIterator<unknown> | undefined>((resolve, reject) => {
    leave = resolve;
    opening
      .then((stream) => {
        open = iteratorOf(stream, label);
        resolve(open);
      })
      .catch(reject);
  });
  opened.catch(close);
  const end = () => {
    isOver = true;
    close();
  };
  const stream: AsyncIterableIterator<unknown> = {
    async next() {
      try {
        const iterator = await opened;
        const step = iterator && !isOver ? await iterator.next() : { done: true, value: undefined };
        if (step.done) end();
        return step as IteratorResult<unknown>;
      } catch (error) {
        if (isOver) return { done: true, value: undefined };
        end();
        throw error;
      }
    },
    async return(value) {
      // First, since a filter's generator that waits for an item cannot return.
      end();
      leave();
      await open?.return?.(value);
      return { done: true, value };
    },
    [Symbol.asyncIterator]: () => stream,
  };
  return stream;
}
