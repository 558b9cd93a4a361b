import { aFunction, checkValue } from '../base/options.js';

const AWAITABLE = Symbol();

/** A callback whose result, or error, goes back to the grain. It lasts as long as the call that carries it. */
export function awaitable<P extends unknown[], R>(
  callback: (...args: P) => R,
): (...args: P) => Promise<Awaited<R>> {
  checkValue("awaitable's callback", callback, aFunction);
  return markAwaitable(async (...args: P) => callback(...args)) as never;
}

export const markAwaitable = <F extends object>(callback: F): F =>
  Object.assign(callback, { [AWAITABLE]: true });

export const isAwaitable = (callback: object): boolean => AWAITABLE in callback;
