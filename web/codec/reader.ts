import * as F from './format.js';
import type { Source } from './types.js';

const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

let scratch = new Uint8Array(1024);

/** One array for each length, so that a short string is one call and no garbage. */
const unitsByLength = Array.from({ length: F.SHORT_STRING }, (_, length) =>
  new Array<number>(length).fill(0),
);

/** Short ASCII keys by hash. A string made afresh must be interned before each use as a property name. */
const knownKeys = new Array<string>(1024).fill('');

/** Reads what `Writer` wrote. */
export class Reader {
  readonly bytes: Uint8Array;
  readonly view: DataView;
  at: number;
  #keys: string[] | undefined;

  constructor(source: Source, offset: number) {
    this.bytes = source.bytes;
    this.view = source.view;
    this.at = offset;
  }

  byte(): number {
    return this.bytes[this.at++] as number;
  }

  count(): number {
    let byte = this.byte();
    if (byte < 128) return byte;
    let value = byte & 127;
    for (let shift = 7; byte > 127; shift += 7) {
      byte = this.byte();
      value |= (byte & 127) << shift;
    }
    return value >>> 0;
  }

  string(tag = this.byte()): string {
    if (tag < F.SHORT_STRING) {
      const units = unitsByLength[tag] as number[];
      const { bytes, at } = this;
      let seenBits = 0;
      for (let i = 0; i < tag; i++) {
        const byte = bytes[at + i] as number;
        units[i] = byte;
        seenBits |= byte;
      }
      if (seenBits < 128) this.at += tag;
      else for (let i = 0; i < tag; i++) units[i] = this.count();
      return String.fromCharCode.apply(null, units);
    }
    if (tag === F.UTF8) {
      const length = this.view.getUint32(this.at, true);
      const start = this.at + 5 + (this.bytes[this.at + 4] as number);
      this.at = start + length;
      // TextDecoder refuses shared memory, and a new buffer costs ten times as much as the copy.
      if (scratch.length < length) scratch = new Uint8Array(length + (length >> 2));
      scratch.set(this.bytes.subarray(start, this.at));
      return utf8.decode(scratch.subarray(0, length));
    }
    let text = '';
    for (let left = this.count(); left > 0; left--) text += this.string();
    return text;
  }

  /** Undefined at the end of the fields. */
  key(): string | undefined {
    const code = this.count();
    if (code === F.END_OF_FIELDS) return undefined;
    this.#keys ??= [];
    if (code !== F.NEW_KEY) return this.#keys[code - F.FIRST_KEY];
    const key = this.#newKey();
    this.#keys.push(key);
    return key;
  }

  #newKey(): string {
    const length = this.byte();
    if (length >= F.SHORT_STRING) return this.string(length);
    const { bytes, at } = this;
    let hash = length;
    for (let i = 0; i < length; i++) hash = (hash * 31 + (bytes[at + i] as number)) & 1023;
    const known = knownKeys[hash] as string;
    if (known.length === length) {
      let i = 0;
      while (i < length && known.charCodeAt(i) === bytes[at + i]) i++;
      if (i === length) {
        this.at += length;
        return known;
      }
    }
    const key = this.string(length);
    // Only in ASCII is each unit one byte.
    if (this.at === at + length) knownKeys[hash] = key;
    return key;
  }

  buffer(): ArrayBuffer {
    const length = this.count();
    const padding = this.byte();
    this.at += padding + length;
    return new Uint8Array(this.bytes.subarray(this.at - length, this.at)).buffer;
  }
}
