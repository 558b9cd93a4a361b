import { LOST, MAILBOX_FULL, NO_ROOM } from '../core/index.js';
import { GrainmillError } from '../error.js';
import type { Call } from './call.js';
import type { Cycle } from './protocol.js';

/** `why` is NO_ROOM, NO_ENTRY or MAILBOX_FULL. */
export function refused({ label, target }: Call, why: number): GrainmillError {
  const cause =
    why === MAILBOX_FULL
      ? `${target.type.maxQueuedCalls} calls already wait for it. Await earlier calls, or raise maxQueuedCalls`
      : why === NO_ROOM
        ? 'the shared region is full. Await earlier calls, or raise memoryBytes'
        : 'the shared region has no room for another grain. Give idle grains an idleTimeoutMs, or raise memoryBytes';
  return new GrainmillError('OVERLOADED', `Call to ${label} was refused: ${cause}.`);
}

/** `kind` is LOST or UNSERVED. */
export function lost({ label }: Call, kind: number): GrainmillError {
  const cause =
    kind === LOST
      ? 'its worker was lost. It may have run in part; call again if that is safe'
      : 'no worker could be started for it, so it did not run. The worker-lost diagnostic says why';
  return new GrainmillError('WORKER_LOST', `Call to ${label} failed: ${cause}.`);
}

export function timedOut({ label, target }: Call, timeoutMs: number, cycles: Cycle[]): GrainmillError {
  const cycle = cycles.find(({ grains }) => grains.includes(target.label));
  const cause = cycle ? `: ${cycle.story}` : '. If it needs longer, raise timeoutMs or callTimeoutMs.';
  return new GrainmillError('TIMEOUT', `Call to ${label} timed out after ${timeoutMs} ms${cause}`);
}

export function stopped(): GrainmillError {
  return new GrainmillError(
    'STOPPED',
    'The runtime was stopped before this call was served. Start another one.',
  );
}

/** Says whose value could not be copied. */
export function naming(label: string, error: unknown): unknown {
  if (!(error instanceof GrainmillError) || error.code !== 'NOT_COPYABLE') return error;
  return new GrainmillError(
    error.code,
    `${label}: ${error.message}`,
    'cause' in error ? { cause: error.cause } : {},
  );
}
