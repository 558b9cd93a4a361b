// Type and key to entry: a hash table with a short lock on each bucket. References keep what they
// find here, so only a reference's first call, and the first after a deactivation, takes that lock.

import { allocateEntry, free } from './allocator';
import { invalidate, keyBytes, placementOf, refusalsOf } from './entry';
import {
  E_CHAIN,
  E_FRESH,
  E_GENERATION,
  E_INBOX,
  E_KEY,
  E_PINS,
  E_PROCESSOR,
  E_TYPE,
  K_CANCELLED,
  K_HASH,
  K_LENGTH,
  K_PLACEMENT,
  K_SCHEDULER,
  K_TEXT,
  NO_ENTRY,
  PRIVATE,
  REFUSAL_BYTES,
  SHARED,
  T_PROCESSOR,
} from './layout';
import { lock } from './lock';
import { arrive, depart, homeOfMaker, place } from './placement';
import { bucketCount, buckets, get, indexOfProcessor, read, self, set, write } from './region';

/** Of the entry that `resolve` returned last. */
export let resolvedGeneration = 0;

function hashOf(type: i32, key: i32, length: i32): i32 {
  let hash = (type + 1) * 0x2c1b3c6d;
  for (let index = 0; index < length; index++) {
    hash = rotl((hash ^ load<u16>(key + K_TEXT + index * 2)) * 0x297a2d39, 13);
  }
  hash *= 0x2c1b3c6d;
  return hash ^ (hash >>> 15);
}

function bucketOf(key: i32): i32 {
  return buckets + (get(key + K_HASH) & (bucketCount - 1)) * 4;
}

function isSameKey(a: i32, b: i32): bool {
  const length = load<u16>(a + K_LENGTH);
  if (get(a + K_HASH) !== get(b + K_HASH) || length !== load<u16>(b + K_LENGTH)) return false;
  for (let at = K_TEXT; at < K_TEXT + length * 2; at += 2) {
    if (load<u16>(a + at) !== load<u16>(b + at)) return false;
  }
  return true;
}

function create(type: i32, key: i32, placement: i32, scheduler: i32): i32 {
  const entry = allocateEntry();
  if (entry === 0) return 0;
  let owner = 0;
  if (placement === SHARED) {
    memory.fill(key + keyBytes(load<u16>(key + K_LENGTH)), 0, REFUSAL_BYTES);
  } else if (placement === PRIVATE) {
    owner = read(self + T_PROCESSOR);
    arrive(owner, placement);
  } else {
    owner = place(scheduler, placement, false, homeOfMaker(scheduler));
    if (owner === 0) {
      free(entry);
      return 0;
    }
  }
  // The generation stays: senders may still hold this address with an older one.
  set(entry + E_INBOX, 0);
  write(entry + E_PINS, 0);
  for (let at = E_FRESH; at < 64; at += 8) store<i64>(entry + at, 0);
  set(entry + E_TYPE, type);
  set(entry + E_KEY, key);
  set(entry + E_PROCESSOR, owner);
  return entry;
}

/** Finds or creates the entry, or returns NO_ENTRY. Takes over `key`, a block that holds the text. */
export function resolve(grainType: i32, key: i32, length: i32, placement: i32, scheduler: i32): i32 {
  const type =
    placement === PRIVATE ? grainType | ((indexOfProcessor(read(self + T_PROCESSOR)) + 1) << 16) : grainType;
  set(key + K_HASH, hashOf(type, key, length));
  store<u16>(key + K_LENGTH, length);
  store<u8>(key + K_PLACEMENT, placement);
  store<u8>(key + K_SCHEDULER, scheduler);
  set(key + K_CANCELLED, 0);

  const bucket = bucketOf(key);
  let head = lock(bucket);
  let entry = head;
  while (entry !== 0 && !(get(entry + E_TYPE) === type && isSameKey(get(entry + E_KEY), key))) {
    entry = get(entry + E_CHAIN);
  }
  let created = false;
  if (entry === 0) {
    entry = create(type, key, placement, scheduler);
    created = entry !== 0;
  }
  if (created) {
    set(entry + E_CHAIN, head);
    head = entry;
  }
  if (entry !== 0) resolvedGeneration = read(entry + E_GENERATION);
  write(bucket, head);
  if (!created) free(key);
  return entry === 0 ? NO_ENTRY : entry;
}

/** A worker that refused an entry will come back to clear its bit, so the entry must stay. */
function isRefused(entry: i32): bool {
  let bits = 0;
  for (let at = 0; at < REFUSAL_BYTES; at += 4) bits |= read(refusalsOf(entry) + at);
  return bits !== 0;
}

/** By the owner of a running group with no activation. False if a message is queued or on its way. */
export function retire(entry: i32): bool {
  const placement = placementOf(entry);
  if (placement === SHARED && isRefused(entry)) return false;
  const key = get(entry + E_KEY);
  const bucket = bucketOf(key);
  let head = lock(bucket);
  if (!invalidate(entry)) {
    write(bucket, head);
    return false;
  }
  if (head === entry) {
    head = get(entry + E_CHAIN);
  } else {
    let before = head;
    while (get(before + E_CHAIN) !== entry) before = get(before + E_CHAIN);
    set(before + E_CHAIN, get(entry + E_CHAIN));
  }
  write(bucket, head);
  if (placement !== SHARED) depart(get(entry + E_PROCESSOR), placement);
  free(key);
  free(entry);
  return true;
}
