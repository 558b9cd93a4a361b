// The decoder trusts its bytes, which makes it fast and small. A server reads bytes from anyone, so it first walks
// them here, without building anything. What passes is decoded in time and memory in proportion to its length.

import { GrainmillError } from '../base/error.js';
import { DOM_EXCEPTION } from './errors.js';
import * as F from './format.js';
import { Reader } from './reader.js';
import type { Source } from './types.js';

export const VALUE_LIMITS = {
  depth: 256,
  objects: 200_000,
  /** Errors and regular expressions, each of which takes a few bytes to send and far more to make. */
  costlyObjects: 1000,
  /** Missing elements of arrays, beyond one for each byte of the value. */
  holes: 1024,
  bigintDigits: 4096,
  /** With each shared part and each property name written out wherever it is used, as storage or JSON would. */
  expandedBytes: 32 * 2 ** 20,
};

const VIEW =
  /^(DataView|(Int|Uint)(8|16|32)Array|Uint8ClampedArray|Float(16|32|64)Array|Big(Int|Uint)64Array)$/;
/** In `#sizes`: an object that is a buffer, whose views share its bytes everywhere. */
const BUFFER_MARK = -1;

function refuse(problem: string): never {
  throw new GrainmillError('NOT_COPYABLE', `A value from a client ${problem}.`);
}

function expect(isMet: boolean): void {
  if (!isMet) refuse('is malformed');
}

class Vetter {
  at: number;
  readonly #source: Source;
  readonly #end: number;
  readonly #leaves: readonly ArrayBuffer[];
  readonly #keys: string[] = [];
  /** By number, each object's expanded size. It is 0 until the object ends, so a cycle adds nothing. */
  readonly #sizes: number[] = [];
  #leavesUsed = 0;
  #costlyObjects = 0;
  #elementsLeft: number;
  /** What repeats have added to the length so far. */
  #repeated = 0;

  constructor(source: Source, start: number, end: number, leaves: readonly ArrayBuffer[]) {
    this.#source = source;
    this.at = start;
    this.#end = end;
    this.#leaves = leaves;
    this.#elementsLeft = end - start + VALUE_LIMITS.holes;
  }

  #skip(length: number): void {
    this.at += length;
    expect(this.at <= this.#end);
  }

