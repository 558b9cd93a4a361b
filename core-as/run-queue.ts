// A work item group's state, and the queue of each processor.
//
//   WAITING ─ a message, or `schedule` → RUNNABLE ─ `takeGroup` → RUNNING ─ `release` → either
//
// A worker may also claim a waiting group of its own, which is then RUNNING without having been in the queue.
//
// The state shares a word with the mailbox's inbox. So exactly one push finds the group waiting and
// queues it, and a group cannot go back to waiting past a message that it has not seen.

import { placementOf, schedulerOf } from './entry';
import {
  E_FRESH,
  E_INBOX,
  E_LOCAL,
  E_MIGRATION_STATE,
  E_NEXT,
  E_PROCESSOR,
  E_SINCE,
  E_WAITING,
  MOVABLE,
  P_HEAD,
  P_INBOX,
  P_MOVABLE,
  P_THREAD,
  RUNNABLE,
  RUNNING,
  S_MIGRATIONS,
  SHARED,
  STATE_BITS,
  T_PROCESSOR,
  T_RUNNING,
  WAITING,
} from './layout';
import { push, reverse, takeAll } from './list';
import { markBusy, reportBacklog, wakeProcessor } from './parking';
import { depart, place, processorOf } from './placement';
import { get, read, schedulerAt, self, set, swap, write } from './region';
import { offer } from './shared-queue';

/** By whoever made the group runnable. After the push its owner may retire it at any moment. */
export function enqueue(entry: i32): void {
  const placement = placementOf(entry);
  const scheduler = schedulerOf(entry);
  if (placement === SHARED) {
    offer(entry, scheduler);
    return;
  }
  const owner = read(entry + E_PROCESSOR);
  if (placement === MOVABLE) {
    const others = atomic.add<i32>(owner + P_MOVABLE, 1);
    const thread = read(owner + P_THREAD);
    const running = thread === 0 ? 0 : read(thread + T_RUNNING);
    if (others > 0 || (running !== 0 && running !== entry)) reportBacklog(scheduler);
  }
  push(owner + P_INBOX, entry);
  wakeProcessor(owner);
}

/** Makes a waiting group runnable. The caller must know that the entry cannot be retired meanwhile. */
export function schedule(entry: i32): void {
  while (true) {
    const word = read(entry + E_INBOX);
    if ((word & STATE_BITS) !== WAITING) return;
    if (swap(entry + E_INBOX, word, word | RUNNABLE)) break;
  }
  enqueue(entry);
}

/** Whether it lives on the caller's processor. Only the caller can change that. */
export function isOwn(entry: i32): bool {
  return placementOf(entry) !== SHARED && read(entry + E_PROCESSOR) === read(self + T_PROCESSOR);
}

/** The worker's next group, now running; or 0. Newcomers are stamped as runnable `since` then. */
export function takeGroup(since: i32): i32 {
  const processor = read(self + T_PROCESSOR);
  if (processor === 0) return 0;
  let entry = get(processor + P_HEAD);
  if (entry === 0) {
    entry = reverse(takeAll(processor + P_INBOX));
    if (entry === 0) return 0;
    for (let other = entry; other !== 0; other = get(other + E_NEXT)) set(other + E_SINCE, since);
  }
  markBusy(processor);
  set(processor + P_HEAD, get(entry + E_NEXT));
  if (placementOf(entry) === MOVABLE) atomic.sub<i32>(processor + P_MOVABLE, 1);
  atomic.add<i32>(entry + E_INBOX, RUNNING - RUNNABLE);
  return entry;
}

export function requeue(entry: i32): void {
  atomic.sub<i32>(entry + E_INBOX, RUNNING - RUNNABLE);
  enqueue(entry);
}

/**
 * Ends a run. `again` says that the owner has more to do. An owner that leaves a fresh call behind
 * without it is stalled, for example in `onActivate`, and will `schedule` the group itself.
 */
export function release(entry: i32, again: bool): void {
  const hasFresh = get(entry + E_FRESH) !== 0;
  if (again || (placementOf(entry) === SHARED && (hasFresh || get(entry + E_WAITING) !== 0))) requeue(entry);
  else if (hasFresh) atomic.and<i32>(entry + E_INBOX, ~STATE_BITS);
  else if (!swap(entry + E_INBOX, RUNNING, WAITING)) requeue(entry);
}

/** Gives a running group, with its mailbox, to a processor that `place` chose for it. */
export function reassign(entry: i32, target: i32): void {
  const owner = get(entry + E_PROCESSOR);
  const placement = placementOf(entry);
  set(entry + E_LOCAL, 0);
  // In this order: recovery reads the owner processor first, and must not find the group running there.
  atomic.sub<i32>(entry + E_INBOX, RUNNING - RUNNABLE);
  write(entry + E_PROCESSOR, target);
  enqueue(entry);
  depart(owner, placement);
}

/**
 * Moves a running group to the processor of `towardWorkerId`, or to an idle one, or else to the least loaded.
 * False if there is no other.
 */
export function handOver(entry: i32, migrationState: i32, towardWorkerId: i32): bool {
  const target = place(schedulerOf(entry), MOVABLE, true, processorOf(towardWorkerId));
  if (target === 0) return false;
  if (migrationState !== 0) {
    set(entry + E_MIGRATION_STATE, migrationState);
    atomic.add<i32>(schedulerAt(schedulerOf(entry)) + S_MIGRATIONS, 1);
  }
  reassign(entry, target);
  return true;
}
