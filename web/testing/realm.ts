// Vitest's jsdom environment brings its own ArrayBuffer and Uint8Array, while `structuredClone` goes on
// making Node's. A browser makes each copy with the classes of the thread that receives it.

import { tagOf } from '../codec/kinds.js';
import { MemoryStorage } from '../storage/memory.js';
import type { StorageKey, StorageRecord } from '../storage/provider.js';

const clonesAreForeign = !(structuredClone(new ArrayBuffer(0)) instanceof ArrayBuffer);

function partsOf(value: object, tag: string): Iterable<unknown> {
  if (ArrayBuffer.isView(value)) return [value.buffer];
  if (tag === 'Map' || tag === 'Set') return value as Set<unknown>;
  return tag === 'Object' || tag === 'Array' ? Object.values(value) : [];
}

/** Gives the binary data in a copy the classes that the globals name. */
export function withGlobalClasses<T>(copy: T): T {
  if (!clonesAreForeign) return copy;
  const values = new Set<unknown>([copy]);
  for (const value of values) {
    if (typeof value !== 'object' || !value) continue;
    const tag = tagOf(value);
    if (tag === 'ArrayBuffer' || ArrayBuffer.isView(value))
      Object.setPrototypeOf(value, Reflect.get(globalThis, tag).prototype);
    for (const part of partsOf(value, tag)) values.add(part);
  }
  return copy;
}

export class SimulatedStorage extends MemoryStorage {
  override async read(key: StorageKey): Promise<StorageRecord | undefined> {
    return withGlobalClasses(await super.read(key));
  }
}
