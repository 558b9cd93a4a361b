// The core's exports, named for who may call them:
//   any…     any thread
//   owner…   the worker that runs the group, or serves the call
//   worker…  any worker, about itself
//   page…    thread 0
// An `…Open…` export that returns an address leaves the guard held (see guard.ts) while JavaScript
// fills the block, until the export named in its comment. What changes nothing needs no guard.

import { allocate, truncate, usedBytes } from './allocator';
import { findRun, isNearlyFull } from './chunks';
import { total } from './counters';
import { resolve, resolvedGeneration, retire } from './directory';
import { keyBytes, schedulerOf } from './entry';
import { enter, fence, leave } from './guard';
import {
  AGAIN,
  CALL,
  E_INBOX,
  E_LOCAL,
  E_MIGRATION_STATE,
  ENTRY_EPOCH,
  M_ABORTS,
  M_CONSUMED,
  M_FLAGS,
  M_ID,
  M_METHOD,
  M_NEXT,
  MAILBOX_FULL,
  REFUSAL_BYTES,
  RUNNING,
  SHARED,
  STALE,
  T_PROCESSOR,
  T_REQUESTS,
  WAITING,
} from './layout';
import { adopt, cancel, defer, glanceFresh, peekFresh, peekWaiting, send, start, wakeOwner } from './mailbox';
import { createMessage, freeMessage } from './message';
import {
  deactivateProcessor,
  hasGroups,
  hasSharedWork,
  interrupt,
  markBusy,
  park,
  poll,
  searchAgain,
  unpark,
} from './parking';
import { leastLoaded, pullOf, vacate } from './placement';
import { reclaim } from './reclaim';
import { endThread, evacuate, recover } from './recovery';
import { capacity, get, locate, processorAt, read, self, set, swap, threadOf, write } from './region';
import {
  createNotice,
  deliver,
  dropReply,
  giveReply,
  nextReply,
  removeStarted,
  roomForReply,
} from './replies';
import { handOver, release, schedule, takeGroup } from './run-queue';
import { isFree, refuse, takeShared, withdrawRefusal } from './shared-queue';

export {
  endThread as pageEndThread,
  evacuate as pageEvacuate,
  fence as pageFence,
  findRun as anyFindRun,
  isFree as pageIsFree,
  isNearlyFull as anyIsNearlyFull,
  poll as anyPoll,
  processorAt as anyProcessorAt,
  read as anyRead,
  reclaim as pageReclaim,
  recover as pageRecover,
  searchAgain as workerSearchAgain,
  threadOf as anyThreadOf,
  total as pageTotal,
  usedBytes as pageUsedBytes,
};

function holdIf(block: i32): i32 {
  if (block === 0) leave();
  return block;
}

function leaveWith(answer: i32): i32 {
  leave();
  return answer;
}

/** Comes first. Returns how many threads, and processors, the region has room for. */
export function anyAttach(bytes: i32, workerId: i32): i32 {
  locate(bytes, workerId);
  return capacity;
}

/** A block that is never freed, or 0. */
export function anyReserve(bytes: i32): i32 {
  enter();
  return leaveWith(allocate(bytes, false));
}

/** Until `anyResolve`. With an open message, `isOpen`, the guard stays held throughout. */
export function anyOpenKey(length: i32, placement: i32, isOpen: bool): i32 {
  if (!isOpen) enter();
  const key = allocate(keyBytes(length) + (placement === SHARED ? REFUSAL_BYTES : 0), false);
  return isOpen ? key : holdIf(key);
}

export function anyResolve(
  type: i32,
  key: i32,
  length: i32,
  placement: i32,
  scheduler: i32,
  isOpen: bool,
): i32 {
  const entry = resolve(type, key, length, placement, scheduler);
  return isOpen ? entry : leaveWith(entry);
}

export function anyResolvedGeneration(): i32 {
  return resolvedGeneration;
}

/** Until `anySend`, `anyAbort`, `anyDiscard`, `ownerAdopt` or `ownerHandOver`. */
export function anyOpenMessage(id: i32, method: i32, flags: i32, length: i32, urgent: bool): i32 {
  enter();
  const message = createMessage(CALL, length, urgent);
  if (message !== 0) {
    set(message + M_ID, id);
    store<u16>(message + M_METHOD, method);
    store<u8>(message + M_FLAGS, flags);
  }
  return holdIf(message);
}

/** As `send`. After STALE the message is still open: resolve and send again. */
export function anySend(entry: i32, generation: i32, call: i32, mostQueued: i32, mayClaim: bool): i32 {
  const answer = send(entry, generation, call, mostQueued, mayClaim);
  if (answer === MAILBOX_FULL) freeMessage(call);
  return answer === STALE ? answer : leaveWith(answer);
}

export function anyDiscard(message: i32): void {
  freeMessage(message);
  leave();
}

export function anyCancel(call: i32): i32 {
  enter();
  return leaveWith(cancel(call));
}

/** Hangs an abort's reason on one of the caller's calls. */
export function anyAbort(call: i32, reason: i32): void {
  set(reason + M_NEXT, get(call + M_ABORTS));
  write(call + M_ABORTS, reason);
  leave();
}

export function anyConsume(call: i32, items: i32): void {
  enter();
  write(call + M_CONSUMED, items);
  leave();
}

/** As `wakeOwner`, or STALE if the address is from an earlier epoch. */
export function anyWakeOwner(entry: i32, generation: i32, epoch: i32): i32 {
  enter();
  return leaveWith(epoch === read(ENTRY_EPOCH) ? wakeOwner(entry, generation) : STALE);
}

