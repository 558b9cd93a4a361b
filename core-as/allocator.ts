// Blocks of 64 to 2,048 bytes share a chunk; larger ones are runs of chunks. Any thread frees any block.
//
// A chunk's free blocks are bits in a mask. A thread allocates by taking a whole mask into its cache,
// so most allocations need no atomic operation, and there is no free list for ABA to corrupt. Whoever
// holds a bit keeps the chunk from being reused; whoever collects all of them returns it.

import { returnChunks, takeChunks } from './chunks';
import { EMPTIED_ENTRY_CHUNKS, ENTRY_CHUNKS, PARTIAL_CHUNKS, T_CACHES, USED_CHUNKS } from './layout';
import { interruptPage } from './parking';
import {
  bitmaps,
  bitmapWords,
  CHUNK_SHIFT,
  capacity,
  chunkCount,
  chunks,
  chunkTable,
  get,
  read,
  SIZE_CLASSES,
  self,
  set,
  threadOf,
} from './region';

const LARGEST_SHARED = 2048;
// A reference may keep an entry's address and check its generation later, so only reclaim.ts may return
// a chunk of entries.
const ENTRY_CLASS = SIZE_CLASSES - 1;

// A row of the chunk table: the mask, then the size class, or minus the length of a run.
const CLASS = 8;
const CACHED_CHUNK = 8;

function rowOf(chunk: i32): i32 {
  return chunkTable + chunk * 16;
}

function cacheOf(thread: i32, sizeClass: i32): i32 {
  return thread + T_CACHES + sizeClass * 16;
}

function shiftOf(sizeClass: i32): i32 {
  return sizeClass === ENTRY_CLASS ? 6 : 6 + sizeClass;
}

function fullMask(sizeClass: i32): i64 {
  return <i64>-1 >>> (64 - (1 << (CHUNK_SHIFT - shiftOf(sizeClass))));
}

function partialWord(sizeClass: i32, word: i32): i32 {
  return bitmaps + ((1 + sizeClass) * bitmapWords + word) * 8;
}

function giveBack(chunk: i32, blocks: i64): void {
  const row = rowOf(chunk);
  let held = blocks;
  while (true) {
    // Read while we hold bits: after that the chunk may be reused for another class.
    const sizeClass = get(row + CLASS);
    const full = fullMask(sizeClass);
    const returnable = sizeClass !== ENTRY_CLASS;
    if (returnable && held === full) {
      returnChunks(chunk, 1);
      return;
    }
    const before = atomic.or<i64>(row, held);
    if (returnable && (before | held) === full) {
      if (atomic.cmpxchg<i64>(row, full, 0) !== full) return;
      held = full;
      continue;
    }
    if ((before | held) === full && atomic.add<i32>(EMPTIED_ENTRY_CHUNKS, 1) === chunkCount >> 6)
      interruptPage();
    const bit = (<i64>1) << (chunk & 63);
    if (before === 0 && (atomic.or<i64>(partialWord(sizeClass, chunk >> 6), bit) & bit) === 0) {
      atomic.add<i32>(PARTIAL_CHUNKS + sizeClass * 4, 1);
    }
    return;
  }
}

/** The bitmap of partial chunks is only a hint: the chunk may have been returned or reused since. */
function refillFromPartial(cache: i32, sizeClass: i32): bool {
  const count = PARTIAL_CHUNKS + sizeClass * 4;
  let word = get(cache + CACHED_CHUNK) >> 6;
  for (let seen = 0; seen < bitmapWords && read(count) > 0; ) {
    const hints = atomic.load<i64>(partialWord(sizeClass, word));
    if (hints === 0) {
      seen++;
      word = word + 1 === bitmapWords ? 0 : word + 1;
      continue;
    }
    const bit = hints & -hints;
    if ((atomic.and<i64>(partialWord(sizeClass, word), ~bit) & bit) === 0) continue;
    atomic.sub<i32>(count, 1);
    const chunk = word * 64 + <i32>ctz(bit);
    const blocks = atomic.xchg<i64>(rowOf(chunk), 0);
    if (blocks === 0) continue;
    if (get(rowOf(chunk) + CLASS) === sizeClass) {
      store<i64>(cache, blocks);
      set(cache + CACHED_CHUNK, chunk);
      return true;
    }
    giveBack(chunk, blocks);
  }
  return false;
}

