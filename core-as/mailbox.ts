// A grain's calls go from the senders' inbox to the owner's fresh list, and from there they start
// or join the waiting list. They stay in the region until they start, so they outlive their worker.

import { free } from './allocator';
import { count } from './counters';
import { pin, placementOf, schedulerOf, unpin } from './entry';
import {
  AGAIN,
  ARRIVED,
  CANCELLED,
  CLAIMED,
  DEQUEUED,
  DROPPED,
  E_DEFERRED,
  E_FRESH,
  E_INBOX,
  E_KEY,
  E_PINS,
  E_PROCESSOR,
  E_WAITING,
  E_WAITING_COUNT,
  E_WAITING_TAIL,
  K_CANCELLED,
  M_ACCESS,
  M_ACCOUNT,
  M_ENTRY,
  M_NEXT,
  M_PLACE,
  M_STATE,
  P_THREAD,
  RUNNABLE,
  RUNNING,
  SERVER_SHIFT,
  SHARED,
  STARTED,
  STATE_BITS,
  T_ID,
  WAITING,
  WAKE,
} from './layout';
import { reverse } from './list';
import { createMessage, kindOf } from './message';
import { get, read, selfId, set, swap } from './region';
import { addStarted, giveReply } from './replies';
import { enqueue, isOwn } from './run-queue';
import { announce } from './shared-queue';

// Any thread.

function post(entry: i32, message: i32): void {
  // Read first: the message's pin is the only thing that keeps the entry, and its owner may take it.
  const shared = placementOf(entry) === SHARED;
  const scheduler = schedulerOf(entry);
  while (true) {
    const word = read(entry + E_INBOX);
    const state = word & STATE_BITS;
    set(message + M_NEXT, word - state);
    if (!swap(entry + E_INBOX, word, message | (state === WAITING ? RUNNABLE : state))) continue;
    if (state === WAITING) enqueue(entry);
    // Every worker may have refused the entry's waiting calls; this one they must look at.
    else if (shared && word === RUNNABLE) announce(scheduler);
    return;
  }
}

/** 0, STALE or MAILBOX_FULL; or with `mayClaim`, CLAIMED. */
export function send(entry: i32, generation: i32, call: i32, mostQueued: i32, mayClaim: bool): i32 {
  const refusal = pin(entry, generation, mostQueued);
  if (refusal !== 0) return refusal;
  set(call + M_ENTRY, entry);
  store<u8>(call + M_ACCOUNT, schedulerOf(entry) * 2 + i32(placementOf(entry) === SHARED));
  count(ARRIVED, call);
  if (mayClaim && isOwn(entry) && swap(entry + E_INBOX, WAITING, call | RUNNING)) return CLAIMED;
  post(entry, call);
  return 0;
}

/**
 * Has the owner look at the mailbox. Without room it will do so with the next call. Returns the id of the
 * worker that has the mailbox or had it last, if there is one.
 */
export function wakeOwner(entry: i32, generation: i32): i32 {
  if (pin(entry, generation, i32.MAX_VALUE) !== 0) return 0;
  const processor = read(entry + E_PROCESSOR);
  const thread = processor === 0 ? 0 : read(processor + P_THREAD);
  const message = createMessage(WAKE, 0, true);
  if (message === 0) unpin(entry);
  else post(entry, message);
  return thread === 0 ? 0 : max(read(thread + T_ID), 0);
}

/** By the caller. Returns the state before: if that is 0, the call will never start. */
export function cancel(call: i32): i32 {
  return atomic.or<i32>(call + M_STATE, CANCELLED);
}

// The owner of the running group.

function drop(entry: i32, call: i32): void {
  unpin(entry);
  count(DEQUEUED, call);
  giveReply(call, DROPPED);
}

function isCancelled(call: i32): bool {
  return read(call + M_STATE) !== 0;
}

/** Drops cancelled calls from the waiting list, seldom enough that each pays a constant share. */
function noteCancellation(entry: i32): void {
  const cancelled = get(entry + E_KEY) + K_CANCELLED;
  set(cancelled, get(cancelled) + 1);
  if (get(cancelled) * 64 < get(entry + E_WAITING_COUNT)) return;
  set(cancelled, 0);
  let link = entry + E_WAITING;
  let kept = 0;
  while (get(link) !== 0) {
    const call = get(link);
    if (isCancelled(call)) {
      set(link, get(call + M_NEXT));
      drop(entry, call);
    } else {
      link = call + M_NEXT;
      set(entry + E_WAITING_TAIL, call);
      kept++;
    }
  }
  set(entry + E_WAITING_COUNT, kept);
}

