// A storage provider over one object's own storage. It answers at once: the engine lets no message leave the object
// until what was written before is on disk, and ends the object if that fails.

import { isObject } from '../../base/options.js';
import { type CodecOptions, decodeCopy, encode } from '../../codec/index.js';
import { ALL_INLINE } from '../../remote/socket.js';
import type { StorageCommit, StorageKey, StorageProvider, StorageRecord } from '../../storage/provider.js';
import type { Disk } from './engine.js';

/** Cloudflare takes 2 MB for a key with its value. A record that may be above half of that is stored in parts. */
const PART_BYTES = 1_000_000;
const PART_OPTIONS: CodecOptions = { ...ALL_INLINE, mostDepth: Infinity };

/** Stands under a record's name when that is in parts. They are its bytes in the codec's format, in order. */
type Head = [revision: string, bytes: number];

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
const partOf = (name: string, offset: number) => `part ${offset / PART_BYTES} ${name}`;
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
    if (bytes > PART_BYTES) break;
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

  #revisionOf(key: StorageKey): string | undefined {
    const stored = this.#disk.kv.get(nameOf(key)) as StorageRecord | Head | undefined;
    return Array.isArray(stored) ? stored[0] : stored?.revision;
  }

  /** An undefined `record` deletes. */
  #set(name: string, record: StorageRecord | undefined): void {
    const { kv } = this.#disk;
    for (let at = 0; kv.delete(partOf(name, at)); ) at += PART_BYTES;
    if (!record) kv.delete(name);
    else if (sizeOf(record) <= PART_BYTES) kv.put(name, record);
    else {
      const { bytes, length } = encode(record, 'record', PART_OPTIONS);
      for (let at = 0; at < length; at += PART_BYTES)
        kv.put(partOf(name, at), bytes.slice(at, Math.min(at + PART_BYTES, length)));
      kv.put(name, [record.revision, length] satisfies Head);
    }
  }

  keysFrom(first: StorageKey, limit: number): StorageKey[] {
    return Array.from(this.#disk.kv.list({ start: nameOf(first), end: END, limit }), ([name]) => keyOf(name));
  }

  async read(key: StorageKey): Promise<StorageRecord | undefined> {
    const { kv } = this.#disk;
    const name = nameOf(key);
    const stored = kv.get(name) as StorageRecord | Head | undefined;
    if (!Array.isArray(stored)) return stored;
    const bytes = new Uint8Array(stored[1]);
    for (let at = 0; at < bytes.length; at += PART_BYTES) {
      const part = kv.get(partOf(name, at));
      if (!part) throw new Error('a part of the record is missing');
      bytes.set(part as Uint8Array, at);
    }
    return decodeCopy({ bytes }, PART_OPTIONS) as StorageRecord;
  }

  async list(first: StorageKey, limit: number): Promise<StorageKey[]> {
    return this.keysFrom(first, limit);
  }

  async commit(commit: StorageCommit): Promise<boolean> {
    if (commit.checks.some(({ key, revision }) => this.#revisionOf(key) !== revision)) return false;
    this.#disk.transactionSync(() => {
      for (const { key, record } of commit.changes) this.#set(nameOf(key), record);
    });
    this.#onCommit(commit);
    return true;
  }

  async clear(key: StorageKey, record: StorageRecord): Promise<void> {
    const { kv } = this.#disk;
    this.#disk.transactionSync(() => {
      for (const name of Array.from(kv.list({ start: FIRST, end: END }), ([name]) => name))
        this.#set(name, undefined);
      this.#set(nameOf(key), record);
    });
  }
}
