// The provider, as the rest of this folder uses it: with the runtime's errors, and its own kinds of record.

import type { GrainmillError } from '../base/error.js';
import type { StorageCommit, StorageKey, StorageProvider, StorageRecord } from './provider.js';
import type { Guards, StorageHost } from './types.js';

/** No release lets a grain type have this name, so its keys are free for the runtime's own records. */
export const OWN = '(task)';
export const EPOCH: StorageKey = [OWN, 'epoch'];
export const ownerKey = (grain: StorageKey): StorageKey => [OWN, `owner ${JSON.stringify(grain)}`];
export const PAGE = 256;

export class Records {
  readonly host: StorageHost;
  readonly #provider: StorageProvider;

  constructor(host: StorageHost, provider: StorageProvider) {
    this.host = host;
    this.#provider = provider;
  }

  #failed(what: string, verb: string, cause: unknown): GrainmillError {
    const { name, message } = Object(cause) as Error;
    const advice =
      name === 'QuotaExceededError'
        ? "The site's storage is full: free some, or store less."
        : name === 'VersionError' || name === 'NotFoundError'
          ? 'The database belongs to a newer grainmill or to other code: give start() another name.'
          : 'What is stored is unchanged.';
    const why = name ? `${name}: ${message}` : String(cause);
    return this.host.error(
      'STORAGE_FAILED',
      `${what} could not be ${verb} the database "${this.host.name}" (${why}). ${advice}`,
      cause,
    );
  }

  /** `what` names it for an error. */
  async read<T extends StorageRecord>(key: StorageKey, what: string): Promise<T | undefined> {
    try {
      return (await this.#provider.read(key)) as T | undefined;
    } catch (error) {
      throw this.#failed(what, 'read from', error);
    }
  }

  async commit(commit: StorageCommit, what: string): Promise<boolean> {
    try {
      this.host.checkNotFenced();
      return await this.#provider.commit(commit);
    } catch (error) {
      throw this.#failed(what, 'written to', error);
    }
  }

  async list(first: StorageKey, limit = PAGE): Promise<StorageKey[]> {
    try {
      return await this.#provider.list(first, limit);
    } catch (error) {
      throw this.#failed('The keys', 'read from', error);
    }
  }

  /** A page of one type's keys, and where the next begins. */
  async keys(
    type: string,
    prefix: string,
    first = prefix,
  ): Promise<[keys: string[], next: string | undefined]> {
    const found = await this.list([type, first]);
    const keys = found.flatMap((key) => (key[0] === type && key[1].startsWith(prefix) ? key[1] : []));
    return [keys, keys.length === PAGE ? `${keys.at(-1)}\0` : undefined];
  }

  /** Returns the new epoch. */
  async clear(): Promise<string> {
    const revision = this.host.randomId();
    try {
      await this.#provider.clear(EPOCH, { revision });
    } catch (error) {
      throw this.#failed('The records', 'deleted from', error);
    }
    return revision;
  }

  async guardsOf(grain: StorageKey, isOrigin: boolean, what: string): Promise<Guards> {
    const [epoch, owner] = await Promise.all([
      this.read(EPOCH, what),
      isOrigin ? this.read(ownerKey(grain), what) : undefined,
    ]);
    return isOrigin ? { epoch: epoch?.revision, owner: [owner?.revision] } : { epoch: epoch?.revision };
  }

  /** A clear deletes every record, so one whose revision is checked needs no check of the epoch. */
  checksOf(grain: StorageKey, { epoch, owner }: Guards, hasRecord: boolean): StorageCommit['checks'] {
    return [
      ...(hasRecord ? [] : [{ key: EPOCH, revision: epoch }]),
      ...(owner ? [{ key: ownerKey(grain), revision: owner[0] }] : []),
    ];
  }

  outdating(grain: StorageKey, loaded: Guards, found: Guards): GrainmillError | undefined {
    const label = grain.join('/');
    if (found.epoch !== undefined && found.epoch !== loaded.epoch)
      return this.host.error(
        'STATE_CLEARED',
        `storage.clear() has ended this activation of ${label}. Call again to start afresh.`,
      );
    if (found.owner?.[0] === undefined || found.owner[0] === loaded.owner?.[0]) return undefined;
    return this.host.error(
      'WORKER_LOST',
      `Another tab has taken ${label} over, since this one was silent. Call again.`,
    );
  }

  /** For a commit that was refused: throws if the guards are why. */
  async checkGuards(grain: StorageKey, guards: Guards, what: string): Promise<Guards> {
    const found = await this.guardsOf(grain, guards.owner !== undefined, what);
    const error = this.outdating(grain, guards, found);
    if (error) throw error;
    return found;
  }
}
