import * as F from './format.js';
import { Numbering } from './numbering.js';

const INITIAL_BYTES = 4096;
const KEPT_BYTES = 2 * F.MAX_INLINE;
/** A longer string is aligned, as a buffer is. */
const ALIGNED_LENGTH = 1024;
const utf8 = new TextEncoder();

/** Writes primitives and keys into a scratch buffer that grows. */
export class Writer {
  bytes = new Uint8Array(INITIAL_BYTES);
  at = 0;
  #view = new DataView(this.bytes.buffer);
  readonly #keys = new Numbering<string>();
  // Objects of one shape repeat their keys in order, so the key that followed this one last time is
  // tried first. Both arrays are indexed by a key's code, and hold stale entries from `#nextCode` up.
  #keyOf: string[] = ['', ''];
  #follower: number[] = [0, 0];
  #lastCode = 0;
  #nextCode = F.FIRST_KEY;

  reset(): void {
    this.at = 0;
    if (this.bytes.length > KEPT_BYTES) this.#use(new Uint8Array(INITIAL_BYTES));
    if (this.#nextCode === F.FIRST_KEY) return;
    this.#keys.clear();
    if (this.#nextCode > 256) {
      this.#keyOf = ['', ''];
      this.#follower = [0, 0];
    }
    this.#lastCode = this.#follower[0] = 0;
    this.#nextCode = F.FIRST_KEY;
  }

  #use(bytes: Uint8Array<ArrayBuffer>): void {
    this.bytes = bytes;
    this.#view = new DataView(bytes.buffer);
  }

  #reserve(length: number): void {
    if (this.at + length > this.bytes.length) this.#grow(length);
  }

  #grow(length: number): void {
    const bytes = new Uint8Array(Math.max(this.at + length + INITIAL_BYTES, this.at * 2));
    bytes.set(this.bytes.subarray(0, this.at));
    this.#use(bytes);
  }

  byte(value: number): void {
    this.#reserve(1);
    this.bytes[this.at++] = value;
  }

  count(value: number): void {
    for (; value > 127; value >>>= 7) this.byte(value | 128);
    this.byte(value);
  }

  /** Writes a primitive of a few bytes. False, having written nothing, for anything else. */
  short(value: unknown): boolean {
    if (typeof value === 'number') this.number(value);
    else if (typeof value === 'string' && value.length < F.SHORT_STRING) this.string(value);
    else if (typeof value === 'boolean') this.byte(value ? F.TRUE : F.FALSE);
    else if (value === undefined) this.byte(F.UNDEFINED);
    else if (value === null) this.byte(F.NULL);
    else return false;
    return true;
  }

  number(value: number): void {
    this.#reserve(9);
    const at = this.at;
    if ((value | 0) !== value || Object.is(value, -0)) {
      this.bytes[at] = F.FLOAT64;
      this.#view.setFloat64(at + 1, value, true);
      this.at = at + 9;
    } else if (value >= 0 && value < 256 - F.SMALL_INT) {
      this.bytes[at] = F.SMALL_INT + value;
      this.at = at + 1;
    } else {
      this.bytes[at] = F.INT32;
      this.#view.setInt32(at + 1, value, true);
      this.at = at + 5;
    }
  }

  string(value: string): void {
    const length = value.length;
    if (length >= F.SHORT_STRING) {
      this.#longString(value);
      return;
    }
    this.#reserve(1 + length * 3);
    const bytes = this.bytes;
    let at = this.at;
    bytes[at++] = length;
    for (let i = 0; i < length; i++) {
      let unit = value.charCodeAt(i);
      for (; unit > 127; unit >>= 7) bytes[at++] = unit | 128;
      bytes[at++] = unit;
    }
    this.at = at;
  }

  #longString(value: string): void {
    this.#reserve(13 + value.length * 3);
    const { at, bytes } = this;
    const start = value.length < ALIGNED_LENGTH ? at + 6 : (at + 13) & ~7;
    const { written } = utf8.encodeInto(value, bytes.subarray(start));
    // ASCII has no lone surrogate to lose, and in Firefox looking for one costs as much as encoding.
    if (written === value.length || value.isWellFormed()) {
      bytes[at] = F.UTF8;
      this.#view.setUint32(at + 1, written, true);
      bytes[at + 5] = start - at - 6;
      this.at = start + written;
    } else {
      const step = F.SHORT_STRING - 1;
      this.byte(F.CHUNKED_STRING);
      this.count(Math.ceil(value.length / step));
      for (let i = 0; i < value.length; i += step) this.string(value.slice(i, i + step));
    }
  }

  key(key: string): void {
    let code = this.#follower[this.#lastCode] as number;
    if (code && this.#keyOf[code] === key) this.count(code);
    else code = this.#unexpectedKey(key);
    this.#lastCode = code;
  }

  #unexpectedKey(key: string): number {
    let code = this.#keys.meet(key) + F.FIRST_KEY;
    this.count(code);
    if (code === F.NEW_KEY) {
      this.string(key);
      code = this.#nextCode++;
      this.#keyOf[code] = key;
      this.#follower[code] = 0;
    }
    this.#follower[this.#lastCode] = code;
    return code;
  }

  buffer(contents: Uint8Array): void {
    this.count(contents.length);
    // V8 copies out of shared memory a byte at a time unless both sides are aligned to a word.
    const padding = ~this.at & 7;
    this.byte(padding);
    this.#reserve(padding + contents.length);
    this.bytes.set(contents, this.at + padding);
    this.at += padding + contents.length;
  }
}
