// A call that joins a grain to a transaction stays open until the outcome, and is the way between the two grains.
// Down it goes one number, as the count of items that a stream's reader has taken would. Up it go items. So it
// crosses workers and tabs as any call does, and either end hears when the other is lost.

import type { StorageCommit } from '../storage/provider.js';

// Down. A call that is cancelled instead says that the outcome is not known.
export const PREPARE = 1;
export const COMMITTED = 2;
export const UNDONE = 3;
/** Undone because a check has failed, so any of the grains may hold what is no longer stored. */
export const STALE = 4;
export const UNKNOWN = 5;
export type Verdict = typeof COMMITTED | typeof UNDONE | typeof STALE | typeof UNKNOWN;

// In a circle of transactions that wait for each other, the youngest waits for an older one, and an older one waits
// for it. A circle that goes through an ordinary request shows only as a long wait. So a transaction gives way when
// its worst wait and the strongest claim on its grains add up to `GIVE_WAY`.
export const WAITS_FOR_OLDER = 1;
export const WAITS_LONG = 2;
export const WANTED = 1;
export const WANTED_BY_OLDER = 2;
export const GIVE_WAY = 3;

/** `awaited` is the label of the grain with that wait. */
export type News = [wait: number, claim: number, awaited?: string];

/** Up. */
export type Item =
  /** It waits for its grain. */
  | [kind: 'queued', wait: number]
  /** It has started. For the call that has joined its grain, this is also how that grain and those below it stand. */
  | [kind: 'news', ...News]
  | [kind: 'done', result: unknown]
  | [kind: 'prepared', share: StorageCommit];
