// A worker must never end halfway through a core operation, so each one runs between `enter` and
// `leave`. The page first fences a worker: from then on `enter` traps. Once the worker is also
// out of the core, all that it owned is consistent and the page may take it over.

import { FENCED, IN_CORE, T_GUARD } from './layout';
import { self, selfId, threadOf } from './region';

export function enter(): void {
  if (selfId === 0) return;
  const before = atomic.cmpxchg<i32>(self + T_GUARD, 0, IN_CORE);
  // IN_CORE is still set if JavaScript threw between the two halves of an operation.
  if (before & FENCED) {
    leave();
    unreachable();
  }
}

export function leave(): void {
  if (selfId !== 0) atomic.and<i32>(self + T_GUARD, ~IN_CORE);
}

/** True once the worker is out of the core for good. Ask again until it is. */
export function fence(workerId: i32): bool {
  return (atomic.or<i32>(threadOf(workerId) + T_GUARD, FENCED) & IN_CORE) === 0;
}
