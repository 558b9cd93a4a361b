// A call costs several microseconds, which is much beside a quick task. So `runtime.map` sends many inputs in one.
//
// Each input and each result is still copied at its own moment, into a pack of bytes. The worker runs the inputs in
// order, and stops at whatever needs a call to itself, or when the batch turns out to be slow. The page sends the rest again.

import { copyBytes } from '../base/bytes.js';
import { type CodecOptions, decode, type Exporter, encode, hasMarks, sourceOf } from '../codec/index.js';
import { referenceExporter } from './reference.js';
import type { CallingThread } from './thread.js';

/** Beside a longer value, a call costs little. */
const LONGEST_VALUE = 4096;
/** No further input of a batch starts after this long. */
const LONGEST_MS = 8;

let isPlain = true;

/** Notices what is more than bytes. */
const plainOnly: Exporter = {
  exportValue(value) {
    if (typeof value === 'function' || value instanceof AbortSignal || referenceExporter.exportValue(value))
      isPlain = false;
    return undefined;
  },
  checkSize() {
    throw new RangeError('A pack takes nothing that goes out of band.');
  },
};

/** Values as bytes, each after its length. */
export class Pack {
  #bytes = new Uint8Array(1024);
  #length = 0;

  get bytes(): Uint8Array {
    return this.#bytes.slice(0, this.#length);
  }

  /** False, and the value is as it was, if it is not small and plain. Sent by itself, it says what is wrong with it. */
  add(value: unknown, root: string, codec: CodecOptions): boolean {
    // Encoding would use up a mark of `transfer`.
    if (hasMarks()) return false;
    isPlain = true;
    try {
      const { bytes, length } = encode(value, root, codec, plainOnly);
      if (!isPlain || length > LONGEST_VALUE) return false;
      const at = this.#length + 2;
      if (at + length > this.#bytes.length) {
        const longer = new Uint8Array(2 * (at + length));
        longer.set(this.#bytes);
        this.#bytes = longer;
      }
      this.#bytes[at - 2] = length;
      this.#bytes[at - 1] = length >> 8;
      copyBytes(bytes, 0, length, this.#bytes, at);
      this.#length = at + length;
      return true;
    } catch {
      return false;
    }
  }
}

/** Where `count` values end that begin at `start`. */
export function after(bytes: Uint8Array, start: number, count = 1): number {
  let at = start;
  for (let left = count; left > 0; left--) at += 2 + (bytes[at] as number) + ((bytes[at + 1] as number) << 8);
  return at;
}

export function* unpack(bytes: Uint8Array, codec: CodecOptions): Generator<unknown> {
  const source = sourceOf(bytes);
  for (let at = 0; at < bytes.length; at = after(bytes, at)) yield decode(source, at + 2, codec);
}

/** A pack of results, and the outcome of one more input if that could not go in the pack. */
export type BatchOutcome = [results: Uint8Array, hasFailed?: boolean, last?: unknown];

export function runBatch(
  inputs: Uint8Array,
  { codec, platform }: Pick<CallingThread, 'codec' | 'platform'>,
  run: (args: unknown[]) => unknown,
): BatchOutcome | Promise<BatchOutcome> {
  const results = new Pack();
  const until = platform.stopwatch.now() + LONGEST_MS;
  const failed = (error: unknown): BatchOutcome => [results.bytes, true, error];
  const ended = (value: unknown): BatchOutcome => [results.bytes, false, value];
  try {
    for (const args of unpack(inputs, codec)) {
      const value = run(args as unknown[]) as PromiseLike<unknown> | undefined;
      if (typeof value?.then === 'function') return Promise.resolve(value).then(ended, failed);
      if (!results.add(value, 'result', codec)) return ended(value);
      if (platform.stopwatch.now() > until) break;
    }
  } catch (error) {
    return failed(error);
  }
  return [results.bytes];
}
