// A call on its way through the outgoing filters. Each `next` of the innermost sends it anew.

import type { MethodInfo } from '../protocol/manifest.js';
import { runFilters, whenOpen } from './filters.js';
import type { SendOptions, Target } from './reference.js';
import type { Filter } from './types.js';

interface Sender {
  send(target: Target, method: MethodInfo, args: unknown[], options: SendOptions): unknown;
  reportOneWay(target: Target, method: MethodInfo, options: SendOptions, error: unknown): void;
}

export function callThrough(
  filters: Filter[],
  sender: Sender,
  target: Target,
  method: MethodInfo,
  args: unknown[],
  options: SendOptions = {},
): unknown {
  const { from, type, key } = target;
  const call = {
    type: type.name,
    key,
    method: method.name,
    args,
    context: { ...from?.context, ...options.context },
  };
  const isStream = method.isStream && !options.oneWay;
  const streams: AsyncIterator<unknown>[] = [];
  let isClosed = false;
  // A filter may wait before it sends, and the activation must still be there then.
  let isRetaining = true;
  from?.retain(undefined);
  const release = () => {
    if (isRetaining) from?.release(undefined);
    isRetaining = false;
  };
  const send = (more: SendOptions) => {
    const answer = sender.send(target, method, call.args, {
      ...options,
      ...more,
      wholeContext: call.context,
    });
    release();
    return answer;
  };
  const open = () =>
    new Promise((resolve, reject) => {
      const stream = send({
        onOpen: (failure) => (failure ? reject(failure.error) : queueMicrotask(() => resolve(stream))),
      }) as AsyncIterator<unknown>;
      streams.push(stream);
      if (isClosed) void stream.return?.();
    });
  const result = runFilters(filters, call, isStream ? open : () => send({ isAwaited: true }));
  result.then(release, release);
  if (options.oneWay)
    return void result.catch((error) => sender.reportOneWay(target, method, options, error));
  // A promise of its own, so that a failure which the app ignores is still an unhandled one.
  if (!isStream) return result.then();
  return whenOpen(result, `${target.label}.${method.name}`, () => {
    isClosed = true;
    for (const stream of streams) void stream.return?.();
  });
}
