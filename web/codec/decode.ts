import { DOM_EXCEPTION, define, recast, restore } from './errors.js';
import * as F from './format.js';
import { Reader } from './reader.js';
import type { ErrorClasses, Importer, Source } from './types.js';

type ViewClass = new (buffer: unknown, offset: unknown, length: unknown) => object;

class Decoder {
  readonly #in: Reader;
  readonly #errors: ErrorClasses;
  readonly #importer: Importer | undefined;
  readonly #foreign: unknown[] | undefined;
  /** By number. The first has a field of its own, so that a flat value needs no list. */
  #root: unknown;
  #objects: unknown[] | undefined;
  #count = 0;

  constructor(reader: Reader, errors: ErrorClasses, importer?: Importer, foreign?: unknown[]) {
    this.#in = reader;
    this.#errors = errors;
    this.#importer = importer;
    this.#foreign = foreign;
  }

  value(): unknown {
    const input = this.#in;
    const tag = input.byte();
    if (tag >= F.SMALL_INT) return tag - F.SMALL_INT;
    if (tag <= F.CHUNKED_STRING) return input.string(tag);
    switch (tag) {
      case F.INT32:
        input.at += 4;
        return input.view.getInt32(input.at - 4, true);
      case F.FLOAT64:
        input.at += 8;
        return input.view.getFloat64(input.at - 8, true);
      case F.OBJECT:
        return this.#fields(this.#begin({}));
      case F.ARRAY:
        return this.#array();
      case F.TRUE:
        return true;
      case F.FALSE:
        return false;
      case F.UNDEFINED:
        return undefined;
      case F.NULL:
        return null;
      default:
        return this.#rare(tag);
    }
  }

  #begin<T>(object: T): T {
    this.#remember(this.#count++, object);
    return object;
  }

  #remember(number: number, object: unknown): void {
    if (number === 0) this.#root = object;
    else {
      this.#objects ??= [];
      this.#objects[number - 1] = object;
    }
  }

  #fields(object: object): object {
    const input = this.#in;
    for (let key = input.key(); key !== undefined; key = input.key()) {
      const value = this.value();
      if (key === '__proto__') define(object, key, value, true);
      else (object as Record<string, unknown>)[key] = value;
    }
    return object;
  }

  #array(): unknown[] {
    const input = this.#in;
    const length = input.count();
    const array = this.#begin(new Array<unknown>(length));
    for (let i = 0; i < length; i++) {
      if (input.bytes[input.at] === F.HOLE) input.at++;
      else array[i] = this.value();
    }
    return array;
  }

  #rare(tag: number): unknown {
    const input = this.#in;
    switch (tag) {
      case F.BIGINT:
        return BigInt(input.string());
      case F.SEEN: {
        const number = input.count();
        return number === 0 ? this.#root : this.#objects?.[number - 1];
      }
      case F.FOREIGN_STRING:
        return this.#foreign?.[input.count()];
      case F.KEYED_ARRAY:
        return this.#fields(this.#begin(new Array(input.count())));
      case F.MAP: {
        const map = this.#begin(new Map());
        for (let left = input.count(); left > 0; left -= 2) map.set(this.value(), this.value());
        return map;
      }
      case F.SET: {
        const set = this.#begin(new Set());
        for (let left = input.count(); left > 0; left--) set.add(this.value());
        return set;
      }
      case F.ERROR:
        return this.#error();
    }
    // The rest are made from their parts, but are numbered before them.
    const number = this.#count;
    this.#begin(undefined);
    const object = this.#assemble(tag);
    this.#remember(number, object);
    return object;
  }

  #assemble(tag: number): unknown {
    const input = this.#in;
    switch (tag) {
      case F.DATE:
        return new Date(this.value() as number);
      case F.REGEXP:
        return new RegExp(this.value() as string, input.string());
      case F.BOXED:
        return Object(this.value());
      case F.BUFFER:
        return input.buffer();
      case F.VIEW: {
        const View: ViewClass = Reflect.get(globalThis, input.key() as string);
        return new View(this.value(), this.value(), this.value());
      }
      case F.FOREIGN:
        return this.#foreign?.[input.count()];
      case F.EXPORTED:
        return (this.#importer as Importer).importValue(this.value());
      default:
        return input.string();
    }
  }

  #error(): Error {
    const input = this.#in;
    const base = input.byte();
    const classKey = this.value() as string | undefined;
    const known = classKey !== undefined && Object.hasOwn(this.#errors, classKey);
    const blank = base === DOM_EXCEPTION ? new DOMException(input.string(), input.string()) : new Error();
    const error = this.#begin(recast(blank, known ? this.#errors[classKey] : undefined, base));
    for (let key = input.key(); key !== undefined; key = input.key()) {
      restore(error, key, input.byte(), this.value());
    }
    return error;
  }
}

/** Needs an importer if the exporter gave a token, and the foreign leaves if there were any. */
export function decode(
  source: Source,
  offset: number,
  errors: ErrorClasses,
  importer?: Importer,
  foreign?: unknown[],
): unknown {
  return new Decoder(new Reader(source, offset), errors, importer, foreign).value();
}