function unlinkWaiting(entry: i32, call: i32): void {
  let before = 0;
  for (let each = get(entry + E_WAITING); each !== call; each = get(each + M_NEXT)) before = each;
  set(before === 0 ? entry + E_WAITING : before + M_NEXT, get(call + M_NEXT));
  if (get(entry + E_WAITING_TAIL) === call) set(entry + E_WAITING_TAIL, before);
  set(entry + E_WAITING_COUNT, get(entry + E_WAITING_COUNT) - 1);
}

/** As `peekFresh`, but changes nothing: AGAIN if there is something to sort or drop first. */
export function glanceFresh(entry: i32): i32 {
  const message = get(entry + E_FRESH);
  if (message === 0) return (read(entry + E_INBOX) & ~STATE_BITS) === 0 ? 0 : AGAIN;
  return kindOf(message) === WAKE || isCancelled(message) ? AGAIN : message;
}

/** The oldest call that is not yet classified, left in place; or 0. */
export function peekFresh(entry: i32): i32 {
  while (true) {
    const call = glanceFresh(entry);
    if (call !== AGAIN) return call;
    const message = get(entry + E_FRESH);
    if (message === 0) {
      set(entry + E_FRESH, reverse(atomic.and<i32>(entry + E_INBOX, STATE_BITS) & ~STATE_BITS));
      continue;
    }
    set(entry + E_FRESH, get(message + M_NEXT));
    if (kindOf(message) === WAKE) {
      unpin(entry);
      free(message);
      noteCancellation(entry);
    } else {
      drop(entry, message);
    }
  }
}

/** The oldest waiting call, left in place; or 0. */
export function peekWaiting(entry: i32): i32 {
  while (true) {
    const call = get(entry + E_WAITING);
    if (call === 0 || !isCancelled(call)) return call;
    unlinkWaiting(entry, call);
    drop(entry, call);
  }
}

/** Moves the call that `peekFresh` returned to the waiting list, with the verdict on it. */
export function defer(entry: i32, access: i32): void {
  const call = get(entry + E_FRESH);
  set(entry + E_FRESH, get(call + M_NEXT));
  set(call + M_NEXT, 0);
  store<u8>(call + M_ACCESS, access);
  set(call + M_PLACE, get(entry + E_DEFERRED));
  set(get(entry + E_WAITING) === 0 ? entry + E_WAITING : get(entry + E_WAITING_TAIL) + M_NEXT, call);
  set(entry + E_WAITING_TAIL, call);
  set(entry + E_WAITING_COUNT, get(entry + E_WAITING_COUNT) + 1);
  set(entry + E_DEFERRED, get(entry + E_DEFERRED) + 1);
}

/**
 * For a call that its worker has made to one of its own grains, and has kept outside the region so far. One that has not
 * started was made while the mailbox was empty, and so goes first. The worker must then schedule the group.
 */
export function adopt(entry: i32, call: i32, scheduler: i32, hasStarted: bool): void {
  set(call + M_ENTRY, entry);
  store<u8>(call + M_ACCOUNT, scheduler * 2);
  if (hasStarted) {
    set(call + M_STATE, STARTED | (selfId << SERVER_SHIFT));
    addStarted(call);
  } else {
    atomic.add<i64>(entry + E_PINS, 1);
    set(call + M_NEXT, get(entry + E_FRESH));
    set(entry + E_FRESH, call);
  }
}

/** Takes the oldest fresh call, or any waiting one. False if its caller cancelled it first. */
export function start(entry: i32, call: i32): bool {
  if (get(entry + E_FRESH) === call) set(entry + E_FRESH, get(call + M_NEXT));
  else unlinkWaiting(entry, call);
  if (!swap(call + M_STATE, 0, STARTED | (selfId << SERVER_SHIFT))) {
    drop(entry, call);
    return false;
  }
  unpin(entry);
  count(DEQUEUED, call);
  addStarted(call);
  return true;
}
