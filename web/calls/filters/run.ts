import { anArray, anObject, checkValue } from '../../base/options.js';
import type { Filter, FilteredCall } from '../types.js';

/** It runs at once, up to the first filter that waits. */
export function runFilters(filters: Filter[], call: FilteredCall, last: () => unknown): Promise<unknown> {
  // Not async, which would put a new promise and three microtasks between a filter and the next.
  const from = (index: number): Promise<unknown> => {
    try {
      const filter = filters[index];
      if (filter) return Promise.resolve(filter(call, () => from(index + 1)));
      checkValue('The args that a filter sets', call.args, anArray);
      checkValue('The context that a filter sets', call.context, anObject);
      return Promise.resolve(last());
    } catch (error) {
      return Promise.reject(error);
    }
  };
  return from(0);
}
