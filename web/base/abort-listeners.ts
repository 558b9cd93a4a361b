// One listener per signal, however many calls share it: browsers take longer to add each further one.

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

function onAbort(this: AbortSignal): void {
  for (const watcher of watchers.get(this) ?? []) watcher();
  // The signal may outlive all that they hold.
  watchers.delete(this);
}

/** Returns the function that stops watching. */
export function watchAbort(signal: AbortSignal, watcher: () => void): () => void {
  const all = watchers.get(signal) ?? new Set();
  if (all.size === 0) {
    watchers.set(signal, all);
    signal.addEventListener('abort', onAbort);
  }
  all.add(watcher);
  return () => {
    if (all.delete(watcher) && all.size === 0) signal.removeEventListener('abort', onAbort);
  };
}
