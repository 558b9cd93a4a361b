// What state an activation is in, and whether it may leave. Pure: the activation does what it is told.
//
//   created → activating → active ⇄ draining → deactivating → (migrating →) disposed
//                  └→ failed → disposed

import type { DeactivationReason } from './grain.js';

export type Phase =
  'created' | 'activating' | 'active' | 'draining' | 'deactivating' | 'migrating' | 'failed' | 'disposed';

export interface State {
  readonly phase: Phase;
  /** Why it is leaving, or will once it is active. */
  readonly reason: DeactivationReason | undefined;
}

export type LifecycleEvent =
  /** It is asked to leave. */
  | DeactivationReason
  | 'started'
  | 'activated'
  | 'failed'
  /** A request that counts as use has ended. */
  | 'used'
  /** See `departure`. */
  | 'drained'
  | 'dropped'
  | 'deactivated'
  /** Its state could not go to another worker. */
  | 'stayed'
  /** It has moved, has failed its waiting calls, or is abandoned. */
  | 'ended';

/** Weakest first. */
const REASONS = [undefined, 'idle', 'moved', 'requested', 'stopped'] as const;

// Each state exists once, so an activation pays nothing to hold one.
const inEveryCase = (phase: Phase): State[] => REASONS.map((reason) => ({ phase, reason }));
const [CREATING, ACTIVATING, DRAINING, DEACTIVATING] = [
  inEveryCase('created'),
  inEveryCase('activating'),
  inEveryCase('draining'),
  inEveryCase('deactivating'),
];
const because = (states: State[], reason: State['reason']) =>
  states[reason ? REASONS.indexOf(reason) : 0] as State;

export const CREATED = because(CREATING, undefined);
export const ACTIVE: State = { phase: 'active', reason: undefined };
const MIGRATING: State = { phase: 'migrating', reason: 'moved' };
const FAILED: State = { phase: 'failed', reason: undefined };
export const DISPOSED: State = { phase: 'disposed', reason: undefined };

/** The state among `states` for this event, if it is a stronger reason to leave. */
function asked(states: State[], state: State, event: LifecycleEvent): State {
  const strength = REASONS.indexOf(event as DeactivationReason);
  return strength > REASONS.indexOf(state.reason) ? (states[strength] as State) : state;
}

/** An event that means nothing in a state leaves it as it is. */
export function transition(state: State, event: LifecycleEvent): State {
  if (event === 'ended') return DISPOSED;
  const { phase, reason } = state;
  switch (phase) {
    case 'created':
      return event === 'started' ? because(ACTIVATING, reason) : asked(CREATING, state, event);
    case 'activating':
      if (event === 'activated') return reason ? because(DRAINING, reason) : ACTIVE;
      return event === 'failed' ? FAILED : asked(ACTIVATING, state, event);
    case 'active':
      return asked(DRAINING, state, event);
    case 'draining':
      if (event === 'used' && reason === 'idle') return ACTIVE;
      if (event === 'dropped' && reason === 'moved') return because(DEACTIVATING, 'idle');
      return event === 'drained' ? because(DEACTIVATING, reason) : asked(DRAINING, state, event);
    case 'deactivating':
      if (event !== 'deactivated') return state;
      return reason === 'moved' ? MIGRATING : DISPOSED;
    case 'migrating':
      return event === 'stayed' ? because(ACTIVATING, undefined) : state;
    default:
      return state;
  }
}

/** What an activation has in flight, and waiting. */
export interface Load {
  /** Running requests. A stream's step is left out, since a deactivation can close the stream. */
  writers: number;
  readers: number;
  free: number;
  /** Whether one of them is a call. */
  servesCall: boolean;
  /** Outgoing calls, delays and writes, turns that are due, and calls that have left the mailbox. */
  isBusy: boolean;
  /** Open streams and observers of its own, which last for as long as others want. */
  isPinned: boolean;
  holdsObservers: boolean;
  /** A live value follows it. */
  isWatched: boolean;
  hasCalls: boolean;
  hasServed: boolean;
  /** False for a stateless activation, which has nothing to take elsewhere. */
  keepsState: boolean;
}

const running = ({ writers, readers, free }: Load) => writers + readers + free;

/** No code of this instance will ever run again. */
const isQuiet = (load: Load) => running(load) === 0 && !load.isBusy && !load.isPinned;

function mayLeave({ phase, reason }: State, load: Load): boolean {
  if (phase !== 'draining') return false;
  if (reason === 'moved') return isQuiet(load);
  if (reason === 'idle') return isQuiet(load) && !load.holdsObservers && !load.isWatched && !load.hasCalls;
  if (reason === 'stopped') return load.writers + load.readers === 0 && !load.hasCalls;
  // One that asks in `onActivate` would otherwise never serve anything.
  return running(load) === 0 && (load.hasServed || !load.hasCalls);
}

/** The event that begins the deactivation, if the time has come. */
export function departure(state: State, load: Load): 'drained' | 'dropped' | undefined {
  if (!mayLeave(state, load)) return undefined;
  return state.reason === 'moved' && !load.keepsState ? 'dropped' : 'drained';
}

export function mayMoveForBalance(state: State, load: Load): boolean {
  return state === ACTIVE && isQuiet(load) && !load.holdsObservers;
}

/** Which requests may start: any, only ticks and pulls that interleave, or none. */
export type Intake = 'all' | 'interleaving ticks and pulls' | 'none';

/**
 * Requests that overlap may never leave a quiet moment, so new ones are held back. An ordinary request
 * holds the others back by itself, and those that interleave may be its way out.
 */
export function needsHold({ phase, reason }: State, load: Load): boolean {
  const isWaitedFor = reason === 'requested' || (reason === 'moved' && !load.isPinned);
  return phase === 'draining' && isWaitedFor && load.writers === 0 && running(load) > 0;
}

/** `isHoldOn` is false while a hold is lifted for a time. */
export function intakeOf(state: State, load: Load, isHoldOn: boolean): Intake {
  if (state.phase !== 'active' && state.phase !== 'draining') return 'none';
  if (state.reason === 'requested' && mayLeave(state, load)) return 'none';
  if (!isHoldOn || !needsHold(state, load)) return 'all';
  // A running call may be waiting for a tick.
  return load.servesCall ? 'interleaving ticks and pulls' : 'none';
}
