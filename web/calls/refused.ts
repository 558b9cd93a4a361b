import { GrainmillError } from '../base/error.js';
import { MAILBOX_FULL, NO_ROOM } from '../protocol/header.js';
import type { TypeInfo } from '../protocol/manifest.js';

/** The most bytes of arguments that a thread keeps itself: held back, or waiting to be fetched out of band. */
export const MOST_HELD_BYTES = 256 * 2 ** 20;

/** The most of `memoryBytes` that a call with this many bytes takes, since an allocation may be rounded up to double. */
export const costOf = (length: number) => (length <= 16 ? 64 : 2 * length + 96);

export const overloaded = (label: string, cause: string) =>
  new GrainmillError('OVERLOADED', `Call to ${label} was refused: ${cause}.`);

/** `why` is NO_ROOM, NO_ENTRY or MAILBOX_FULL. */
export function refused(label: string, type: TypeInfo, why: number): GrainmillError {
  const cause =
    why === MAILBOX_FULL
      ? `${type.maxQueuedCalls} calls already wait for it. Await earlier calls, or raise maxQueuedCalls`
      : why === NO_ROOM
        ? (type.whenFull ?? 'the shared region is full. Await earlier calls, or raise memoryBytes')
        : 'the shared region has no room for another grain. Give idle grains an idleTimeoutMs, or raise memoryBytes';
  return overloaded(label, cause);
}
