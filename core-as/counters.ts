// Each thread counts in its own record, so counting contends with nobody; the page adds them up.
// An account is a scheduler's index × 2, plus 1 for its shared queue. Sums wrap: use differences.

import {
  COMPLETED,
  DEQUEUED,
  M_ACCOUNT,
  MAX_SCHEDULERS,
  T_COUNTERS,
  T_NEAR_OPEN,
  T_NEAR_QUEUED,
} from './layout';
import { capacity, get, read, self, set, threadOf } from './region';

function counterOf(thread: i32, counter: i32, account: i32): i32 {
  return thread + T_COUNTERS + (counter * MAX_SCHEDULERS * 2 + account) * 4;
}

export function count(counter: i32, call: i32): void {
  const address = counterOf(self, counter, load<u8>(call + M_ACCOUNT));
  set(address, get(address) + 1);
}

/** The calls that a lost worker had kept outside the region have ended with it. */
export function writeOffNearCalls(thread: i32, scheduler: i32): void {
  atomic.add<i32>(counterOf(self, DEQUEUED, scheduler * 2), atomic.xchg<i32>(thread + T_NEAR_QUEUED, 0));
  atomic.add<i32>(counterOf(self, COMPLETED, scheduler * 2), atomic.xchg<i32>(thread + T_NEAR_OPEN, 0));
}

export function total(counter: i32, account: i32): i32 {
  let sum = 0;
  for (let index = 0; index < capacity; index++) sum += read(counterOf(threadOf(index), counter, account));
  return sum;
}
