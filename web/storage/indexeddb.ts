// IndexedDB. Stored format 1 is described in docs/persistence.md, and every release must open it.

import { type IDBPDatabase, openDB } from 'idb';
import type { GrainmillError } from '../base/error.js';
import { within } from '../platform/countdown.js';
import type { TimerQueue } from '../platform/timer-queue.js';
import {
  conflict,
  type StorageContext,
  type StorageProvider,
  type StoredKey,
  type StoredRecord,
  storageFailed,
} from './provider.js';

const FORMAT = 1;
const STORE = 'grains';
/** Other code may leave an empty database. Giving that its store raises its version, so this says the format. */
const MARKER = 'format 1';
const OPEN_LIMIT_MS = 5000;

interface Write {
  key: StoredKey;
  expected: string | undefined;
  /** Undefined deletes. */
  record: StoredRecord | undefined;
  resolve(): void;
  reject(error: unknown): void;
}

interface Reading {
  keys: StoredKey[];
  records: Promise<(StoredRecord | undefined)[]>;
}

async function readAll(database: IDBPDatabase, keys: StoredKey[]): Reading['records'] {
  const { store, done } = database.transaction(STORE);
  const [found] = await Promise.all([Promise.all(keys.map((key) => store.get(key))), done]);
  return found;
}

/** One worker's connection. Writes that are ready while a transaction runs share the next. */
export class IndexedDbStorage implements StorageProvider {
  readonly #timers: TimerQueue;
  readonly #name: string;
  readonly #checkFence: () => void;
  #database: Promise<IDBPDatabase> | undefined;
  #ready: Write[] = [];
  #isWriting = false;
  #reading: Reading | undefined;
  #latest: Promise<unknown> = Promise.resolve();

  constructor({ name, timers, checkFence }: StorageContext) {
    this.#timers = timers;
    this.#name = name;
    this.#checkFence = checkFence;
  }

  #failure(key: StoredKey, verb: 'read from' | 'written to', cause: unknown): GrainmillError {
    return storageFailed(this.#name, key, verb, cause);
  }

