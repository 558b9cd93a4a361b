// A call on its way through the outgoing filters. Each `next` of the innermost sends it anew.

import { watchAbort } from '../../base/abort-listeners.js';
import type { MethodInfo } from '../../protocol/manifest.js';
import type { SendOptions, Target } from '../reference.js';
import type { FilteredSender, OutgoingFilters } from '../thread.js';
import type { Filter } from '../types.js';
import { runFilters } from './run.js';
import { whenOpen } from './when-open.js';

export const outgoing = (filters: Filter[]): OutgoingFilters => callThrough.bind(undefined, filters);

function callThrough(
  filters: Filter[],
  sender: FilteredSender,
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
    context: { ...from?.requests.context, ...options.context },
  };
  const isStream = method.isStream && !options.oneWay;
  const streams: AsyncIterator<unknown>[] = [];
  let isClosed = false;
  // A filter may wait before it sends, and the activation must still be there then.
  let isRetaining = true;
  from?.retain(undefined);
  const unsaved = sender.unsavedFor(target, method, options);
  unsaved?.noteFiltered(1);
  const release = () => {
    if (!isRetaining) return;
    isRetaining = false;
    from?.release(undefined);
    unsaved?.noteFiltered(-1);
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
      if (isClosed) return resolve((async function* () {})());
      const stream = send({
        onOpen: (failure) =>
          failure && !isClosed ? reject(failure.error) : queueMicrotask(() => resolve(stream)),
      }) as AsyncIterator<unknown>;
      streams.push(stream);
    });
  // A signal or a stop ends the call even while a filter waits.
  const { signal } = options;
  const result = new Promise((resolve, reject) => {
    // A transaction that has been sent may have committed, so only the call itself can say.
    const onAbort = () => (method.isTransaction && !isRetaining) || fail(signal?.reason);
    const unwatch = signal && watchAbort(signal, onAbort);
    const end = (settle: (outcome: unknown) => void) => (outcome: unknown) => {
      sender.filtered.delete(fail);
      unwatch?.();
      release();
      settle(outcome);
    };
    const fail = end(reject);
    sender.filtered.add(fail);
    runFilters(filters, call, isStream ? open : () => send({ isAwaited: true })).then(end(resolve), fail);
    if (signal?.aborted) fail(signal.reason);
  });
  if (options.oneWay)
    return void result.catch((error) => sender.reportOneWay(target, method, options, error));
  if (!isStream) return result;
  return whenOpen(result, `${target.label}.${method.name}`, () => {
    isClosed = true;
    for (const stream of streams) void stream.return?.();
  });
}
