// Where this instance's tables are. Wasm globals belong to an instance, so every thread has its own.

import {
  MAX_THREADS,
  PROCESSOR_BYTES,
  REGION_BYTES_PER_THREAD,
  SCHEDULER_BYTES,
  SCHEDULERS,
  THREAD_BYTES,
  THREADS,
} from './layout';

export const CHUNK_SHIFT = 12;
export const SIZE_CLASSES = 7;

export let regionBytes = 0;
/** The most threads, and the most processors. */
export let capacity = 0;
export let processors = 0;
export let buckets = 0;
export let bucketCount = 0;
/** One bit a chunk: first those taken, then for each size class those with free blocks. */
export let bitmaps = 0;
export let bitmapWords = 0;
export let chunkTable = 0;
export let chunks = 0;
export let chunkCount = 0;

/** The calling thread's record, and its worker id. */
export let self = 0;
export let selfId = 0;

export function locate(bytes: i32, workerId: i32): void {
  regionBytes = bytes;
  capacity = min(bytes / REGION_BYTES_PER_THREAD, MAX_THREADS);
  processors = THREADS + capacity * THREAD_BYTES;
  buckets = processors + capacity * PROCESSOR_BYTES;
  bucketCount = 1 << (23 - clz(bytes));
  bitmaps = buckets + bucketCount * 4;
  bitmapWords = ((bytes >> CHUNK_SHIFT) + 63) >> 6;
  chunkTable = bitmaps + bitmapWords * 8 * (1 + SIZE_CLASSES);
  chunks = (((chunkTable + (bytes >> CHUNK_SHIFT) * 16) >> CHUNK_SHIFT) + 1) << CHUNK_SHIFT;
  chunkCount = (bytes - chunks) >> CHUNK_SHIFT;
  selfId = workerId;
  self = threadOf(workerId);
}

export function threadOf(workerId: i32): i32 {
  return THREADS + (workerId & (MAX_THREADS - 1)) * THREAD_BYTES;
}

export function processorAt(index: i32): i32 {
  return processors + index * PROCESSOR_BYTES;
}

export function indexOfProcessor(processor: i32): i32 {
  return (processor - processors) / PROCESSOR_BYTES;
}

export function schedulerAt(index: i32): i32 {
  return SCHEDULERS + index * SCHEDULER_BYTES;
}

/** For a word with one writer, or one that an atomic operation has published. */
export function get(address: i32): i32 {
  return load<i32>(address);
}

export function set(address: i32, value: i32): void {
  store<i32>(address, value);
}

/** For a word that other threads change meanwhile. */
export function read(address: i32): i32 {
  return atomic.load<i32>(address);
}

export function write(address: i32, value: i32): void {
  atomic.store<i32>(address, value);
}

export function swap(address: i32, expected: i32, value: i32): bool {
  return atomic.cmpxchg<i32>(address, expected, value) === expected;
}
