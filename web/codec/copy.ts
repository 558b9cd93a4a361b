// What `encode` gives is valid only until the next `encode`. A value that is read later is kept as a copy.

import { decode } from './decode.js';
import type { CodecOptions, Encoded, Importer, Source } from './types.js';

/** A value as it was at one moment: its own bytes, and the leaves that cannot be bytes. */
export interface Copy {
  bytes: Uint8Array;
  foreign?: unknown[];
}

export const toCopy = ({ bytes, length, foreign }: Encoded) => ({ bytes: bytes.slice(0, length), foreign });

export const sourceOf = (bytes: Uint8Array): Source => ({ bytes, view: new DataView(bytes.buffer) });

export const decodeCopy = ({ bytes, foreign }: Copy, options: CodecOptions, importer?: Importer): unknown =>
  decode(sourceOf(bytes), 0, options, importer, foreign);

/** Options that keep long strings and buffers in the bytes, for a value that is compared or must be bytes alone. */
export const inlining = (options: CodecOptions): CodecOptions =>
  options.wire ? options : { ...options, longestInline: undefined };
