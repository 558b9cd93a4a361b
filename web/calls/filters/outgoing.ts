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
  let sent: unknown;
  const send = (onOpen?: SendOptions['onOpen']) => {
    const sending: SendOptions = { ...options, wholeContext: call.context };
    if (isStream) sending.onOpen = onOpen;
    else sending.isAwaited = true;
    sent = sender.send(target, method, call.args, sending);
    release();
    return sent;
  };
  const open = () =>
    new Promise((resolve, reject) => {
      if (isClosed) return resolve((async function* () {})());
      const stream = send((failure) =>
        failure && !isClosed ? reject(failure.error) : queueMicrotask(() => resolve(stream)),
      ) as AsyncIterator<unknown>;
      streams.push(stream);
    });
  const outcome = runFilters(filters, call, isStream ? open : send);
  // A transaction that has been sent may have committed, so only the call itself can say.
  const mayAbort = () => !method.isTransaction || isRetaining;
  // Mostly the filters hand back the call's own promise, and then none of them waits.
  const result = outcome === sent ? outcome : unlessEnded(sender, outcome, options.signal, mayAbort, release);
  if (options.oneWay)
    return void result.catch((error) => sender.reportOneWay(target, method, options, error));
  if (!isStream) return result;
  return whenOpen(result, `${target.label}.${method.name}`, () => {
    isClosed = true;
    for (const stream of streams) void stream.return?.();
  });
}

/** A signal or a stop ends the call even while a filter waits. */
function unlessEnded(
  sender: FilteredSender,
  outcome: Promise<unknown>,
  signal: AbortSignal | undefined,
  mayAbort: () => boolean,
  onEnd: () => void,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const unwatch = signal && watchAbort(signal, () => mayAbort() && fail(signal.reason));
    const end = (settle: (value: unknown) => void) => (value: unknown) => {
      sender.filtered.delete(fail);
      unwatch?.();
      onEnd();
      settle(value);
    };
    const fail = end(reject);
    sender.filtered.add(fail);
    outcome.then(end(resolve), fail);
    if (signal?.aborted) fail(signal.reason);
  });
}
