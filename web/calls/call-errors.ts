import { GrainmillError } from '../base/error.js';
import type { Cycle } from '../protocol/diagnostic.js';
import { LOST } from '../protocol/header.js';
import type { Call } from './call.js';

/** What a call that was taken back fails with. Only the runtime sees it. */
export const NOT_STARTED = Symbol();

/** `kind` is LOST or UNSERVED. */
export function lost({ label }: Call, kind: number): GrainmillError {
  const cause =
    kind === LOST
      ? 'its worker was lost. It may have run in part; call again if that is safe'
      : 'no worker could be started for it, so it did not run. The worker-lost diagnostic says why';
  return new GrainmillError('WORKER_LOST', `Call to ${label} failed: ${cause}.`);
}

export function timedOut(
  { label, target, method }: Call,
  timeoutMs: number,
  cycles: Cycle[],
): GrainmillError {
  const cycle = cycles.find(({ grains }) => grains.includes(target.label));
  const option = method.isStream ? 'itemTimeoutMs' : 'timeoutMs or callTimeoutMs';
  const cause = cycle ? `: ${cycle.story}` : `. If it needs longer, raise ${option}.`;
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

export const hasNoState = (label: string) =>
  new GrainmillError(
    'INVALID_OPTION',
    `${label} has no field named state, which is all that a grain stores. Keep its data there, as in state = { count: 0 }.`,
  );

export function madeBeforeClear(label: string): GrainmillError {
  return new GrainmillError(
    'STATE_CLEARED',
    `Call to ${label} failed: the storage has been cleared since it was made, or since the call that it serves was. Call again only if it belongs in the empty store.`,
  );
}

/** For the running requests of an activation whose stored state has been replaced. */
export function replacedError(how: 'cleared' | 'imported', label: string): GrainmillError {
  const [code, cause] =
    how === 'cleared'
      ? (['STATE_CLEARED', 'A clear of the storage'] as const)
      : (['STATE_CONFLICT', 'storage.import()'] as const);
  return new GrainmillError(code, `${cause} has ended this activation of ${label}. Call again.`);
}

/** The `assume` of a store that the runtime keeps itself. */
export function cannotAssume(): never {
  throw new GrainmillError('INVALID_OPERATION', "assume is for a method's result, as live() gives it.");
}
