import { GrainmillError } from '../base/error.js';
import { bufferOf, isDetached, isFixed, tagOf } from './kinds.js';
import { notCopyable, problemWith, type Step } from './refusal.js';
import type { Encoded, Exporter } from './types.js';

const marks = new WeakMap<object, Transferable[]>();
/** Spares a lookup for every object while nothing is marked. Too high if a marked value is never sent. */
let markCount = 0;

/** Marks an argument or result, or any part of one: the listed objects move instead of being copied. */
export function transfer<T extends object>(value: T, transferables: Transferable[]): T {
  if (Object(value) !== value || !Array.isArray(transferables)) {
    throw new GrainmillError('INVALID_OPTION', 'transfer takes an object and an array of what to move.');
  }
  if (!marks.has(value)) markCount++;
  marks.set(value, [...transferables]);
  return value;
}

export const hasMarks = (): boolean => markCount > 0;

export function takeMark(value: object): Transferable[] | undefined {
  const mark = markCount ? marks.get(value) : undefined;
  if (mark) {
    marks.delete(value);
    markCount--;
  }
  return mark;
}

export function isCloneable(value: unknown): boolean {
  try {
    structuredClone(value);
    return true;
  } catch {
    return false;
  }
}

// Node's MessagePort has no tag of its own.
const staysInTab = (leaf: unknown) =>
  leaf instanceof MessagePort ||
  /^(SharedArrayBuffer|WebAssembly\..*|\w+Stream|OffscreenCanvas|VideoFrame|AudioData)$/.test(
    tagOf(bufferOf(leaf)),
  );

export const isSafeToPost = (leaf: unknown): boolean =>
  typeof leaf === 'string' || (leaf?.constructor === ArrayBuffer && isFixed(leaf as ArrayBuffer));

/** A blob is only a handle, and shared memory is not copied. */
function sizeOf(leaf: unknown): number {
  if (typeof leaf === 'string') return leaf.length;
  if (leaf instanceof ArrayBuffer) return leaf.byteLength;
  const { width, height } = leaf as ImageData;
  return /^Image/.test(tagOf(leaf)) ? width * height * 4 : 0;
}

/**
 * The parts of one value that cannot be bytes. They are cloned together once the rest is written, so that
 * a failure detaches nothing and a mark may come after the object that it moves.
 */
export class Foreign {
  readonly moved = new Set<unknown>();
  readonly #leaves: unknown[] = [];
  readonly #paths: Step[][] = [];
  #markPath: Step[] = [];

  /** Returns the leaf's index. */
  add(leaf: unknown, path: Step[]): number {
    this.#paths.push(path);
    return this.#leaves.push(leaf) - 1;
  }

  move(transferables: Transferable[], path: Step[]): void {
    this.#markPath = path;
    for (const each of transferables) {
      // Engines notice these only after detaching what was listed before them.
      if (isDetached(each) || (each as ReadableStream | undefined)?.locked) throw this.#badMark();
      this.moved.add(each);
    }
  }

  cloneInto(encoded: Encoded, exporter: Exporter | undefined): void {
    const leaves = this.#leaves;
    const movable = new Set(this.moved);
    for (const leaf of leaves) {
      const buffer = bufferOf(leaf);
      if (buffer instanceof ArrayBuffer) movable.add(buffer);
      else if (!this.moved.has(leaf)) encoded.foreignBytes += sizeOf(leaf);
    }
    // What moves takes no new memory.
    for (const each of movable) if (!this.moved.has(each)) encoded.foreignBytes += sizeOf(each);
    const stuck = exporter?.isPortable ? leaves.findIndex(staysInTab) : -1;
    if (stuck >= 0) {
      const problem = `is a ${tagOf(bufferOf(leaves[stuck]))}, which cannot go to another tab, as an origin grain's values must. Send its data, or use a grain with scope: 'runtime'.`;
      throw notCopyable(this.#paths[stuck] as Step[], problem);
    }
    exporter?.checkSize?.(encoded.length + encoded.foreignBytes);
    // Strings cannot change, so they need no copy yet. Shared memory needs none at all, and WebKit's
    // structuredClone would make it a private copy.
    const isShared = (leaf: unknown) =>
      globalThis.crossOriginIsolated && tagOf(bufferOf(leaf)) === 'SharedArrayBuffer';
    const objects = leaves.map((leaf) => (typeof leaf === 'string' || isShared(leaf) ? undefined : leaf));
    if (this.moved.size === 0 && leaves.every(isSafeToPost)) {
      // One copy, where structuredClone makes two.
      encoded.foreign = leaves.map((leaf) =>
        typeof leaf === 'string' ? leaf : new Uint8Array(leaf as ArrayBuffer).slice().buffer,
      );
      encoded.transfers = encoded.foreign.filter((leaf) => typeof leaf !== 'string') as ArrayBuffer[];
      return;
    }
    let clones: [unknown[], unknown[]];
    try {
      clones = structuredClone([objects, [...movable]], { transfer: [...this.moved] as Transferable[] });
    } catch (cause) {
      const index = objects.findIndex((leaf) => !this.moved.has(leaf) && !isCloneable(leaf));
      const path = this.#paths[index];
      throw path ? notCopyable(path, problemWith(leaves[index]), { cause }) : this.#badMark({ cause });
    }
    if (leaves.length === 0) return;
    encoded.foreign = clones[0].map((clone, i) => clone ?? leaves[i]);
    if (movable.size > 0) encoded.transfers = clones[1] as Transferable[];
  }

  #badMark(options?: ErrorOptions): GrainmillError {
    return notCopyable(
      this.#markPath,
      'is marked to transfer something that is detached, in use or not transferable. ' +
        'For a typed array, list its buffer.',
      options,
    );
  }
}
