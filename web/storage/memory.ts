import {
  conflict,
  type StorageContext,
  type StorageProvider,
  type StoredKey,
  type StoredRecord,
  storageFailed,
} from './provider.js';

/** By the key as JSON. */
export type MemoryRecords = Map<string, StoredRecord>;

/** Records in a map, which other workers and runtimes may share. */
export class MemoryStorage implements StorageProvider {
  readonly #context: StorageContext;
  readonly #records: MemoryRecords;
  /** Comes before and after each operation, so that its worker may be lost at either point. */
  readonly #latency: () => Promise<void>;

  constructor(context: StorageContext, records: MemoryRecords, latency: () => Promise<void>) {
    this.#context = context;
    this.#records = records;
    this.#latency = latency;
  }

  async read(key: StoredKey): Promise<StoredRecord | undefined> {
    await this.#latency();
    const record = structuredClone(this.#records.get(JSON.stringify(key)));
    await this.#latency();
    return record;
  }

  async write(key: StoredKey, expected: string | undefined, record: StoredRecord | undefined): Promise<void> {
    await this.#latency();
    const name = JSON.stringify(key);
    const found = this.#records.get(name);
    if (found?.revision !== expected) throw conflict(key, expected, found);
    try {
      this.#context.checkFence();
      if (record) this.#records.set(name, structuredClone(record));
      else this.#records.delete(name);
    } catch (error) {
      throw storageFailed(this.#context.name, key, 'written to', error);
    }
    await this.#latency();
  }
}
