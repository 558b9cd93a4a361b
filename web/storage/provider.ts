// The public interface to storage. docs/storage.md describes the records that go through it.

export type StorageKey = [type: string, key: string];

/** Whatever `structuredClone` can copy. Only its revision means anything to a provider. */
export interface StorageRecord {
  revision: string;
}

export interface StorageCommit {
  /** The revision that each of these records must have. Undefined says that there must be none. */
  checks: { key: StorageKey; revision: string | undefined }[];
  /** An undefined `record` deletes. */
  changes: { key: StorageKey; record: StorageRecord | undefined }[];
}

/** Where persistent grains and reminders are kept. Each worker has its own, over the same records. */
export interface StorageProvider {
  read(key: StorageKey): Promise<StorageRecord | undefined>;
  /** Up to `limit` keys from `first` on, in order: by type and then by key, as `<` compares strings. */
  list(first: StorageKey, limit: number): Promise<StorageKey[]>;
  /** In one step: makes all the changes if all the checks hold. Resolves, once that is safe, with whether they did. */
  commit(commit: StorageCommit): Promise<boolean>;
  /** In one step: deletes every record, and writes this one. */
  clear(key: StorageKey, record: StorageRecord): Promise<void>;
}