  async #connect(): Promise<IDBPDatabase> {
    const forget = () => {
      this.#database = undefined;
    };
    const open = (version?: number) =>
      openDB(this.#name, version, {
        upgrade(database) {
          if (database.objectStoreNames.length > 0) return;
          database.createObjectStore(STORE);
          if (version) database.createObjectStore(MARKER);
        },
        // Someone wants to delete or upgrade it.
        blocking(_current, _blocked, event) {
          (event.target as IDBDatabase).close();
          forget();
        },
        terminated: forget,
      });
    const opening = open().then(async (found) => {
      const isEmpty = found.objectStoreNames.length === 0;
      if (isEmpty) found.close();
      const database = isEmpty ? await open(found.version + 1) : found;
      if (database.version === FORMAT || database.objectStoreNames.contains(MARKER)) return database;
      database.close();
      throw new DOMException(`it has version ${database.version}`, 'VersionError');
    });
    return within(this.#timers, OPEN_LIMIT_MS, opening, () => {
      opening.then((late) => late.close(), forget);
      throw new DOMException(
        'another tab is deleting or upgrading it, or other code keeps it open; close that',
        'Blocked',
      );
    });
  }

  #open(): Promise<IDBPDatabase> {
    this.#database ??= this.#connect().catch((error) => {
      this.#database = undefined;
      throw error;
    });
    return this.#database;
  }

  /** In WebKit, a worker that ends with two transactions in flight locks the database for good (bug 324094). */
  #alone<T>(transact: (database: IDBPDatabase) => Promise<T>): Promise<T> {
    const attempt = async (mayRepeat: boolean): Promise<T> => {
      const database = await this.#open();
      try {
        return await transact(database);
      } catch (error) {
        // A browser may close or lose a connection with no event. On a closed one nothing has begun.
        const { name } = error as Error;
        if (name !== 'InvalidStateError' && name !== 'UnknownError') throw error;
        database.close();
        this.#database = undefined;
        if (mayRepeat && name === 'InvalidStateError') return attempt(false);
        throw error;
      }
    };
    const result = this.#latest.then(() => attempt(true));
    this.#latest = result.catch(() => {});
    return result;
  }

  /** Reads that are asked for while a transaction runs share the next. */
  async read(key: StoredKey): Promise<StoredRecord | undefined> {
    try {
      await this.#open();
      this.#reading ??= this.#beginReading();
      const { keys, records } = this.#reading;
      const index = keys.push(key) - 1;
      try {
        return (await records)[index];
      } catch (error) {
        if (keys.length === 1) throw error;
        // Another record may be to blame.
        return (await this.#alone((database) => readAll(database, [key])))[0];
      }
    } catch (error) {
      throw this.#failure(key, 'read from', error);
    }
  }

  #beginReading(): Reading {
    const keys: StoredKey[] = [];
    void this.#latest.then(() => {
      this.#reading = undefined;
    });
    const records = this.#alone((database) => readAll(database, keys));
    return { keys, records };
  }

  write(key: StoredKey, expected: string | undefined, record: StoredRecord | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#ready.push({ key, expected, record, resolve, reject });
      if (!this.#isWriting) void this.#writeAll();
    });
  }

  async #writeAll(): Promise<void> {
    this.#isWriting = true;
    while (this.#ready.length > 0) {
      const database = await this.#open().catch((error) => {
        for (const write of this.#ready.splice(0))
          write.reject(this.#failure(write.key, 'written to', error));
      });
      if (!database) continue;
      // Every revision is read before anything is written, so one key gets one write a transaction.
      const batch = new Map<string, Write>();
      this.#ready = this.#ready.filter((write) => {
        const name = JSON.stringify(write.key);
        return batch.has(name) || !batch.set(name, write);
      });
      await this.#commit([...batch.values()]);
    }
    this.#isWriting = false;
  }

  async #commit(writes: Write[]): Promise<void> {
    try {
      const refusals = await this.#alone((database) => this.#transact(database, writes));
      for (const write of writes) {
        if (refusals.has(write)) write.reject(refusals.get(write));
        else write.resolve();
      }
    } catch (error) {
      const [only] = writes;
      if (only && writes.length === 1) only.reject(this.#failure(only.key, 'written to', error));
      // Nothing was written, and one of them may be to blame.
      else for (const write of writes) await this.#commit([write]);
    }
  }

  async #transact(database: IDBPDatabase, writes: Write[]): Promise<Map<Write, unknown>> {
    this.#checkFence();
    const refusals = new Map<Write, unknown>();
    const transaction = database.transaction(STORE, 'readwrite');
    const { store } = transaction;
    let requestError: unknown;
    // Not `done`, which rejects when one request fails: after `commit`, Firefox keeps the others all the same.
    transaction.done.catch(() => {});
    const ended = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () =>
        reject(transaction.error ?? requestError ?? new DOMException('it was aborted', 'AbortError'));
    });
    const change = async () => {
      const found: (StoredRecord | undefined)[] = await Promise.all(writes.map(({ key }) => store.get(key)));
      this.#checkFence();
      writes.forEach((write, index) => {
        const { key, expected, record } = write;
        const refuse = (error: unknown) => {
          requestError ??= error;
          refusals.set(write, this.#failure(key, 'written to', error));
        };
        try {
          if (found[index]?.revision !== expected) refusals.set(write, conflict(key, expected, found[index]));
          else (record ? store.put(record, key) : store.delete(key)).catch(refuse);
        } catch (error) {
          refuse(error);
        }
      });
      // Now, so that a long turn on this worker cannot keep the store locked for the others.
      transaction.commit();
    };
    await Promise.all([change(), ended]);
    return refusals;
  }
}
