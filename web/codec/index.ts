export { checkClasses } from './classes.js';
export { type Copy, decodeCopy, inlining, sourceOf, toCopy } from './copy.js';
export { decode } from './decode.js';
export { encode } from './encode.js';
export { hasMarks, isSafeToPost, transfer } from './foreign.js';
export { MAX_DEPTH } from './format.js';
export { hashOf } from './hash.js';
export { isNative } from './kinds.js';
export type { Classes, CodecOptions, Encoded, ErrorClasses, Exporter, Importer, Source } from './types.js';
