// Each thread's queue of replies and notices, and each worker's list of the calls that it serves.

import { sizeOf } from './allocator';
import { count } from './counters';
import {
  AGAIN,
  COMPLETED,
  M_CALLER,
  M_ID,
  M_KIND,
  M_LENGTH,
  M_NEXT,
  M_OVERFLOW,
  M_PAYLOAD,
  M_PREVIOUS,
  M_STATE,
  RESULT,
  RETURNED,
  T_HEAD,
  T_ID,
  T_INBOX,
  T_NOTICE_BYTES,
  T_STARTED,
  T_UNTURNED,
} from './layout';
import { push, takeAll } from './list';
import { chargeFor, createMessage, freeMessage } from './message';
import { wake } from './parking';
import { get, read, regionBytes, self, selfId, set, threadOf, write } from './region';

/** Putting a flood of replies in order all at once would hold the page for too long. */
const MOST_TURNED = 4096;

export function deliver(message: i32): void {
  const caller = get(message + M_CALLER);
  const thread = threadOf(caller);
  if (read(thread + T_ID) !== caller) {
    freeMessage(message);
    return;
  }
  push(thread + T_INBOX, message);
  wake(thread);
}

/** Sends a call's block back to its caller. */
export function giveReply(call: i32, kind: i32): void {
  count(COMPLETED, call);
  store<u8>(call + M_KIND, kind);
  write(call + M_STATE, RETURNED);
  deliver(call);
}

export function addStarted(call: i32): void {
  const next = get(self + T_STARTED);
  set(call + M_NEXT, next);
  set(call + M_PREVIOUS, 0);
  if (next !== 0) set(next + M_PREVIOUS, call);
  set(self + T_STARTED, call);
}

export function removeStarted(call: i32): void {
  const next = get(call + M_NEXT);
  const previous = get(call + M_PREVIOUS);
  set(previous === 0 ? self + T_STARTED : previous + M_NEXT, next);
  if (next !== 0) set(next + M_PREVIOUS, previous);
}

/** The message to write a reply of `length` bytes in: the call's own if it fits. Or 0. */
export function roomForReply(call: i32, length: i32): i32 {
  if (M_PAYLOAD + length <= sizeOf(call)) {
    set(call + M_LENGTH, length);
    return call;
  }
  const overflow = createMessage(RESULT, length, false);
  set(call + M_OVERFLOW, overflow);
  return overflow;
}

/** Or 0. A thread that does not read its notices cannot tie up more than an eighth of the region. */
export function createNotice(to: i32, kind: i32, id: i32, length: i32): i32 {
  const queued = threadOf(to) + T_NOTICE_BYTES;
  if (read(queued) > regionBytes >> 3) return 0;
  const notice = createMessage(kind, length, true);
  if (notice === 0) return 0;
  atomic.add<i32>(queued, chargeFor(notice));
  set(notice + M_CALLER, to);
  set(notice + M_ID, id);
  return notice;
}

/** The oldest reply or notice of `thread`, left in its queue; or 0, or AGAIN. */
export function peekReply(thread: i32): i32 {
  let head = get(thread + T_HEAD);
  let node = get(thread + T_UNTURNED);
  if (node === 0) {
    if (head !== 0) return head;
    node = takeAll(thread + T_INBOX);
    if (node === 0) return 0;
  }
  for (let turned = 0; node !== 0 && turned < MOST_TURNED; turned++) {
    const next = get(node + M_NEXT);
    set(node + M_NEXT, head);
    head = node;
    node = next;
  }
  set(thread + T_HEAD, head);
  set(thread + T_UNTURNED, node);
  return node === 0 ? head : AGAIN;
}

/** Frees what `peekReply` returned. */
export function dropReply(thread: i32): void {
  const head = get(thread + T_HEAD);
  set(thread + T_HEAD, get(head + M_NEXT));
  freeMessage(head);
}

/** Passes over what was meant for an earlier worker with this thread's index. */
export function nextReply(): i32 {
  while (true) {
    const message = peekReply(self);
    if (message <= 0 || get(message + M_CALLER) === selfId) return message;
    dropReply(self);
  }
}
