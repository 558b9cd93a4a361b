// A provider is the user's code, and may fail in any way. Everything reaches it through `Records`, which turns a
// failure into STORAGE_FAILED, and lets no commit leave a worker that has been given up.

import { GrainmillError } from '../base/error.js';
import type { Platform } from '../platform/platform.js';
import type { Diagnostic } from '../protocol/diagnostic.js';
import type { Erasures } from '../protocol/settings.js';
import type { StorageCommit, StorageKey, StorageProvider, StorageRecord } from './provider.js';
import { EPOCH, initialKey, OWN, ownerKey, PAGE_LENGTH } from './record-keys.js';
import { Snapshots } from './snapshots.js';
import type { Reviver } from './stored-state.js';
import type { TablesBackup } from './table-record.js';
import type { Guards, StorageChange } from './types.js';

/** What storage needs of the thread that it runs on. */
export interface StorageHost extends Reviver {
  readonly settings: Readonly<Erasures & { name: string; id: string; durability: 'strict' | 'relaxed' }>;
  readonly platform: Pick<Platform, 'timers' | 'randomId' | 'wallClock'>;
  /** How often the database has been deleted under this worker. */
  deletions: number;
  /** Throws if this worker has been given up, and its grains may live elsewhere soon. */
  checkNotFenced(): void;
  report(diagnostic: Diagnostic, subject?: string): void;
  reportError(what: string, grains: string[], error: unknown): void;
  /** Whether this build has the grain type, and its class has the method. */
  listsMethod(type: string, method: string): boolean;
  /** The `version` that this build has for a persistent type. */
  versionOf(type: string): number | undefined;
  /** Rejects with STORAGE_FAILED. */
  loadTables(): Promise<TablesBackup>;
  /** Calls a reminder's method, unless the reminder has another time than `dueAt` when the call starts. */
  tick(type: string, key: string, method: string, dueAt: number): unknown;
  /** Tells whoever keeps the `ReminderClock` when a reminder will be due. */
  noteDue(at: number): void;
  /** Tells every worker of every tab, for the live values that have listed keys. */
  noteKeysChanged?(): void;
  /** Ends what is from before a clear, and tells the runtime's other threads. */
  foundErasures(erasures: Erasures, hasLostLocks?: boolean): void;
  /** Runs `commit`, which says whether it made the change, so that other runtimes learn of that. */
  announce(change: StorageChange, commit: () => Promise<boolean>): Promise<boolean>;
}

export { EPOCH, initialKey, OWN, ownerKey };

/** Every worker notices a deleted database. One that has read no epoch since the latest clear has nothing left to forget. */
export function noteErased(host: StorageHost, hasLostLocks?: boolean): void {
  const { clears, epoch } = host.settings;
  host.deletions++;
  host.foundErasures({ clears: epoch === undefined ? clears : clears + 1, epoch: undefined }, hasLostLocks);
}

function adviceOn(errorName: string): string {
  if (errorName === 'QuotaExceededError') return "The site's storage is full: free some, or store less.";
  if (errorName === 'VersionError' || errorName === 'NotFoundError')
    return 'The database belongs to a newer grainmill or to other code: give start() another name.';
  return 'What is stored is unchanged.';
}

/** Whether it deletes a grain's record, or writes one that may not have been there. */
function mayChangeKeys({ checks, changes }: StorageCommit): boolean {
  const states = changes.filter(({ key }) => key[0] !== OWN);
  const known = checks.filter(({ key }) => key[0] !== OWN);
  return (
    states.some(({ record }) => !record) ||
    (states.length > 0 && (known.length === 0 || known.some(({ revision }) => revision === undefined)))
  );
}

export class Records {
  readonly host: StorageHost;
  readonly snapshots: Snapshots = new Snapshots(this);
  readonly #provider: StorageProvider;

  constructor(host: StorageHost, provider: StorageProvider) {
    this.host = host;
    this.#provider = provider;
  }

