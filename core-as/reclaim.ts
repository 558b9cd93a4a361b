// The page returns chunks whose entries have all been retired.
//
// References keep entries' addresses, and may use one only inside the core and in the epoch in which they
// found it. So the page begins a new epoch, and waits until it has seen each worker out of the core.

import { takeIfEmptied } from './allocator';
import { returnChunks } from './chunks';
import { EMPTIED_ENTRY_CHUNKS, ENTRY_CHUNKS, ENTRY_EPOCH, IN_CORE, T_GUARD } from './layout';
import { CHUNK_SHIFT, capacity, chunkCount, chunks, get, read, set, threadOf, write } from './region';

/** Fewer are not worth making every reference look its grain up again. */
const FEWEST_CHUNKS = 4;
const MOST_LOOKS = 1000;

/** The chunks that wait to be returned, linked through their first word, which no sender writes. */
let taken = 0;
let unseenThread = 0;

/** False if it must be called again soon, because a worker has stayed in the core. */
export function reclaim(): bool {
  if (taken === 0) {
    if (read(EMPTIED_ENTRY_CHUNKS) < FEWEST_CHUNKS) return true;
    write(EMPTIED_ENTRY_CHUNKS, 0);
    for (let chunk = 0; chunk < chunkCount; chunk++) {
      const address = takeIfEmptied(chunk);
      if (address === 0) continue;
      set(address, taken);
      taken = address;
    }
    if (taken === 0) return true;
    atomic.add<i32>(ENTRY_EPOCH, 1);
    unseenThread = 1;
  }
  for (let looks = 0; unseenThread < capacity; looks++) {
    if ((read(threadOf(unseenThread) + T_GUARD) & IN_CORE) === 0) unseenThread++;
    else if (looks >= MOST_LOOKS) return false;
  }
  while (taken !== 0) {
    const chunk = (taken - chunks) >> CHUNK_SHIFT;
    taken = get(taken);
    returnChunks(chunk, 1);
    atomic.sub<i32>(ENTRY_CHUNKS, 1);
  }
  return true;
}
