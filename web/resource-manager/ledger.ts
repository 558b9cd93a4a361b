// The manager's records. Planning (ownership.ts, lending.ts) only edits them; delivery.ts then tells the
// schedulers what changed. So no scheduler's code runs in the middle of a plan.

import type { ManagedScheduler, SchedulerPolicy, VirtualProcessorRoot } from './types.js';

/** A root or a subscribed thread. */
export interface Slot {
  thread: number;
  role: 'owned' | 'loan' | 'recalled' | 'subscribed';
  active?: boolean;
  fixed?: boolean;
  /** Ticks until an inactive root counts as idle. Missing until it is first activated. */
  cooling?: number;
  /** What the scheduler holds. Missing until the grant is delivered. */
  root?: VirtualProcessorRoot;
  /** The recall has been delivered. */
  asked?: boolean;
  /** The last notification: busy or idle. */
  crowded?: boolean;
}

/** How many roots a scheduler could keep busy. */
export interface Demand {
  /** The highest reading in each recent tick, newest first. */
  peaks: number[];
  /** The part of the last reading that had no root. */
  waiting: number;
  /** Arrivals minus completions since the last tick. */
  growth: number;
}

/** A registered scheduler. */
export interface Member {
  readonly id: number;
  readonly scheduler: ManagedScheduler;
  readonly policy: SchedulerPolicy;
  readonly slots: Set<Slot>;
  readonly demand: Demand;
  /** How many roots it should own. */
  share: number;
  /** Roots it gave back unasked since the last tick. */
  refusals: number;
  requested?: boolean;
  granted?: boolean;
  /** It called `notifyDemandChanged` and has not been sampled since. */
  notified?: boolean;
  /** An error of its own has been reported. */
  failed?: boolean;
}

export interface Ledger {
  /** The hardware threads: 0, 1, 2 and so on. */
  readonly threads: readonly number[];
  /** Oldest first. Replaced rather than edited, since schedulers come and go during loops over it. */
  members: readonly Member[];
  /** Asks for a decision soon. Never calls a scheduler before it returns. */
  readonly changed: () => void;
  readonly nextRootId: () => number;
}

const SPARE_REFUSALS = 8;

export const slotsOf = (member: Member, role: Slot['role']): Slot[] =>
  [...member.slots].filter((slot) => slot.role === role);

export const rootsOf = (member: Member): Slot[] =>
  [...member.slots].filter((slot) => slot.role !== 'subscribed');

export const threadsOf = (slots: readonly Slot[]): Set<number> => new Set(slots.map((slot) => slot.thread));

/** A scheduler that hands back whatever it gets waits for the next tick, or the two would never stop. */
export const isRefusing = (member: Member): boolean => member.refusals > member.share + SPARE_REFUSALS;

/** How many more roots it can be given now. */
export const roomOf = (member: Member): number =>
  member.requested && !isRefusing(member) ? member.policy.maxConcurrency - rootsOf(member).length : 0;

/** What a recall would disturb: nothing, a parked thread, or running work. */
export const recallCost = (slot: Slot): number => (slot.active ? 2 : slot.cooling === undefined ? 0 : 1);

/** Returns a lookup of how often each thread occurs. */
export function tally(threads: readonly number[]): (thread: number) => number {
  const counts: number[] = [];
  const count = (thread: number) => counts[thread] ?? 0;
  for (const thread of threads) counts[thread] = count(thread) + 1;
  return count;
}

export const subscriptionLevels = (members: readonly Member[]): ((thread: number) => number) =>
  tally(members.flatMap(({ slots }) => [...slots].filter((slot) => slot.active).map((slot) => slot.thread)));

/** The first item with the lowest score. `items` must not be empty. */
export const least = <T>(items: readonly T[], score: (item: T) => number): T =>
  items.reduce((best, item) => (score(item) < score(best) ? item : best));

/** Runs a scheduler's code, so that its failure stays its own. */
export function guarded<T>(member: Member, callback: () => T): T | undefined {
  try {
    return callback();
  } catch (error) {
    if (!member.failed) console.error(`Scheduler ${member.id} threw; its later errors are not shown.`, error);
    member.failed = true;
    return undefined;
  }
}
