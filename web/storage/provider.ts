import { GrainmillError } from '../base/error.js';
import type { TimerQueue } from '../platform/timer-queue.js';

export type StoredKey = [type: string, key: string];

export interface StoredError {
  /** The stand-in, which has the error's properties. */
  value: object;
  base: string;
  class?: string;
  /** Those of them that are not enumerable, and those that it only inherits. */
  hidden: string[];
  inherited: string[];
}

export interface StoredRecord {
  /** Random, so that a record which was deleted and written again cannot pass for the one that was read. */
  revision: string;
  version: number;
  state: unknown;
  /** The objects in `state` that stand for grain references. */
  references: { type: string; key: string }[];
  /** The objects in `state` that stand for errors, which IndexedDB would strip. */
  errors?: StoredError[];
}

/** Where one worker keeps the state of its persistent grains. Failures are STORAGE_FAILED. */
export interface StorageProvider {
  read(key: StoredKey): Promise<StoredRecord | undefined>;
  /**
   * Resolves once committed. An undefined `record` deletes. Rejects with STATE_CONFLICT unless the stored
   * revision is `expected`.
   */
  write(key: StoredKey, expected: string | undefined, record: StoredRecord | undefined): Promise<void>;
}

/** What a worker tells its provider. */
export interface StorageContext {
  /** The runtime's. */
  name: string;
  timers: TimerQueue;
  /** Throws if this worker has been given up, and its grains may live elsewhere soon. */
  checkFence(): void;
}

export function conflict(
  key: StoredKey,
  expected: string | undefined,
  found: StoredRecord | undefined,
): GrainmillError {
  const cause =
    expected && !found ? 'was deleted, alone or with its database,' : 'was written by another runtime';
  return new GrainmillError(
    'STATE_CONFLICT',
    `The stored state of ${key.join('/')} ${cause} since it was read here. Call again, or use ctx.readState().`,
  );
}

export function storageFailed(
  database: string,
  key: StoredKey,
  verb: 'read from' | 'written to',
  cause: unknown,
): GrainmillError {
  const { name, message } = cause as Error;
  const advice =
    name === 'QuotaExceededError'
      ? "The site's storage is full: free some, or store less."
      : name === 'VersionError' || name === 'NotFoundError'
        ? 'The database belongs to a newer grainmill or to other code: give start() another name.'
        : 'What is stored is unchanged.';
  return new GrainmillError(
    'STORAGE_FAILED',
    `The state of ${key.join('/')} could not be ${verb} the database "${database}" (${name}: ${message}). ${advice}`,
    { cause },
  );
}
