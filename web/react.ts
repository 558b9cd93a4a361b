import { useState, useSyncExternalStore } from 'react';
import type { Live, LiveState, LiveStore } from './live/live-store.js';

const PENDING = { status: 'pending', value: undefined } as const;
const onServer = () => PENDING;
const NO_STORE = { current: PENDING, subscribe: () => () => {} };

/**
 * `useLive(live(cart).total('EUR'))`. A store made afresh in each render does not subscribe again. With no store
 * yet, as before `start` resolves or on a server, it is 'pending'.
 */
export function useLive<T>(store: Pick<Live<T>, 'current' | 'subscribe'> | undefined): LiveState<T> {
  const source = store ?? NO_STORE;
  // Each component has its own copy of the value. An app's stand-in for a store has only `current`.
  const [component] = useState({});
  const read = () =>
    ((source as Partial<LiveStore>).currentFor?.(component) as LiveState<T>) ?? source.current;
  return useSyncExternalStore<LiveState<T>>(source.subscribe, read, onServer);
}
