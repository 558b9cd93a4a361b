// The page takes over from a worker that is fenced and out of the core (see guard.ts).

import { emptyCaches } from './allocator';
import { writeOffNearCalls } from './counters';
import { retire } from './directory';
import { placementOf, schedulerOf } from './entry';
import {
  AWAKE,
  AWAKE_THREADS,
  E_CHAIN,
  E_INBOX,
  E_LOCAL,
  E_MIGRATION_STATE,
  E_PROCESSOR,
  ENDED,
  FENCED,
  GONE,
  LOST,
  M_NEXT,
  P_SCHEDULER,
  P_STALLED,
  P_THREAD,
  PRIVATE,
  RUNNING,
  SHARED,
  STATE_BITS,
  T_GUARD,
  T_ID,
  T_PROCESSOR,
  T_SIGNAL,
  T_STARTED,
  UNSERVED,
} from './layout';
import { lock } from './lock';
import { peekFresh, peekWaiting, start } from './mailbox';
import { searchAgain } from './parking';
import { depart, place } from './placement';
import { bucketCount, buckets, get, read, self, set, threadOf, write } from './region';
import { dropReply, giveReply, peekReply, removeStarted } from './replies';
import { reassign, release, requeue, schedule, takeGroup } from './run-queue';
import { takeShared, withdrawRefusal } from './shared-queue';

/** Also ends the thread's wait: one that is still pending can keep a Safari worker alive. */
export function endThread(workerId: i32): void {
  const thread = threadOf(workerId);
  if (atomic.xchg<i32>(thread + T_SIGNAL, ENDED) === AWAKE) atomic.sub<i32>(AWAKE_THREADS, 1);
  atomic.notify(thread + T_SIGNAL, -1);
}

function isRunning(entry: i32): bool {
  return (read(entry + E_INBOX) & STATE_BITS) === RUNNING;
}

/** Every group gets one more visit, which serves its calls or else retires it. */
function recoverEntries(processor: i32): i32 {
  let forgotten = 0;
  for (let bucket = buckets; bucket < buckets + bucketCount * 4; bucket += 4) {
    if (read(bucket) === 0) continue;
    const head = lock(bucket);
    for (let entry = head; entry !== 0; entry = get(entry + E_CHAIN)) {
      if (placementOf(entry) === SHARED) {
        withdrawRefusal(entry, processor);
        if (isRunning(entry) && read(entry + E_PROCESSOR) === processor) requeue(entry);
        else schedule(entry);
      } else if (read(entry + E_PROCESSOR) === processor) {
        if (get(entry + E_LOCAL) !== 0) {
          set(entry + E_LOCAL, forgotten);
          forgotten = entry;
        }
        if (isRunning(entry)) requeue(entry);
        else schedule(entry);
      }
    }
    write(bucket, head);
  }
  return forgotten;
}

/**
 * Fails the worker's started calls and readies its processor for another worker. Returns the entries
 * that had an activation, linked through E_LOCAL, which the caller must clear.
 */
export function recover(workerId: i32): i32 {
  const thread = threadOf(workerId);
  write(thread + T_ID, GONE);
  write(thread + T_GUARD, FENCED);
  endThread(workerId);
  const processor = atomic.xchg<i32>(thread + T_PROCESSOR, 0);
  let forgotten = 0;
  if (processor !== 0) {
    write(processor + P_STALLED, 1);
    write(processor + P_THREAD, 0);
    writeOffNearCalls(thread, read(processor + P_SCHEDULER));
    forgotten = recoverEntries(processor);
  }
  let call = atomic.xchg<i32>(thread + T_STARTED, 0);
  while (call !== 0) {
    const next = get(call + M_NEXT);
    giveReply(call, LOST);
    call = next;
  }
  for (let reply = peekReply(thread); reply !== 0; reply = peekReply(thread)) {
    if (reply > 0) dropReply(thread);
  }
  emptyCaches(thread);
  return forgotten;
}

function failCalls(entry: i32): void {
  while (true) {
    let call = peekWaiting(entry);
    if (call === 0) call = peekFresh(entry);
    if (call === 0) break;
    if (!start(entry, call)) continue;
    removeStarted(call);
    giveReply(call, UNSERVED);
  }
  if (get(entry + E_MIGRATION_STATE) !== 0 || !retire(entry)) release(entry, false);
}

/**
 * For a stalled processor whose worker could not be started. The page stands in for that worker: it
 * passes each group to a healthy processor, or else fails its calls, as it does those of the
 * scheduler's queue if `sharedToo`.
 */
export function evacuate(processor: i32, sharedToo: bool): void {
  write(self + T_PROCESSOR, processor);
  for (let entry = takeGroup(0); entry !== 0; entry = takeGroup(0)) {
    const placement = placementOf(entry);
    const target = placement === PRIVATE ? 0 : place(schedulerOf(entry), placement, false, 0);
    if (target !== 0 && read(target + P_STALLED) === 0) {
      reassign(entry, target);
    } else {
      if (target !== 0) depart(target, placement);
      failCalls(entry);
    }
  }
  searchAgain();
  if (sharedToo) for (let entry = takeShared(); entry !== 0; entry = takeShared()) failCalls(entry);
  write(self + T_PROCESSOR, 0);
}
