// When an activation that should leave may do so.

import { MOVABLE } from '../core/index.js';
import { Timer } from '../platform/timer-queue.js';
import { ACTIVE, type Activation } from './activation.js';
import { hold } from './intake.js';
import { deactivate } from './lifecycle.js';

const FIRST_HOLD_MS = 20;
const LONGEST_HOLD_MS = 1000;

function hasCalls({ worker, entry }: Activation): boolean {
  return worker.core.peekAny(entry) !== 0;
}

/** Nothing of its own is alive, so no code of this instance will ever run again. */
function isQuiet(activation: Activation): boolean {
  const { requests, accepted, retained, turns, extras } = activation;
  return requests + accepted + retained === 0 && !turns?.length && !extras?.streams?.size;
}

function mayLeave(activation: Activation): boolean {
  const { leaving, requests, accepted } = activation;
  switch (leaving) {
    case 'moved':
      return isQuiet(activation);
    case 'idle':
      return isQuiet(activation) && !activation.extras?.heldObservers?.size && !hasCalls(activation);
    case 'requested':
      // One that asks in `onActivate` would otherwise never serve anything.
      return requests + accepted === 0 && (activation.hasServed || !hasCalls(activation));
    case 'stopped':
      return activation.writers + activation.readers + accepted === 0 && !hasCalls(activation);
    default:
      return false;
  }
}

/** Begins the deactivation if the time has come. */
export function leaveIfQuiet(activation: Activation, isBalancing: boolean): boolean {
  const { worker, entry } = activation;
  if (activation.phase !== ACTIVE) return false;
  if (isBalancing && !activation.leaving) {
    const { extras } = activation;
    const isWorthIt =
      isQuiet(activation) && !extras?.isStuck && !extras?.heldObservers?.size && !worker.balancing;
    if (!isWorthIt || !worker.core.wasm.workerCanHandOver(entry, true)) return false;
    activation.leaving = 'moved';
    worker.balancing = activation;
  } else if (!mayLeave(activation)) {
    return false;
  }
  stopHolding(activation);
  deactivate(activation);
  return true;
}

function stopHolding({ extras }: Activation): void {
  extras?.hold?.timer.clear();
  if (extras) extras.hold = undefined;
}

/**
 * Requests that overlap may never leave a quiet moment, so new ones are held back. But a running request
 * may be waiting for one of those, so each hold ends, and is followed by a longer time without.
 */
export function isHoldingCalls(activation: Activation): boolean {
  const { leaving, writers, readers, free } = activation;
  const extras = activation.extend();
  const isPinned = Boolean(extras.streams?.size || extras.ownObservers?.size);
  const isWaitedFor = leaving === 'requested' || (leaving === 'moved' && !isPinned);
  // An ordinary request holds the others back by itself, and those that interleave may be its way out.
  if (!isWaitedFor || writers > 0 || readers + free === 0) {
    stopHolding(activation);
    return false;
  }
  if (!extras.hold) {
    let holdMs =
      leaving === 'moved' && activation.type.placement === MOVABLE ? FIRST_HOLD_MS : LONGEST_HOLD_MS;
    const timer = new Timer(activation.worker.platform.timers, () => {
      hold.isHolding = !hold.isHolding;
      if (hold.isHolding) holdMs = Math.min(holdMs * 2, LONGEST_HOLD_MS);
      timer.set(hold.isHolding ? holdMs : holdMs * 4);
      activation.wake();
    });
    const hold = { timer, isHolding: true };
    extras.hold = hold;
    timer.set(holdMs);
  }
  return extras.hold.isHolding;
}
