// The heap's 4 KiB chunks, one bit each. Single chunks come from the low end and runs from the
// high end, so that small blocks do not split the space that large ones need.

import { USED_CHUNKS } from './layout';
import { bitmaps, bitmapWords, chunkCount, read } from './region';

function claim(chunk: i32): bool {
  const bit = (<i64>1) << (chunk & 63);
  return (atomic.or<i64>(bitmaps + (chunk >> 6) * 8, bit) & bit) === 0;
}

function unclaim(first: i32, count: i32): void {
  for (let chunk = first; chunk < first + count; chunk++) {
    atomic.and<i64>(bitmaps + (chunk >> 6) * 8, ~((<i64>1) << (chunk & 63)));
  }
}

function claimOne(): i32 {
  for (let word = 0; word < bitmapWords; word++) {
    while (true) {
      const free = ~atomic.load<i64>(bitmaps + word * 8);
      if (free === 0) break;
      const chunk = word * 64 + <i32>ctz(free);
      if (chunk >= chunkCount) return -1;
      if (claim(chunk)) return chunk;
    }
  }
  return -1;
}

/** The highest `count` adjacent chunks that are free just now, or -1. */
export function findRun(count: i32): i32 {
  let found = 0;
  for (let chunk = chunkCount - 1; chunk >= 0; chunk--) {
    const taken = atomic.load<i64>(bitmaps + (chunk >> 6) * 8);
    if (taken === -1) chunk &= ~63;
    found = ((taken >>> (chunk & 63)) & 1) === 0 ? found + 1 : 0;
    if (found === count) return chunk;
  }
  return -1;
}

function claimRun(count: i32): i32 {
  while (true) {
    const first = findRun(count);
    if (first < 0) return -1;
    let claimed = 0;
    while (claimed < count && claim(first + claimed)) claimed++;
    if (claimed === count) return first;
    unclaim(first, claimed);
  }
}

/** Past this, a sender that has many calls out leaves the rest to the others. */
export function isNearlyFull(): bool {
  return read(USED_CHUNKS) > chunkCount - (chunkCount >> 3);
}

/**
 * The first of `count` adjacent chunks, or -1. The last sixteenth of the heap is for `urgent`
 * blocks: replies and notices, which are what frees the rest.
 */
export function takeChunks(count: i32, urgent: bool): i32 {
  if (!urgent && read(USED_CHUNKS) + count > chunkCount - (chunkCount >> 4) - 1) return -1;
  const first = count === 1 ? claimOne() : claimRun(count);
  if (first >= 0) atomic.add<i32>(USED_CHUNKS, count);
  return first;
}

export function returnChunks(first: i32, count: i32): void {
  unclaim(first, count);
  atomic.sub<i32>(USED_CHUNKS, count);
}
