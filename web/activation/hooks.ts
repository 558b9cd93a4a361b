// The code that runs on an activation's way in and on its way out.

import { GrainmillError } from '../base/error.js';
import { within } from '../platform/countdown.js';
import { type Access, FREE, ORDINARY, unlisted } from '../protocol/manifest.js';
import type { OutputGate } from '../state/output-gate.js';
import { type DeactivationReason, Grain, type Instance } from './grain.js';
import { isThenable } from './invoke.js';
import type { Keeper } from './keeper.js';
import type { ActivationModules } from './modules.js';
import type { ActivationView } from './request.js';
import type { Stream } from './stream.js';
import type { GrainTimers } from './timers.js';

export const ON_ACTIVATE = unlisted('onActivate');
export const ON_DEACTIVATE = unlisted('onDeactivate');

const DEACTIVATION_LIMIT_MS = 5000;
/** How long a deactivation waits for each generator that it closes. `stop` has less time to give. */
const CLOSING_MS = 1000;
const CLOSING_AT_STOP_MS = 100;

/** An activation, as its hooks see it. */
interface Hooked extends ActivationView {
  readonly host: ActivationView['host'] & { readonly modules: ActivationModules };
  readonly timers: GrainTimers;
  readonly keeper: Keeper;
  readonly revision: string | undefined;
  readonly gate: OutputGate | undefined;
  /** Undefined if no storage operation is under way. */
  whenWritten(): Promise<unknown> | undefined;
}

/** Runs a hook, and `then` when it has ended: at once if it did not wait, which most do not. */
export function runHook(
  { group, host }: ActivationView,
  hook: () => unknown,
  then: (failure?: { error: unknown }) => void,
): void {
  let result: unknown;
  try {
    result = hook();
  } catch (error) {
    then({ error });
    return;
  }
  if (!isThenable(result)) {
    group.endedAtOnce();
    then();
    return;
  }
  const end = (failure?: { error: unknown }) => {
    group.countRequests(-1);
    then(failure);
  };
  group.countRequests(1);
  Promise.resolve(result)
    .then(
      () => end(),
      (error) => end({ error }),
    )
    .catch((error) => host.platform.reportError(error));
}

export function callOnActivate(
  activation: Hooked,
  reason: 'created' | 'moved',
): Promise<unknown> | undefined {
  const { host, requests, type } = activation;
  if (!overrides(activation, 'onActivate')) return undefined;
  // It runs for the call that waits, which may have been made after a clear that this thread has not heard of.
  const clears = Math.max(host.settings.clears, type.persists ? 0 : requests.queue.firstClears);
  const hook = { method: ON_ACTIVATE, access: ORDINARY as Access, context: undefined, clears };
  const result = requests.asRequest(hook, () => activation.instance?.onActivate?.(reason));
  if (!isThenable(result)) return undefined;
  return new Promise((resolve, reject) => {
    const fail = (error: unknown) => watched.end() && reject(error);
    const watched = requests.suspend(hook, fail);
    Promise.resolve(result).then(() => watched.end() && resolve(undefined), fail);
  });
}

/** For a new instance: gives it the state that it brought or has stored, then calls `onActivate`. */
export function loadAndActivate(activation: Hooked): Promise<unknown> | undefined {
  const { persistence, isMovable, carrier } = activation.behaviour;
  if (!persistence) return isMovable || carrier ? arrive(activation) : callOnActivate(activation, 'created');
  activation.keeper.takeInitial();
  const { transactions } = activation.host.modules;
  if (!transactions) return arrive(activation);
  return transactions
    .beforeLoad(activation as never)
    .then((isRestored) => (isRestored ? callOnActivate(activation, 'created') : arrive(activation)));
}