function refill(cache: i32, sizeClass: i32, urgent: bool): bool {
  if (refillFromPartial(cache, sizeClass)) return true;
  if (sizeClass === ENTRY_CLASS && read(ENTRY_CHUNKS) * 8 >= chunkCount * 3) return false;
  const chunk = takeChunks(1, urgent);
  if (chunk < 0) return false;
  if (sizeClass === ENTRY_CLASS) atomic.add<i32>(ENTRY_CHUNKS, 1);
  set(rowOf(chunk) + CLASS, sizeClass);
  store<i64>(cache, fullMask(sizeClass));
  set(cache + CACHED_CHUNK, chunk);
  return true;
}

function allocateIn(sizeClass: i32, urgent: bool): i32 {
  const cache = cacheOf(self, sizeClass);
  if (load<i64>(cache) === 0 && !refill(cache, sizeClass, urgent)) return 0;
  const blocks = load<i64>(cache);
  store<i64>(cache, blocks & (blocks - 1));
  return chunks + (get(cache + CACHED_CHUNK) << CHUNK_SHIFT) + ((<i32>ctz(blocks)) << shiftOf(sizeClass));
}

/** A block that is not zeroed, or 0. */
export function allocate(bytes: i32, urgent: bool): i32 {
  if (bytes <= LARGEST_SHARED) return allocateIn(26 - clz((bytes - 1) | 63), urgent);
  const count = ((bytes - 1) >> CHUNK_SHIFT) + 1;
  const first = takeChunks(count, urgent);
  if (first < 0) return 0;
  set(rowOf(first) + CLASS, -count);
  return chunks + (first << CHUNK_SHIFT);
}

export function allocateEntry(): i32 {
  return allocateIn(ENTRY_CLASS, false);
}

/** The address of a chunk of entries that are all free, which the caller now holds; or 0. */
export function takeIfEmptied(chunk: i32): i32 {
  const row = rowOf(chunk);
  if (get(row + CLASS) !== ENTRY_CLASS || atomic.cmpxchg<i64>(row, -1, 0) !== -1) return 0;
  return chunks + (chunk << CHUNK_SHIFT);
}

/** Keeps only the first chunk of a run. */
export function truncate(block: i32): void {
  const chunk = (block - chunks) >> CHUNK_SHIFT;
  const count = -get(rowOf(chunk) + CLASS);
  if (count <= 1) return;
  set(rowOf(chunk) + CLASS, -1);
  returnChunks(chunk + 1, count - 1);
}

export function sizeOf(block: i32): i32 {
  const sizeClass = get(rowOf((block - chunks) >> CHUNK_SHIFT) + CLASS);
  return sizeClass < 0 ? -sizeClass << CHUNK_SHIFT : 1 << shiftOf(sizeClass);
}

export function free(block: i32): void {
  const chunk = (block - chunks) >> CHUNK_SHIFT;
  const sizeClass = get(rowOf(chunk) + CLASS);
  if (sizeClass < 0) {
    returnChunks(chunk, -sizeClass);
    return;
  }
  const bit = (<i64>1) << ((block & ((1 << CHUNK_SHIFT) - 1)) >> shiftOf(sizeClass));
  const cache = cacheOf(self, sizeClass);
  if (get(cache + CACHED_CHUNK) === chunk) store<i64>(cache, load<i64>(cache) | bit);
  else giveBack(chunk, bit);
}

/** For a thread that will not allocate again. */
export function emptyCaches(thread: i32): void {
  for (let sizeClass = 0; sizeClass < SIZE_CLASSES; sizeClass++) {
    const cache = cacheOf(thread, sizeClass);
    const blocks = atomic.xchg<i64>(cache, 0);
    if (blocks !== 0) giveBack(get(cache + CACHED_CHUNK), blocks);
  }
}

/** Tables and live blocks. Exact while nobody allocates or frees. */
export function usedBytes(): i32 {
  let used = chunks + (read(USED_CHUNKS) << CHUNK_SHIFT);
  for (let chunk = 0; chunk < chunkCount; chunk++) {
    used -= (<i32>popcnt(load<i64>(rowOf(chunk)))) << shiftOf(get(rowOf(chunk) + CLASS));
  }
  for (let index = 0; index < capacity; index++) {
    for (let sizeClass = 0; sizeClass < SIZE_CLASSES; sizeClass++) {
      used -= (<i32>popcnt(load<i64>(cacheOf(threadOf(index), sizeClass)))) << shiftOf(sizeClass);
    }
  }
  return used;
}
