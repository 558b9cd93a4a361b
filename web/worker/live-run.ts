// One run of a live value: its outcome is an item, and its reply follows when the grain may have changed.

import type { IncomingCall } from '../activation/mailbox.js';
import type { Scope } from '../activation/request.js';
import type { Encoded } from '../codec/index.js';

/** 53 bits, and never 0. Leaves that are not bytes cannot be compared, so with them it is never `known`. */
export function digestOf({ bytes, length, foreign }: Encoded, hasFailed: boolean, known: number): number {
  if (foreign) return known + 1;
  let [low, high] = [Number(hasFailed), length];
  for (let at = 0; at < length; at++) {
    low = Math.imul(low ^ (bytes[at] as number), 0x2c1b3c6d);
    low ^= low >>> 15;
    high = Math.imul(high ^ low, 0x297a2d39);
    high ^= high >>> 13;
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0) + 1;
}

/** `changes` is the activation's count from before the run. */
export function replyAtChange(scope: Scope, call: IncomingCall, changes: number, reply: () => void): void {
  if (scope.changes !== changes || scope.isDisposed || scope.host.stage || call.isCancelled) {
    reply();
    return;
  }
  const unwatch = scope.watchChanges(reply);
  call.noteSuspended?.();
  call.watch(() => {
    if (!call.isCancelled) return;
    unwatch();
    reply();
  });
}
