// One step of an activation's work item group: its next turn, or the first turn of its next request.

import type { Turn } from '../calls/calling-activation.js';
import { ACTIVE, type Activation, DEACTIVATED, FAILED, NEW } from './activation.js';
import { admits } from './admission.js';
import { isHoldingCalls, leaveIfQuiet } from './departure.js';
import { hold, takeFresh, takeHeld, takeWaiting } from './intake.js';
import { activate, failWaitingCalls, finishDeactivation } from './lifecycle.js';

/** Of the waiting calls and the jobs, the one that has waited longest, if admission allows it. */
function takeOldest(activation: Activation): Turn | undefined {
  const { entry, jobs, worker } = activation;
  const job = jobs?.peek();
  if (job && (worker.core.waitingCount(entry) === 0 || worker.core.isTicketDue(entry, job.ticket))) {
    return admits(activation, job.access, false) ? jobs?.shift() : undefined;
  }
  const request = takeWaiting(activation, entry);
  if (request?.envelope?.payloadId === undefined) {
    // Dropping cancelled calls may have brought the job to the front.
    return (
      request ?? (job && worker.core.isTicketDue(entry, job.ticket) ? takeOldest(activation) : undefined)
    );
  }
  hold(request);
  return undefined;
}

function takeRequest(activation: Activation): Turn | undefined {
  for (;;) {
    while (activation.taken?.length) {
      if (!activation.taken.peek()?.isReady) return undefined;
      const request = takeHeld(activation);
      if (request) return request;
    }
    if (activation.leaving && isHoldingCalls(activation)) return undefined;
    const streams = activation.extras?.streams;
    // A caller that closes a stream and then calls again expects the generator's `finally` first.
    if (
      streams?.size &&
      streams.size <= 8 &&
      activation.worker.core.wasm.ownerPeekFresh(activation.entry) !== 0
    ) {
      for (const stream of streams) stream.refresh();
    }
    // Free calls overtake the waiting ones, but must not starve them.
    let oldest = activation.steps & 2 ? takeOldest(activation) : undefined;
    if (!oldest && !activation.taken?.length) {
      const fresh = takeFresh(activation, activation.entry, 'any');
      if (fresh?.envelope?.payloadId !== undefined) hold(fresh);
      else oldest = fresh ?? takeOldest(activation);
    }
    if (oldest || !activation.taken?.length) return oldest;
  }
}

/**
 * Does one thing for a running group. False if there was nothing to do. `isBalancing` asks a movable
 * grain to go to an idle worker if it can. Afterwards the activation may be GONE.
 */
export function step(activation: Activation, isBalancing: boolean): boolean {
  switch (activation.phase) {
    case ACTIVE: {
      if ((isBalancing || activation.leaving) && leaveIfQuiet(activation, isBalancing)) return true;
      const prefersTurn = (activation.steps++ & 1) === 0;
      const turn =
        (prefersTurn && activation.turns?.shift()) || takeRequest(activation) || activation.turns?.shift();
      return runTurn(activation, turn);
    }
    case NEW:
      activate(activation);
      return true;
    case FAILED:
      failWaitingCalls(activation);
      return true;
    case DEACTIVATED:
      finishDeactivation(activation);
      return true;
    default:
      return runTurn(activation, activation.turns?.shift());
  }
}

function runTurn(activation: Activation, turn: Turn | undefined): boolean {
  const { core, dispatcher } = activation.worker;
  if (turn) {
    dispatcher.beginTurn(activation, turn.during);
    turn.run();
    return true;
  }
  // A stalled group keeps its calls in the fresh list: in the inbox they would make it run again.
  if (activation.phase !== ACTIVE || activation.taken?.length || activation.extras?.hold?.isHolding) {
    core.wasm.ownerPeekFresh(activation.entry);
  }
  return false;
}
