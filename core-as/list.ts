// Every queue is an inbox and a list, linked through each node's first word.
//
// Any thread pushes on the inbox; only the owner drains it. The owner takes the whole inbox at once
// and never pops a single node, so a recycled node cannot fool a push that is still retrying (ABA).

import { get, read, set } from './region';

/** Guesses that the inbox is empty: reading it first would fetch its cache line twice. */
export function push(inbox: i32, node: i32): void {
  let head = 0;
  while (true) {
    set(node, head);
    const found = atomic.cmpxchg<i32>(inbox, head, node);
    if (found === head) return;
    head = found;
  }
}

/** Newest first becomes oldest first. */
export function reverse(newest: i32): i32 {
  let oldest = 0;
  let node = newest;
  while (node !== 0) {
    const next = get(node);
    set(node, oldest);
    oldest = node;
    node = next;
  }
  return oldest;
}

/** Reads before it writes, so that polling an empty inbox leaves its cache line shared. */
export function takeAll(inbox: i32): i32 {
  return read(inbox) === 0 ? 0 : atomic.xchg<i32>(inbox, 0);
}
