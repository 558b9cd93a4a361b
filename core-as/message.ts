import { allocate, free, sizeOf } from './allocator';
import {
  M_ABORTS,
  M_CALLER,
  M_KIND,
  M_LENGTH,
  M_NEXT,
  M_OVERFLOW,
  M_PAYLOAD,
  NOTICE,
  T_NOTICE_BYTES,
} from './layout';
import { get, regionBytes, selfId, set, threadOf } from './region';

/** A message from this thread with room for `length` bytes, or 0. */
export function createMessage(kind: i32, length: i32, urgent: bool): i32 {
  const message = allocate(M_PAYLOAD + length, urgent);
  if (message === 0) return 0;
  for (let at = 0; at < M_PAYLOAD; at += 8) store<i64>(message + at, 0);
  set(message + M_CALLER, selfId);
  store<u8>(message + M_KIND, kind);
  set(message + M_LENGTH, length);
  return message;
}

export function kindOf(message: i32): i32 {
  return load<u8>(message + M_KIND);
}

/** Small notices count as larger, so that no more than a thousand stand before a reply. */
export function chargeFor(notice: i32): i32 {
  return max(sizeOf(notice), regionBytes >> 13);
}

/** Frees a message and whatever hangs on it. */
export function freeMessage(message: i32): void {
  if (kindOf(message) >= NOTICE) {
    atomic.sub<i32>(threadOf(get(message + M_CALLER)) + T_NOTICE_BYTES, chargeFor(message));
  }
  if (get(message + M_OVERFLOW) !== 0) free(get(message + M_OVERFLOW));
  let reason = get(message + M_ABORTS);
  while (reason !== 0) {
    const next = get(reason + M_NEXT);
    free(reason);
    reason = next;
  }
  free(message);
}
