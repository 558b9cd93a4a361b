import { setTimeout } from 'node:timers/promises';

export const LATE = Symbol('late');

/** What `work` gives, or LATE when it takes longer than `ms`. */
export async function within<T>(ms: number, work: Promise<T>): Promise<T | typeof LATE> {
  const done = new AbortController();
  try {
    return await Promise.race([work, setTimeout(ms, LATE, { signal: done.signal })]);
  } finally {
    done.abort();
  }
}
