// An activation's way in and out: construct, load, `onActivate`; `onDeactivate`, then move or end.

import { GrainmillError } from '../base/error.js';
import { MOVABLE, THROWN } from '../core/index.js';
import { within } from '../platform/countdown.js';
import { ORDINARY } from '../protocol/manifest.js';
import {
  ACTIVATING,
  ACTIVE,
  type Activation,
  DEACTIVATED,
  DEACTIVATING,
  FAILED,
  GONE,
  ON_ACTIVATE,
  unlisted,
} from './activation.js';
import { Context } from './context.js';
import { construct, type Instance } from './grain.js';
import { accept } from './intake.js';
import { moveAway, unpackLuggage } from './moving.js';
import { isThenable } from './request.js';
import { StoredState } from './stored-state.js';
import type { DeactivationReason } from './types.js';

const ON_DEACTIVATE = unlisted('onDeactivate');
const DEACTIVATION_LIMIT_MS = 5000;

/** Runs a hook, and `then` when it has ended: at once if it did not wait, which most do not. */
function runHook(
  activation: Activation,
  hook: () => unknown,
  then: (failure?: { error: unknown }) => void,
): void {
  const { core, dispatcher } = activation.worker;
  let result: unknown;
  try {
    result = hook();
  } catch (error) {
    then({ error });
    return;
  }
  if (!isThenable(result)) {
    dispatcher.resumedNothing();
    then();
    return;
  }
  const end = (failure?: { error: unknown }) => {
    core.countRequests(-1);
    then(failure);
    activation.wake();
  };
  core.countRequests(1);
  Promise.resolve(result).then(
    () => end(),
    (error) => end({ error }),
  );
}

function enter(activation: Activation, prepare: () => unknown): void {
  activation.phase = ACTIVATING;
  activation.worker.dispatcher.beginTurn(activation, ON_ACTIVATE);
  runHook(activation, prepare, (failure) => {
    const { core } = activation.worker;
    if (failure) {
      activation.extend().failure = failure.error;
      activation.phase = FAILED;
      return;
    }
    if (core.migrationStateOf(activation.entry) !== 0) core.wasm.ownerDropMigrationState(activation.entry);
    activation.phase = ACTIVE;
    activation.reconsiderRefusal();
    activation.touch();
  });
}

export function activate(activation: Activation): void {
  const { worker, behaviour, entry } = activation;
  if (worker.stage === 'deactivating') activation.leaving = 'stopped';
  enter(activation, () => {
    const { grainClass, persistence } = behaviour;
    if (!grainClass) {
      activation.instance = worker.tasks as Instance;
      return undefined;
    }
    const stored = persistence && new StoredState(activation, persistence);
    if (stored) activation.extend().stored = stored;
    const instance = construct(grainClass, new Context(activation));
    activation.instance = instance;
    const hasMoved = worker.core.migrationStateOf(entry) !== 0;
    const loading = hasMoved ? unpackLuggage(activation) : stored?.load();
    if (!loading) return instance.onActivate?.(hasMoved ? 'moved' : 'created');
    return loading.then((isRestored) => instance.onActivate?.(isRestored ? 'moved' : 'created'));
  });
}

/** Gives the calls that wait now the reason why the activation failed. The next call tries afresh. */
export function failWaitingCalls(activation: Activation): void {
  const { worker, entry, label } = activation;
  const { core } = worker;
  const error = activation.extras?.failure;
  // First to the waiting list, so that a caller who reacts quickly is not failed twice.
  while (core.wasm.ownerPeekFresh(entry) !== 0) core.wasm.ownerDefer(entry, ORDINARY);
  const isUnheard = core.waitingCount(entry) === 0 && !activation.taken?.length;
  for (let call = core.wasm.ownerPeekWaiting(entry); call !== 0; call = core.wasm.ownerPeekWaiting(entry)) {
    accept(activation, entry, call, ORDINARY)?.refuse(error);
  }
  for (let request = activation.taken?.shift(); request; request = activation.taken?.shift()) {
    const parcel = request.envelope?.payloadId;
    if (parcel !== undefined) worker.messenger.outOfBand.discard(parcel);
    request.refuse(error);
  }
  if (isUnheard) worker.reportError(`${label} could not be activated`, [label], error);
  end(activation);
}

export function deactivate(activation: Activation): void {
  const { worker, instance, label, extras } = activation;
  // Nothing of a stateless activation goes elsewhere when its worker is recalled.
  const isDropped = activation.leaving === 'moved' && activation.type.placement !== MOVABLE;
  const reason = isDropped ? 'idle' : (activation.leaving as DeactivationReason);
  activation.leaving = reason;
  activation.phase = DEACTIVATING;
  worker.dispatcher.beginTurn(activation, ON_DEACTIVATE);
  for (const stream of extras?.streams ?? []) {
    const code = reason === 'stopped' ? 'STOPPED' : 'INVALID_OPERATION';
    stream.cut(
      THROWN,
      new GrainmillError(code, `${label} was deactivated while this stream was open. Open another.`),
    );
  }
  const hook = () => {
    const result = activation.behaviour.grainClass && instance?.onDeactivate?.(reason);
    if (!isThenable(result) && !extras?.stored?.isBusy) return undefined;
    const written = Promise.resolve(result).finally(() => extras?.stored?.whenIdle());
    return within(worker.platform.timers, DEACTIVATION_LIMIT_MS, written, () => {
      throw new GrainmillError(
        'TIMEOUT',
        `it did not end within ${DEACTIVATION_LIMIT_MS} ms, and was left behind.`,
      );
    });
  };
  runHook(activation, hook, (failure) => {
    activation.phase = DEACTIVATED;
    if (failure) worker.reportError(`${label}.onDeactivate failed`, [label], failure.error);
  });
}

export function finishDeactivation(activation: Activation): void {
  const { worker } = activation;
  if (worker.balancing === activation) worker.balancing = undefined;
  if (activation.leaving !== 'moved') {
    end(activation);
  } else if (moveAway(activation)) {
    worker.dispatcher.handedOver();
    dispose(activation);
  } else {
    activation.leaving = worker.stage === 'deactivating' ? 'stopped' : undefined;
    enter(activation, () => activation.instance?.onActivate?.('moved'));
  }
}

function end(activation: Activation): void {
  const { worker, extras } = activation;
  worker.core.setLocal(activation.entry, 0);
  if (extras?.mailbox) {
    activation.reconsiderRefusal();
    worker.statelessActivations(activation.type).delete(activation.key);
    // Whoever visits the mailbox without an activation for it retires it.
    worker.core.wasm.anyWakeOwner(extras.mailbox.entry, extras.mailbox.generation);
  }
  dispose(activation);
}

/** The entry may belong to another worker by now. */
function dispose(activation: Activation): void {
  const { worker, extras, turns } = activation;
  activation.phase = GONE;
  activation.stopIdleClock();
  worker.activations.delete(activation.local);
  worker.relay?.noteActive(activation, false);
  extras?.timers?.clearAll();
  for (const observer of [...(extras?.ownObservers ?? []), ...(extras?.heldObservers ?? [])])
    observer.dispose();
  for (let turn = turns?.shift(); turn; turn = turns?.shift()) turn.run();
}