  #byte(): number {
    this.#skip(1);
    return this.#source.bytes[this.at - 1] as number;
  }

  #count(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.#byte();
      value += (byte & 127) * scale;
      expect(value < 2 ** 32 && scale < 2 ** 32);
      if (byte < 128) return value;
    }
  }

  #repeat(bytes: number): void {
    this.#repeated += bytes;
    if (this.#repeated > VALUE_LIMITS.expandedBytes)
      refuse(`would take more than ${VALUE_LIMITS.expandedBytes} bytes with its repeated parts written out`);
  }

  #shortString(length: number): void {
    expect(length < F.SHORT_STRING);
    for (let left = length; left > 0; left--) this.#count();
  }

  #string(tag = this.#byte()): void {
    if (tag === F.UTF8) {
      this.#skip(4);
      const length = this.#source.view.getUint32(this.at - 4, true);
      this.#skip(this.#byte() + length);
    } else if (tag === F.CHUNKED_STRING) {
      for (let left = this.#count(); left > 0; left--) this.#shortString(this.#byte());
    } else {
      this.#shortString(tag);
    }
  }

  #number(tag = this.#byte()): void {
    expect(tag >= F.SMALL_INT || tag === F.INT32 || tag === F.FLOAT64);
    this.#skip(tag === F.INT32 ? 4 : tag === F.FLOAT64 ? 8 : 0);
  }

  #primitive(tag = this.#byte()): void {
    if (tag <= F.CHUNKED_STRING) {
      this.#string(tag);
    } else if (tag === F.BIGINT) {
      const start = this.at;
      this.#string();
      // Reading digits takes more than linear time.
      if (this.at - start > VALUE_LIMITS.bigintDigits + 16)
        refuse(`has a bigint of more than ${VALUE_LIMITS.bigintDigits} digits`);
    } else if (tag > F.TRUE) {
      this.#number(tag);
    }
  }

  /** Undefined at the end of the fields. */
  #key(): string | undefined {
    const code = this.#count();
    if (code === F.END_OF_FIELDS) return undefined;
    if (code === F.NEW_KEY) {
      const start = this.at;
      this.#string();
      this.#keys.push(new Reader(this.#source, start).string());
      return this.#keys.at(-1);
    }
    const key = this.#keys[code - F.FIRST_KEY];
    expect(key !== undefined);
    this.#repeat((key as string).length);
    return key;
  }

  #fields(depth: number, beforeValue?: (key: string) => void): void {
    for (let key = this.#key(); key !== undefined; key = this.#key()) {
      beforeValue?.(key);
      this.value(depth);
    }
  }

  #arrayLength(): number {
    const length = this.#count();
    this.#elementsLeft -= length;
    if (this.#elementsLeft < 0) refuse('has an array that is nearly all holes');
    return length;
  }

  #noteCostly(): void {
    if (++this.#costlyObjects > VALUE_LIMITS.costlyObjects)
      refuse(`has more than ${VALUE_LIMITS.costlyObjects} errors and regular expressions`);
  }

  /** Gives the number of the object, or -1 for a primitive. */
  value(depth: number): number {
    const tag = this.#byte();
    if (tag <= F.BIGINT || tag >= F.SMALL_INT) {
      this.#primitive(tag);
      return -1;
    }
    if (tag === F.SEEN) {
      const number = this.#count();
      expect(number < this.#sizes.length);
      this.#repeat(Math.max(this.#sizes[number] as number, 0));
      return number;
    }
    if (depth >= VALUE_LIMITS.depth) refuse(`is nested more than ${VALUE_LIMITS.depth} deep`);
    const number = this.#sizes.push(0) - 1;
    if (number >= VALUE_LIMITS.objects) refuse(`has more than ${VALUE_LIMITS.objects} objects`);
    const before = this.at + this.#repeated;
    this.#object(tag, depth + 1);
    const isBuffer = tag === F.BUFFER || tag === F.FOREIGN;
    this.#sizes[number] = isBuffer ? BUFFER_MARK : this.at + this.#repeated - before;
    return number;
  }

  #object(tag: number, depth: number): void {
    switch (tag) {
      case F.OBJECT:
      case F.DEEP_OBJECT:
        this.#fields(depth);
        break;
      case F.ARRAY:
        for (let left = this.#arrayLength(); left > 0; left--) {
          if (this.#source.bytes[this.at] === F.HOLE) this.#skip(1);
          else this.value(depth);
        }
        break;
      case F.KEYED_ARRAY: {
        const length = this.#arrayLength();
        // Either would make the array longer than it said.
        this.#fields(depth, (key) => expect(key !== 'length' && !(/^\d{1,10}$/.test(key) && +key >= length)));
        break;
      }
      case F.MAP:
      case F.SET: {
        const count = this.#count();
        expect(tag === F.SET || count % 2 === 0);
        for (let left = count; left > 0; left--) this.value(depth);
        break;
      }
      case F.ERROR: {
        this.#noteCostly();
        const base = this.#byte();
        this.#primitive();
        for (let left = base === DOM_EXCEPTION ? 2 : 0; left > 0; left--) this.#string();
        this.#fields(depth, () => this.#byte());
        break;
      }
      case F.DATE:
        this.#number();
        break;
      case F.REGEXP:
        this.#noteCostly();
        this.#string();
        this.#string();
        break;
      case F.BOXED:
        this.#primitive();
        break;
      case F.BUFFER: {
        const length = this.#count();
        this.#skip(this.#byte() + length);
        break;
      }
      case F.VIEW: {
        // The decoder calls the global of this name, and a length in place of the buffer would be allocated.
        expect(VIEW.test(this.#key() ?? ''));
        const buffer = this.value(depth);
        expect(this.#sizes[buffer] === BUFFER_MARK);
        this.#number();
        this.#number();
        break;
      }
      case F.FOREIGN:
        expect(this.#count() === this.#leavesUsed && this.#leavesUsed++ < this.#leaves.length);
        break;
      case F.EXPORTED:
        this.value(depth);
        break;
      case F.DESCRIBED:
        this.#string();
        break;
      case F.ENCODED_INSTANCE:
      case F.INSTANCE:
        expect(this.#key() !== undefined);
        if (tag === F.INSTANCE) this.#fields(depth);
        else this.value(depth);
        break;
      default:
        expect(false);
    }
  }
}

/** Throws NOT_COPYABLE unless the bytes from `start` to `end` are one value, within the limits. Decoding it may still throw. */
export function vet(source: Source, start: number, end: number, leaves: readonly ArrayBuffer[] = []): void {
  const vetter = new Vetter(source, start, end, leaves);
  vetter.value(0);
  expect(vetter.at === end);
}