  /** `what` begins the message of an error, as in "The state of Cart/42". */
  async #attempt<T>(what: string, verb: string, operation: () => Promise<T>): Promise<T> {
    try {
      return await operation();
    } catch (cause) {
      const { name, message } = Object(cause) as Error;
      const why = name ? `${name}: ${message}` : String(cause);
      const failed = `${what} could not be ${verb} the database "${this.host.settings.name}" (${why}).`;
      throw new GrainmillError('STORAGE_FAILED', `${failed} ${adviceOn(name)}`, { cause });
    }
  }

  /** For an operation that may be repeated. What it did while the database was being deleted no longer holds. */
  async #onPresent<T>(what: string, verb: string, operation: () => Promise<T>): Promise<T> {
    const { deletions } = this.host;
    const result = await this.#attempt(what, verb, operation);
    return deletions === this.host.deletions ? result : this.#onPresent(what, verb, operation);
  }

  read<T extends StorageRecord>(key: StorageKey, what: string): Promise<T | undefined> {
    return this.#onPresent(what, 'read from', () => this.#provider.read(key) as Promise<T | undefined>);
  }

  async commit(commit: StorageCommit, what: string): Promise<boolean> {
    const isCommitted = await this.snapshots.commit(commit, what);
    if (isCommitted && mayChangeKeys(commit)) this.host.noteKeysChanged?.();
    return isCommitted;
  }

  /** Only for `Snapshots`, since an open export would not notice it. */
  commitBare(commit: StorageCommit, what: string): Promise<boolean> {
    return this.#attempt(what, 'written to', () => {
      this.host.checkNotFenced();
      return this.#provider.commit(commit);
    });
  }

  list(first: StorageKey, limit = PAGE_LENGTH): Promise<StorageKey[]> {
    return this.#onPresent('The keys', 'read from', () => this.#provider.list(first, limit));
  }

  /** A page of one type's keys, and where the next begins. */
  async keys(type: string, prefix: string, first = prefix): Promise<[keys: string[], next?: string]> {
    const found = await this.list([type, first]);
    const keys = found.flatMap((key) => (key[0] === type && key[1].startsWith(prefix) ? key[1] : []));
    return [keys, keys.length === PAGE_LENGTH ? `${keys.at(-1)}\0` : undefined];
  }

  /** All the keys of the runtime's own records that begin so. */
  async *ownKeys(prefix: string): AsyncGenerator<string> {
    for (let first: string | undefined = prefix; first !== undefined; ) {
      const [keys, next]: [string[], string?] = await this.keys(OWN, prefix, first);
      yield* keys;
      first = next;
    }
  }

  /** `clears` is the runtime's count once this is done. The epoch holds it, for a worker that reads before it is told. */
  async clear(clears: number): Promise<Erasures> {
    const { host } = this;
    const revision = `${host.settings.id} ${clears}`;
    await host.announce(['cleared', revision], async () => {
      await this.#onPresent('The records', 'deleted from', () => this.#provider.clear(EPOCH, { revision }));
      return true;
    });
    this.#noteEpoch(revision);
    return { clears: host.settings.clears, epoch: host.settings.epoch };
  }

  #noteEpoch(epoch: string): void {
    const { id, clears, epoch: known } = this.host.settings;
    if (epoch === known) return;
    const own = epoch.startsWith(id) ? Number(epoch.slice(id.length)) : 0;
    this.host.foundErasures({ clears: Math.max(own, known === undefined ? clears : clears + 1), epoch });
  }

  /** An epoch that is not the known one shows a clear, or that the records were deleted from outside. */
  async readEpoch(what: string): Promise<string | undefined> {
    const { settings } = this.host;
    for (;;) {
      const { clears, epoch: known } = settings;
      const epoch = (await this.read(EPOCH, what))?.revision;
      // News that came during the read may be later than what it found.
      if (clears === settings.clears && known === settings.epoch) this.#noteEpoch(epoch ?? '');
      if ((epoch ?? '') === settings.epoch) return epoch;
    }
  }

  async guardsOf(grain: StorageKey, isOrigin: boolean, what: string): Promise<Guards> {
    const [epoch, owner] = await Promise.all([
      this.readEpoch(what),
      isOrigin ? this.read(ownerKey(grain), what) : undefined,
    ]);
    const { clears } = this.host.settings;
    return isOrigin ? { epoch, clears, owner: [owner?.revision] } : { epoch, clears };
  }
}
