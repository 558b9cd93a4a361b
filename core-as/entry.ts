// What never changes about an entry, and the pins that keep it from being retired.

import { E_KEY, E_PINS, K_LENGTH, K_PLACEMENT, K_SCHEDULER, K_TEXT, MAILBOX_FULL, STALE } from './layout';
import { get } from './region';

export function placementOf(entry: i32): i32 {
  return load<u8>(get(entry + E_KEY) + K_PLACEMENT);
}

export function schedulerOf(entry: i32): i32 {
  return load<u8>(get(entry + E_KEY) + K_SCHEDULER);
}

/** The size of a key block without refusals. */
export function keyBytes(length: i32): i32 {
  return K_TEXT + ((length * 2 + 3) & ~3);
}

/** One bit for each processor whose activation of this SHARED entry cannot take its waiting calls. */
export function refusalsOf(entry: i32): i32 {
  const key = get(entry + E_KEY);
  return key + keyBytes(load<u16>(key + K_LENGTH));
}

/** 0, STALE or MAILBOX_FULL. Each queued message holds one pin. */
export function pin(entry: i32, generation: i32, most: i32): i32 {
  // A guess, as in `push`. `most` is at least 1.
  let word = (<i64>generation) << 32;
  while (true) {
    const found = atomic.cmpxchg<i64>(entry + E_PINS, word, word + 1);
    if (found === word) return 0;
    word = found;
    if (<i32>(word >>> 32) !== generation) return STALE;
    if (<i32>word >= most) return MAILBOX_FULL;
  }
}

export function unpin(entry: i32): void {
  atomic.sub<i64>(entry + E_PINS, 1);
}

/** Makes every address and generation that others hold stale, unless a message is on its way. */
export function invalidate(entry: i32): bool {
  const word = atomic.load<i64>(entry + E_PINS);
  return <i32>word === 0 && atomic.cmpxchg<i64>(entry + E_PINS, word, word + ((<i64>1) << 32)) === word;
}
