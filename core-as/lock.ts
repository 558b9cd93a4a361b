// The low bit of a word as a lock, for the two places that unlink from the middle of a list: a
// directory bucket and a scheduler's queue. It is held inside one core operation only, so it
// never outlives its worker (see guard.ts).

import { read, selfId, swap } from './region';

const SPINS = 200;
const NAP_NANOSECONDS: i64 = 50_000;
// WebKit cannot stop a Wasm loop, and a closing page ends workers anywhere. So even this wait ends.
const MOST_NAPS = 400_000;

// Globals, since the baseline compiler of V8 11 loses a local across `atomic.wait`.
let wanted = 0;
let tries = 0;

/** Returns the word as it was. Store the new value, with its low bit clear, to unlock. */
export function lock(word: i32): i32 {
  wanted = word;
  for (tries = 0; tries < (selfId === 0 ? i32.MAX_VALUE : MOST_NAPS); tries++) {
    const value = read(wanted);
    if ((value & 1) === 0) {
      if (swap(wanted, value, value | 1)) return value;
    } else if (tries > SPINS && selfId !== 0) {
      // The holder lost its core: give it ours. The page may not wait.
      atomic.wait<i32>(wanted, value, NAP_NANOSECONDS);
    }
  }
  return unreachable();
}
