import { GrainmillError } from '../base/error.js';
import { MAILBOX_FULL, NO_ROOM } from '../core/index.js';
import type { TypeInfo } from '../protocol/manifest.js';

/** `why` is NO_ROOM, NO_ENTRY or MAILBOX_FULL. */
export function refused(label: string, type: TypeInfo, why: number): GrainmillError {
  const cause =
    why === MAILBOX_FULL
      ? `${type.maxQueuedCalls} calls already wait for it. Await earlier calls, or raise maxQueuedCalls`
      : why === NO_ROOM
        ? 'the shared region is full. Await earlier calls, or raise memoryBytes'
        : 'the shared region has no room for another grain. Give idle grains an idleTimeoutMs, or raise memoryBytes';
  return new GrainmillError('OVERLOADED', `Call to ${label} was refused: ${cause}.`);
}
