// Which requests may be in flight together in one activation.

import { type Access, FREE, ORDINARY, READ_ONLY } from '../protocol/manifest.js';

/** The requests in flight. */
export interface InFlight {
  writers: number;
  readers: number;
  free: number;
}

/**
 * `isBehind` says that an ordinary or read-only request waits ahead. Those start strictly in order,
 * so a reader never passes a waiting writer, and a writer cannot starve.
 */
export function admits(inFlight: InFlight, access: Access, isBehind: boolean): boolean {
  if (access === FREE) return true;
  if (isBehind || inFlight.writers > 0) return false;
  return access === READ_ONLY || inFlight.readers === 0;
}

export function count(inFlight: InFlight, access: Access, change: 1 | -1): void {
  if (access === ORDINARY) inFlight.writers += change;
  else if (access === READ_ONLY) inFlight.readers += change;
  else inFlight.free += change;
}
