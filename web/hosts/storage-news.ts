// What the runtimes of one name tell each other about their storage. Every release must understand the others'
// notices, so a kind is never changed, only added. One that is unknown is ignored, and so are extra items.

import type { StorageChange } from '../storage/types.js';

/** A clear or an import is about to be committed. Its worker holds the lock until that has ended, or it has. */
export type ComingChange = [kind: 'changing', lock: string, change: StorageChange];

export type StorageNews =
  | [...StorageChange, runtimeId?: string]
  | ComingChange
  | [kind: 'due', at: number]
  /** A grain's record may have been made or deleted. */
  | [kind: 'keys']
  /** Asks for any `ComingChange` to be said again, for a worker that has just started. */
  | [kind: 'joined'];

export const storageChannel = (name: string) => JSON.stringify(['grainmill storage', name]);