function arrive(activation: Hooked): Promise<unknown> | undefined {
  const { behaviour, group } = activation;
  const created = () => {
    const bringing = behaviour.carrier?.bring(activation);
    return bringing
      ? bringing.then(() => callOnActivate(activation, 'created'))
      : callOnActivate(activation, 'created');
  };
  const afresh = () => (behaviour.persistence ? activation.keeper.load().then(created) : created());
  const moved = () => {
    const checking = activation.keeper.checkStillStored();
    if (!checking) return callOnActivate(activation, 'moved');
    return checking.then((isStillStored) => {
      if (isStillStored || activation.isDisposed) return callOnActivate(activation, 'moved');
      group.migration?.drop();
      return activation.discard(undefined);
    });
  };
  if (!behaviour.isMovable || !group.migration?.hasArrived) return afresh();
  const arriving = activation.keeper.moveIn((timers) => activation.timers.restore(timers));
  if (!arriving) return moved();
  return arriving.then(moved, (error) => {
    group.migration?.drop();
    reportMemoryLost(activation, 'on its way to another worker', error);
    return afresh();
  });
}

export function reportMemoryLost({ host, label }: ActivationView, how: string, error: unknown): void {
  const message = `The memory of ${label} was lost ${how}, so it starts afresh.`;
  host.report({ kind: 'worker-lost', message, grains: [label], error });
}

export const streamCut = (label: string, reason: DeactivationReason) =>
  new GrainmillError(
    reason === 'stopped' ? 'STOPPED' : 'INVALID_OPERATION',
    `${label} was deactivated while this stream was open. Open another.`,
  );

/** Their readers are told at once. Steps that are under way end first, and then one `finally` after another. */
async function closeStreams(
  activation: Hooked,
  streams: Stream[],
  reason: DeactivationReason,
): Promise<void> {
  const { host, label } = activation;
  const isStop = reason === 'stopped';
  const error = streamCut(label, reason);
  const { timers, pacing } = host.platform;
  const finish = async (stream: Stream) => {
    // Even if it is stepping: a step that has given its item ends before the `finally` does.
    const running = activation.requests.suspend(stream);
    await (isStop ? stream.finish(pacing, CLOSING_AT_STOP_MS) : stream.finish(timers, CLOSING_MS));
    running.end();
  };
  for (const stream of streams) stream.cut(error);
  const mustWait = (stream: Stream) => !stream.isStepping && stream.access !== FREE;
  const later = streams.filter(mustWait);
  await Promise.all(streams.filter((stream) => !mustWait(stream)).map(finish));
  for (const stream of later) await finish(stream);
}

export const overrides = (
  { behaviour, instance }: ActivationView,
  hook: 'onActivate' | 'onDeactivate',
): boolean =>
  Boolean(behaviour.grainClass && instance) &&
  instance?.[hook] !== (Grain.prototype as unknown as Instance)[hook];

/** Closes the streams, calls `onDeactivate`, and waits for the writes. */
export function closeAndDeactivate(
  activation: Hooked,
  reason: DeactivationReason,
  streams: Set<Stream> | undefined,
): Promise<unknown> | undefined {
  const deactivate = () => {
    // At a stop, requests that interleave may still be running, and their context is not this hook's.
    const hook = { method: ON_DEACTIVATE, access: ORDINARY as Access, context: undefined };
    let result: unknown;
    try {
      result =
        activation.behaviour.grainClass &&
        activation.requests.asRequest(hook, () => activation.instance?.onDeactivate?.(reason));
    } catch (error) {
      result = Promise.reject(error);
    }
    const running = isThenable(result) ? activation.requests.suspend(hook) : undefined;
    const finish = () => {
      running?.end();
      const saving = activation.gate?.close();
      const written = saving ? saving.then(() => activation.whenWritten()) : activation.whenWritten();
      const carry = () => activation.behaviour.carrier?.take(activation);
      return written ? written.then(carry) : carry();
    };
    const written = isThenable(result) ? Promise.resolve(result).finally(finish) : finish();
    if (!written) return undefined;
    return within(activation.host.platform.timers, DEACTIVATION_LIMIT_MS, written, () => {
      throw new GrainmillError(
        'TIMEOUT',
        `it did not end within ${DEACTIVATION_LIMIT_MS} ms, and was left behind.`,
      );
    });
  };
  return streams?.size ? closeStreams(activation, [...streams], reason).then(deactivate) : deactivate();
}