/** Until `anyNotify`. */
export function anyOpenNotice(to: i32, kind: i32, id: i32, flags: i32, length: i32): i32 {
  enter();
  const notice = createNotice(to, kind, id, length);
  if (notice !== 0) store<u8>(notice + M_FLAGS, flags);
  return holdIf(notice);
}

export function anyNotify(notice: i32): void {
  deliver(notice);
  leave();
}

export function anyPeekReply(): i32 {
  enter();
  return leaveWith(nextReply());
}

/** Frees the reply that was peeked, and peeks the next. */
export function anyNextReply(): i32 {
  enter();
  dropReply(self);
  return leaveWith(nextReply());
}

/** False if there is work after all. */
export function anyPark(replies: bool, napsFrom: i32): bool {
  enter();
  return <bool>leaveWith(<i32>park(replies, napsFrom));
}

export function anyUnpark(): void {
  enter();
  unpark();
  leave();
}

export function pageInterrupt(workerId: i32): void {
  interrupt(threadOf(workerId));
}

export function workerCountRequests(change: i32): void {
  set(self + T_REQUESTS, get(self + T_REQUESTS) + change);
}

export function workerTakeGroup(since: i32): i32 {
  const processor = read(self + T_PROCESSOR);
  if (processor === 0 || !hasGroups(processor)) return 0;
  enter();
  return leaveWith(takeGroup(since));
}

/** The first entry of its scheduler's queue that it may serve, now running; or 0. */
export function workerTakeShared(): i32 {
  const processor = read(self + T_PROCESSOR);
  if (processor === 0 || !hasSharedWork(processor)) return 0;
  enter();
  return leaveWith(takeShared());
}

/** For an entry whose activation is on this worker. True if it has been claimed instead, which `mayClaim` allows. */
export function workerSchedule(entry: i32, mayClaim: bool): bool {
  enter();
  const isClaimed = mayClaim && swap(entry + E_INBOX, WAITING, RUNNING);
  if (!isClaimed) schedule(entry);
  leave();
  return isClaimed;
}

/** For work that it has not taken from a queue. */
export function workerMarkBusy(): void {
  enter();
  markBusy(read(self + T_PROCESSOR));
  leave();
}

export function workerWithdrawRefusal(entry: i32): void {
  enter();
  withdrawRefusal(entry, read(self + T_PROCESSOR));
  leave();
}

export function workerDeactivateProcessor(): void {
  enter();
  deactivateProcessor();
  leave();
}

/** Leaves a recalled processor, if nothing lives there. */
export function workerVacate(): void {
  enter();
  vacate();
  leave();
}

export function workerCanHandOver(entry: i32, idleOnly: bool): bool {
  return leastLoaded(schedulerOf(entry), true, idleOnly) !== 0;
}

export function workerPullOf(entry: i32, workerId: i32): i32 {
  return pullOf(schedulerOf(entry), workerId);
}

export function ownerSetLocal(entry: i32, local: i32): void {
  enter();
  set(entry + E_LOCAL, local);
  leave();
}

/** The oldest call that is not yet classified, left in place; or 0. */
export function ownerPeekFresh(entry: i32): i32 {
  const call = glanceFresh(entry);
  if (call !== AGAIN) return call;
  enter();
  return leaveWith(peekFresh(entry));
}

export function ownerPeekWaiting(entry: i32): i32 {
  enter();
  return leaveWith(peekWaiting(entry));
}

export function ownerDefer(entry: i32, access: i32): void {
  enter();
  defer(entry, access);
  leave();
}

/** False if its caller cancelled it first. */
export function ownerStart(entry: i32, call: i32): bool {
  enter();
  return <bool>leaveWith(<i32>start(entry, call));
}

export function ownerAdopt(entry: i32, call: i32, scheduler: i32, hasStarted: bool): void {
  adopt(entry, call, scheduler, hasStarted);
  leave();
}

/** For a started call whose arguments have been read. */
export function ownerTruncate(call: i32): void {
  enter();
  truncate(call);
  leave();
}

/** Until `ownerReply`. */
export function ownerOpenReply(call: i32, length: i32): i32 {
  enter();
  return holdIf(roomForReply(call, length));
}

export function ownerReply(call: i32, kind: i32, flags: i32): void {
  removeStarted(call);
  store<u8>(call + M_FLAGS, flags);
  giveReply(call, kind);
  leave();
}

/** This worker passes over a SHARED entry's waiting calls, until it withdraws. */
export function ownerRefuse(entry: i32): void {
  enter();
  refuse(entry);
  leave();
}

/** Ends a run. `again` says that there is more to do. */
export function ownerRelease(entry: i32, again: bool): void {
  enter();
  release(entry, again);
  leave();
}

export function ownerRetire(entry: i32): bool {
  enter();
  return <bool>leaveWith(<i32>retire(entry));
}

/** `migrationState` is an open message, or 0 for a grain with no activation. It is freed if the group stays. */
export function ownerHandOver(entry: i32, migrationState: i32, towardWorkerId: i32): bool {
  if (migrationState === 0) enter();
  const moved = handOver(entry, migrationState, towardWorkerId);
  if (!moved && migrationState !== 0) freeMessage(migrationState);
  return <bool>leaveWith(<i32>moved);
}

export function ownerDropMigrationState(entry: i32): void {
  enter();
  freeMessage(get(entry + E_MIGRATION_STATE));
  set(entry + E_MIGRATION_STATE, 0);
  leave();
}
