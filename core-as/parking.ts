// The wake-up protocol. Both halves use sequentially consistent atomics.
//
//   To park:  1. store PARKED in the thread's signal   2. check every queue again   3. waitAsync
//   To wake:  1. publish the work                      2. swap PARKED for AWAKE     3. notify
//
// Either the parker's check sees the work, or the waker's swap sees PARKED. Only the waker that wins
// the swap notifies, so a batch of calls pays for one wake-up.
//
// With more threads than cores, a wake-up takes a core from a thread that has work, and mostly for a single call. So a
// thread that parks then first takes a nap: a wait with a short time limit. While the cores stay taken, its waker skips
// step 3 and leaves it owed. Work gathers for it until some thread parks and passes on its core, or the time is up.
//
// Rejected: a blocking wait, which would starve the worker's timers and fetches; notifying on every
// push, which costs a system call each; and waking one worker for shared work, since a parked worker
// may be deep in a fetch continuation.

import {
  AWAKE,
  AWAKE_THREADS,
  CLOSED,
  MAX_THREADS,
  OWED_THREADS,
  P_ACTIVE,
  P_HEAD,
  P_INBOX,
  P_OWNERSHIP,
  P_SCHEDULER,
  P_STALLED,
  P_THREAD,
  PARKED,
  S_HEAD,
  S_INBOX,
  S_MUTED,
  S_VERSION,
  T_HEAD,
  T_IDLE,
  T_INBOX,
  T_INTERRUPT,
  T_IS_OWED,
  T_NAPS_FROM,
  T_PROCESSOR,
  T_SIGNAL,
  THREADS,
} from './layout';
import { capacity, get, read, schedulerAt, self, selfId, swap, threadOf, write } from './region';

/** The version of the scheduler's queue in which this worker found nothing for itself. */
let searchedVersion = 0;
let hasSearched = false;

export function searchedInVain(version: i32): void {
  searchedVersion = version;
  hasSearched = true;
}

export function searchAgain(): void {
  hasSearched = false;
}

export function hasSharedWork(processor: i32): bool {
  if (read(processor + P_OWNERSHIP) === CLOSED) return false;
  return !hasSearched || read(schedulerAt(get(processor + P_SCHEDULER)) + S_VERSION) !== searchedVersion;
}

export function hasGroups(processor: i32): bool {
  return (read(processor + P_HEAD) | read(processor + P_INBOX)) !== 0;
}

function hasReplies(): bool {
  return (get(self + T_HEAD) | read(self + T_INBOX)) !== 0;
}

/** `replies` is false while the thread cannot take any: it waits for a value sent by postMessage. */
function hasWork(replies: bool): bool {
  if (read(self + T_INTERRUPT) !== 0) return true;
  if (replies && hasReplies()) return true;
  const processor = read(self + T_PROCESSOR);
  return processor !== 0 && (hasGroups(processor) || hasSharedWork(processor));
}

export function poll(replies: bool, times: i32): bool {
  for (let left = times; left > 0; left--) if (hasWork(replies)) return true;
  return false;
}

function markAwake(thread: i32): bool {
  if (read(thread + T_SIGNAL) !== PARKED || !swap(thread + T_SIGNAL, PARKED, AWAKE)) return false;
  atomic.add<i32>(AWAKE_THREADS, 1);
  return true;
}

/** True if the thread was owed a notification. */
function settle(thread: i32): bool {
  if (read(thread + T_IS_OWED) === 0 || !swap(thread + T_IS_OWED, 1, 0)) return false;
  atomic.sub<i32>(OWED_THREADS, 1);
  return true;
}

function passOnCore(): void {
  for (let step = 1; step < capacity && read(OWED_THREADS) > 0; step++) {
    const thread = threadOf(((selfId & (MAX_THREADS - 1)) + step) % capacity);
    if (!settle(thread)) continue;
    atomic.notify(thread + T_SIGNAL, 1);
    return;
  }
}

/**
 * True if the caller should now wait on its signal. If that wait is a nap, `napsFrom` is how many threads must be
 * awake for a notification to be put off. Otherwise it is 0.
 */
export function park(replies: bool, napsFrom: i32): bool {
  settle(self);
  if (get(self + T_NAPS_FROM) !== napsFrom) write(self + T_NAPS_FROM, napsFrom);
  if (swap(self + T_SIGNAL, AWAKE, PARKED)) atomic.sub<i32>(AWAKE_THREADS, 1);
  if (hasWork(replies)) {
    markAwake(self);
    return false;
  }
  passOnCore();
  return true;
}

/** For a thread that resumes by itself. Its wait stays pending, and serves for its next park. */
export function unpark(): void {
  markAwake(self);
  settle(self);
}

export function wake(thread: i32): void {
  if (!markAwake(thread)) return;
  const napsFrom = read(thread + T_NAPS_FROM);
  // Those that are owed count as awake, so that nobody spins while they wait, but they take no core.
  if (napsFrom === 0 || read(AWAKE_THREADS) - read(OWED_THREADS) <= napsFrom)
    atomic.notify(thread + T_SIGNAL, 1);
  else if (swap(thread + T_IS_OWED, 0, 1)) atomic.add<i32>(OWED_THREADS, 1);
}

/** Makes a thread look at something other than its queues. */
export function interrupt(thread: i32): void {
  write(thread + T_INTERRUPT, 1);
  wake(thread);
}

export function interruptPage(): void {
  interrupt(THREADS);
}

/** The waker marks the processor active, so the page also watches a worker too stuck to wake. */
export function wakeProcessor(processor: i32): void {
  if (read(processor + P_ACTIVE) === 0) {
    write(processor + P_ACTIVE, 1);
    interruptPage();
  }
  const thread = read(processor + P_THREAD);
  if (thread !== 0) wake(thread);
}

/** By its worker, after a while without work. */
export function deactivateProcessor(): void {
  const processor = read(self + T_PROCESSOR);
  if (processor === 0) return;
  write(processor + P_ACTIVE, 0);
  if (hasGroups(processor) || hasSharedWork(processor)) write(processor + P_ACTIVE, 1);
  else interruptPage();
}

/** Says that work waits which another worker could take. Once, until the page has looked. */
export function reportBacklog(scheduler: i32): void {
  const muted = schedulerAt(scheduler) + S_MUTED;
  if (read(muted) === 0 && swap(muted, 0, 1)) interruptPage();
}

/**
 * Comes before the turn, however long that is. Shared work that was announced while this worker
 * looked free was not reported as backlog, so it is now.
 */
export function markBusy(processor: i32): void {
  if (get(self + T_IDLE) === 0) return;
  write(self + T_IDLE, 0);
  const scheduler = get(processor + P_SCHEDULER);
  const queue = schedulerAt(scheduler);
  if ((read(queue + S_HEAD) | read(queue + S_INBOX)) !== 0) reportBacklog(scheduler);
}

/** A processor that has no worker yet counts as idle: work is what gets it one. */
export function isIdle(processor: i32): bool {
  if (read(processor + P_STALLED) !== 0 || hasGroups(processor)) return false;
  const thread = read(processor + P_THREAD);
  return thread === 0 || read(thread + T_IDLE) !== 0;
}
