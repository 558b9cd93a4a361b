// A storage provider over one object's own storage. It answers at once: the engine lets no message leave the object
// until what was written before is on disk, and ends the object if that fails.

import { isObject } from '../../base/options.js';
import type { StorageCommit, StorageKey, StorageProvider, StorageRecord } from '../../storage/provider.js';
import type { Disk } from './engine.js';

/** Cloudflare's limit for a key with its value. workerd takes more, so it is kept here for both to behave alike. */
export const MOST_RECORD_BYTES = 2_000_000;

// The engine orders keys as UTF-8 and changes lone surrogates, and a provider must order them by code unit. So a key
// is stored in printable ASCII. Lower units begin with '"' and higher ones with '~', and '!' sorts before them all.
const FIRST = 'record ';
const END = 'record!';
const SEPARATOR = '!';

const escaped = (text: string) =>
  text.replace(
    /[^#-}]/g,
    (unit) => (unit < '#' ? '"' : '~') + unit.charCodeAt(0).toString(16).padStart(4, '0'),
  );
const unescaped = (text: string) =>
  text.replace(/["~](.{4})/g, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));

const nameOf = ([type, key]: StorageKey) => FIRST + escaped(type) + SEPARATOR + escaped(key);
const keyOf = (name: string) => name.slice(FIRST.length).split(SEPARATOR).map(unescaped) as StorageKey;

/** Close to what the engine's structured clone takes, which it does not tell. It stops counting past the limit. */
function sizeOf(record: object): number {
  const objects = new Set([record]);
  let bytes = 0;
  const add = (value: unknown) => {
    if (typeof value === 'string') bytes += 2 + value.length * (/[\u0100-\uffff]/.test(value) ? 2 : 1);
    else bytes += typeof value === 'number' && (value | 0) !== value ? 9 : 3;
    if (isObject(value)) objects.add(value);
  };
  for (const value of objects) {
    if (bytes > MOST_RECORD_BYTES) break;
    if (value instanceof ArrayBuffer) bytes += value.byteLength;
    else if (ArrayBuffer.isView(value)) add(value.buffer);
    else if (Array.isArray(value) || value instanceof Set) value.forEach(add);
    else
      for (const [key, item] of value instanceof Map ? value : Object.entries(value)) {
        add(key);
        add(item);
      }
  }
  return bytes;
}

export class ObjectStorage implements StorageProvider {
  readonly #disk: Disk;
  readonly #onCommit: (commit: StorageCommit) => void;

  /** What `onCommit` writes is stored with the commit. */
  constructor(disk: Disk, onCommit: (commit: StorageCommit) => void = () => {}) {
    this.#disk = disk;
    this.#onCommit = onCommit;
  }

  #get(key: StorageKey): StorageRecord | undefined {
    return this.#disk.kv.get(nameOf(key)) as StorageRecord | undefined;
  }

  #put(key: StorageKey, record: StorageRecord): void {
    const name = nameOf(key);
    if (name.length + sizeOf(record) > MOST_RECORD_BYTES)
      throw new RangeError(
        `a server stores at most ${MOST_RECORD_BYTES} bytes for a state or for one row. Keep large data in a table, in rows below that size`,
      );
    this.#disk.kv.put(name, record);
  }

  keysFrom(first: StorageKey, limit: number): StorageKey[] {
    return Array.from(this.#disk.kv.list({ start: nameOf(first), end: END, limit }), ([name]) => keyOf(name));
  }

  async read(key: StorageKey): Promise<StorageRecord | undefined> {
    return this.#get(key);
  }

  async list(first: StorageKey, limit: number): Promise<StorageKey[]> {
    return this.keysFrom(first, limit);
  }

  async commit(commit: StorageCommit): Promise<boolean> {
    if (commit.checks.some(({ key, revision }) => this.#get(key)?.revision !== revision)) return false;
    this.#disk.transactionSync(() => {
      for (const { key, record } of commit.changes) {
        if (record) this.#put(key, record);
        else this.#disk.kv.delete(nameOf(key));
      }
    });
    this.#onCommit(commit);
    return true;
  }

  async clear(key: StorageKey, record: StorageRecord): Promise<void> {
    const { kv } = this.#disk;
    this.#disk.transactionSync(() => {
      for (const name of Array.from(kv.list({ start: FIRST, end: END }), ([name]) => name)) kv.delete(name);
      this.#put(key, record);
    });
  }
}
