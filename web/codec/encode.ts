import { classNameOf, hasOwnClass, isCustom } from './classes.js';
import { classOf, DOM_EXCEPTION, holdingOf, peek, propertiesOf } from './errors.js';
import { Foreign, isCloneable, takeMark } from './foreign.js';
import * as F from './format.js';
import {
  bufferOf,
  builtInOf,
  inlineBytesOf,
  isDetached,
  isFixed,
  isNative,
  layoutOf,
  viewName,
} from './kinds.js';
import { Numbering } from './numbering.js';
import { nameOf, notCopyable, problemWith, type Step } from './refusal.js';
import type { Classes, CodecOptions, Encoded, ErrorClasses, Exporter, Wire } from './types.js';
import { finish, type UnfinishedContainers } from './unfinished.js';
import { Writer } from './writer.js';

const NO_ERRORS: ErrorClasses = {};
const ARGUMENTS = 'arguments';
/** Like the list of arguments, this root is the runtime's and does not count as a level. */
const MIGRATION = 'this';
const TOKEN_DEPTH = 2;
/** Plain objects and arrays down to this depth are written by recursion, which is faster. */
const RECURSIVE_DEPTH = 32;

class Encoder {
  readonly #out = new Writer();
  readonly #objects = new Numbering<unknown>();
  readonly #unfinished: UnfinishedContainers = [];
  /** The steps to the object being written, valid below `#depth`. */
  readonly #path: Step[] = [];
  #depth = 0;
  #mostDepth = F.MAX_DEPTH;
  /** Inside an error, what cannot be copied becomes text: failing would hide the error. */
  #inError = false;
  #foreign: Foreign | undefined;
  #errors = NO_ERRORS;
  #classes: Classes | undefined;
  /** The numbers of the instances whose `encode` is being written. They cannot be made before that is read. */
  readonly #encoding: number[] = [];
  #longestInline = F.MAX_INLINE;
  #exporter: Exporter | undefined;
  #wire: Wire | undefined;
  #isPrepared = false;

  encode(value: unknown, root: string, options: CodecOptions, exporter: Exporter | undefined): Encoded {
    const out = this.#out;
    if (root === ARGUMENTS && Array.isArray(value) && value.length < 16) {
      this.#arguments(value, options, exporter);
    } else if (!out.short(value)) {
      this.#prepare(root, options, exporter);
      if (!this.#primitive(value)) this.#object(value, root);
    }
    const encoded: Encoded = {
      bytes: out.bytes,
      length: out.at,
      foreign: undefined,
      foreignBytes: 0,
      transfers: undefined,
    };
    this.#wire?.checkLength(out.at, root);
    this.#foreign?.cloneInto(encoded, exporter);
    return encoded;
  }

  /** Most results and arguments are short primitives, which need none of this, and no reset. */
  #prepare(root: string, options: CodecOptions, exporter: Exporter | undefined): void {
    this.#isPrepared = true;
    this.#classes = options.classes;
    this.#errors = options.errors ?? NO_ERRORS;
    this.#longestInline = options.longestInline ?? F.MAX_INLINE;
    this.#mostDepth = (options.mostDepth ?? F.MAX_DEPTH) + (root === ARGUMENTS || root === MIGRATION ? 1 : 0);
    this.#exporter = exporter;
    this.#wire = options.wire;
  }

