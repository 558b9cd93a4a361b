import type { CallbackTag } from '../protocol/envelope.js';
import { ANSWER } from '../protocol/header.js';
import type { Call } from './call.js';
import { naming } from './call-errors.js';
import type { CallingThread } from './thread.js';

/** Wraps an awaitable callback, so that its outcome goes to the worker that has asked. */
export function answering(
  thread: CallingThread,
  call: Call,
  callback: (...args: unknown[]) => unknown,
  [, workerId, id]: Exclude<CallbackTag, number>,
) {
  const answer = (hasFailed: boolean, value: unknown) => {
    if (call.isSettled) return;
    try {
      thread.notify(workerId, ANSWER, id, [value, hasFailed], call.target, 'result');
    } catch (error) {
      thread.notify(workerId, ANSWER, id, [naming(`A callback of ${call.label}`, error), true]);
    }
  };
  return (...args: unknown[]) =>
    (callback(...args) as Promise<unknown>).then(
      (value) => answer(false, value),
      (error) => answer(true, error),
    );
}