  /** The list gets its number and its path only with the first part that is not short. */
  #arguments(list: unknown[], options: CodecOptions, exporter: Exporter | undefined): void {
    const { length } = list;
    const mark = takeMark(list);
    if (mark) this.#foreignParts().move(mark, [ARGUMENTS]);
    this.#out.byte(F.ARRAY);
    this.#out.byte(length);
    for (let i = 0; i < length; i++) {
      const part = list[i];
      if (part === undefined && !(i in list)) this.#out.byte(F.HOLE);
      else if (!this.#out.short(part)) {
        if (this.#depth === 0) {
          this.#prepare(ARGUMENTS, options, exporter);
          this.#objects.meet(list);
          this.#path[this.#depth++] = ARGUMENTS;
        }
        if (!this.#primitive(part)) this.#object(part, i);
      }
    }
    if (this.#depth > 0) this.#leave();
  }

  reset(): void {
    this.#out.at = 0;
    this.#foreign = undefined;
    if (!this.#isPrepared) return;
    this.#out.reset();
    this.#objects.clear();
    if (this.#depth > 0)
      this.#depth = this.#unfinished.length = this.#path.length = this.#encoding.length = 0;
    this.#inError = this.#isPrepared = false;
    this.#exporter = this.#wire = undefined;
  }

  /** False, having written nothing, if this is one for `#object`. */
  #primitive(value: unknown): boolean {
    const out = this.#out;
    if (out.short(value)) return true;
    if (typeof value === 'string') {
      if (value.length > this.#longestInline) this.#leaf(F.FOREIGN_STRING, value);
      else out.string(value);
    } else if (typeof value === 'bigint') {
      out.byte(F.BIGINT);
      out.string(`${value}`);
    } else return false;
    return true;
  }

  /** Takes functions and symbols too. */
  #object(part: unknown, step: Step): void {
    const outer = this.#unfinished.length;
    this.#begin(part, step);
    if (this.#unfinished.length > outer) finish(this.#unfinished, outer);
  }

  /** Writes all of `part`, or leaves the rest on `#unfinished`. */
  #begin(part: unknown, step: Step): void {
    const value = part as object;
    const number = this.#objects.meet(value);
    if (number >= 0) {
      if (this.#encoding.length > 0 && this.#encoding.includes(number))
        throw notCopyable(
          [...this.#here(), step],
          "is part of what its own class's encode gave. Break the cycle.",
        );
      this.#out.byte(F.SEEN);
      this.#out.count(number);
      return;
    }
    this.#path[this.#depth++] = step;
    const mark = takeMark(value);
    if (mark) this.#foreignParts().move(mark, this.#here());

    const outer = this.#unfinished.length;
    const layout = typeof value === 'object' && layoutOf(value);
    // A date, a view or a reference is no level of its own.
    if (
      this.#depth > this.#mostDepth &&
      (layout !== undefined ||
        this.#depth > this.#mostDepth + 1 ||
        value instanceof Map ||
        value instanceof Set)
    ) {
      this.#refuse('nested too deep', `is nested more than ${F.MAX_DEPTH} deep. Flatten it, or send a list.`);
    } else if (layout === F.ARRAY) {
      this.#checkClass(value, true);
      this.#array(value as unknown[]);
    } else if (layout === F.DESCRIBED) {
      this.#refuse('revoked proxy', 'is a revoked proxy. Send the data that it stood for.');
    } else if (layout === false) {
      if (typeof value !== 'function' || !this.#exported(value))
        this.#refuse(typeof value, problemWith(value));
    } else if (layout === F.OBJECT || !this.#special(value)) {
      if (this.#depth <= RECURSIVE_DEPTH && !this.#inError) this.#plain(value);
      else {
        this.#out.byte(F.DEEP_OBJECT);
        this.#unfinished.push(this.#fields(value));
      }
    }
    if (this.#unfinished.length === outer) this.#leave();
  }

  #leave(): void {
    // A step may hold a Map's key, which must not be kept alive.
    this.#path[--this.#depth] = null;
  }

  #plain(object: object): void {
    const out = this.#out;
    out.byte(F.OBJECT);
    for (const key in object) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 folds only this spelling into the for-in.
      if (!Object.prototype.hasOwnProperty.call(object, key)) continue;
      const part = (object as Record<string, unknown>)[key];
      out.key(key);
      if (!this.#primitive(part)) this.#object(part, key);
    }
    out.byte(F.END_OF_FIELDS);
  }

  *#fields(object: object, isError = false): UnfinishedContainers[number] {
    const out = this.#out;
    const wasInError = this.#inError;
    this.#inError ||= isError;
    for (const key of isError ? propertiesOf(object as Error) : Object.keys(object)) {
      if (!isError && !Object.hasOwn(object, key)) continue;
      const part = this.#inError ? peek(object, key) : Reflect.get(object, key);
      out.key(key);
      if (isError) out.byte(holdingOf(object as Error, key));
      if (this.#primitive(part)) continue;
      this.#begin(part, key);
      yield;
    }
    out.byte(F.END_OF_FIELDS);
    this.#inError = wasInError;
    this.#leave();
  }

  #array(array: unknown[]): void {
    const length = array.length;
    const plain = this.#depth <= RECURSIVE_DEPTH && !this.#inError && isDense(array, length);
    this.#out.byte(plain ? F.ARRAY : F.KEYED_ARRAY);
    this.#out.count(length);
    if (!plain) {
      this.#unfinished.push(this.#fields(array));
      return;
    }
    for (let i = 0; i < length; i++) {
      const part = array[i];
      if (part === undefined && !(i in array)) this.#out.byte(F.HOLE);
      else if (!this.#primitive(part)) this.#object(part, i);
    }
  }

  /** False, having written nothing, for an instance of a class that is not registered. */
  #special(value: object): boolean {
    if (this.#classes && this.#instance(value, this.#classes)) return true;
    if (ArrayBuffer.isView(value)) {
      this.#view(value);
      return true;
    }
    const type = builtInOf(value);
    if (type === Error) {
      this.#error(value as Error);
      return true;
    }
    const moved = this.#foreign?.moved.has(value);
    const contents = type && !moved && inlineBytesOf(value, type, this.#longestInline);
    if (contents) this.#checkClass(value, true);
    if (contents) this.#builtIn(contents[0], contents[1]);
    // The browser would copy a look-alike's fields, or a finished draft's empty slots.
    else if ((type === Map || type === Set) && !moved)
      this.#refuse(type.name, `is a ${type.name} whose entries cannot be read. Send a plain one.`);
    else if (type || moved) this.#foreignObject(value);
    else if (!this.#exported(value)) {
      if (!isNative(value)) {
        this.#checkClass(value, false);
        return false;
      }
      this.#foreignObject(value);
    }
    return true;
  }

  #checkClass(value: object, isBuiltIn: boolean): void {
    if (this.#exporter?.isState && !this.#inError && hasOwnClass(value, isBuiltIn)) this.#refuseClass(value);
  }

  #refuseClass(value: object): void {
    const name = value.constructor?.name || 'an unnamed class';
    const problem = `is an instance of ${name}, which is not in classes, so its copy would lack its methods. Add it to classes, or use plain data.`;
    this.#refuse(name, problem);
  }

  #instance(value: object, classes: Classes): boolean {
    const name = classNameOf(value, classes);
    if (name === undefined) return false;
    if (name === null) {
      this.#refuseClass(value);
      return true;
    }
    const entry = classes[name] as Classes[string];
    this.#out.byte(isCustom(entry) ? F.ENCODED_INSTANCE : F.INSTANCE);
    this.#out.key(name);
    if (isCustom(entry)) {
      const data = entry.encode(value);
      this.#encoding.push(this.#objects.meet(value));
      if (!this.#primitive(data)) this.#object(data, name);
      this.#encoding.pop();
    } else {
      this.#unfinished.push(this.#fields(value));
    }
    return true;
  }

  #builtIn(tag: number, parts: unknown[]): void {
    const out = this.#out;
    out.byte(tag);
    if (tag === F.BUFFER) out.buffer(parts[0] as Uint8Array);
    else if (tag === F.MAP || tag === F.SET) this.#unfinished.push(this.#items(tag, parts));
    else for (const part of parts) this.#primitive(part);
  }

  *#items(tag: number, items: unknown[]): UnfinishedContainers[number] {
    this.#out.count(items.length);
    for (let i = 0; i < items.length; i++) {
      if (this.#primitive(items[i])) continue;
      if (tag === F.SET) this.#begin(items[i], i);
      else this.#begin(items[i], i % 2 ? [items[i - 1]] : null);
      yield;
    }
    this.#leave();
  }

  #view(view: ArrayBufferView): void {
    const { buffer } = view;
    if (!isFixed(buffer)) {
      this.#foreignObject(view);
      return;
    }
    const out = this.#out;
    const name = viewName(view);
    out.byte(F.VIEW);
    out.key(name);
    // The buffer is no level of its own: a view must never be left with text in its place.
    const step = this.#path[--this.#depth] as Step;
    this.#object(buffer, step);
    this.#depth++;
    out.number(view.byteOffset);
    out.number(name === 'DataView' ? view.byteLength : (view as Uint8Array).length);
  }

  #error(error: Error): void {
    const out = this.#out;
    const [classKey, base] = classOf(error, this.#errors);
    out.byte(F.ERROR);
    out.byte(base);
    this.#primitive(classKey);
    if (base === DOM_EXCEPTION) {
      out.string(`${peek(error, 'message')}`);
      out.string(`${peek(error, 'name')}`);
    }
    this.#unfinished.push(this.#fields(error, true));
  }

  #exported(value: object): boolean {
    let token: unknown;
    try {
      token = this.#exporter?.exportValue(value);
    } catch (error) {
      if (!this.#inError) throw error;
      this.#describe(nameOf(value));
      return true;
    }
    if (token === undefined) return false;
    this.#out.byte(F.EXPORTED);
    this.#mostDepth += TOKEN_DEPTH;
    if (!this.#primitive(token)) this.#object(token, 'token');
    this.#mostDepth -= TOKEN_DEPTH;
    return true;
  }

  #foreignObject(value: object): void {
    const problem = this.#wire?.problemWith(value);
    if (isDetached(bufferOf(value))) this.#refuse('detached', problemWith(value));
    else if (problem) this.#refuse(nameOf(value), problem);
    else if (this.#inError && !this.#foreign?.moved.has(value) && !isCloneable(value))
      this.#describe(nameOf(value));
    else this.#leaf(F.FOREIGN, value);
  }

  #leaf(tag: number, value: unknown): void {
    this.#out.byte(tag);
    this.#out.count(this.#foreignParts().add(value, this.#here()));
  }

  #refuse(name: string, problem: string): void {
    if (!this.#inError) throw notCopyable(this.#here(), problem);
    this.#describe(name);
  }

  #describe(name: string): void {
    this.#out.byte(F.DESCRIBED);
    this.#out.string(`[${name}]`);
  }

  #foreignParts(): Foreign {
    this.#foreign ??= new Foreign();
    return this.#foreign;
  }

  #here(): Step[] {
    return this.#path.slice(0, this.#depth);
  }
}

/**
 * Indices are listed first, so this rules out both holes and named properties.
 * Rejected: `Object.values`, which is faster but runs getters, and does not say whose values they are.
 */
function isDense(array: unknown[], length: number): boolean {
  const keys = Object.keys(array);
  return keys.length === length && (length === 0 || keys[length - 1] === `${length - 1}`);
}

/** Absent while in use: a getter or the exporter may call `encode` again. */
let spare: Encoder | undefined;

/**
 * `root` names the value in error messages. A root named 'arguments' is taken to be a list of arguments,
 * whose named properties may be lost. Buffers decode fastest if the bytes are put at a multiple of 8.
 */
export function encode(value: unknown, root: string, options: CodecOptions, exporter?: Exporter): Encoded {
  const encoder = spare ?? new Encoder();
  spare = undefined;
  try {
    return encoder.encode(value, root, options, exporter);
  } finally {
    encoder.reset();
    spare = encoder;
  }
}
