// What a run of a live value has read. Its calls run as readers, and each gives with its outcome a stamp of every
// grain that it has read, at any depth. A grain keeps its stamp for as long as nothing may have changed it.

import type { Changes } from '../activation/changes.js';
import type { Request } from '../activation/request.js';
import type { RequestRunner } from '../activation/request-runner.js';
import { GrainmillError } from '../base/error.js';
import type { Call } from '../calls/call.js';
import type { Caller } from '../calls/caller.js';
import type { Detour, Listing } from '../calls/detour.js';
import type { Platform } from '../platform/platform.js';
import { TASKS, unlisted } from '../protocol/manifest.js';

/** A method that no grain has. With `reading` it only gives its grain's stamp. With a stamp as its digest, it watches. */
export const STAMP = '(stamp)';

export type Read = [type: string, key: string, stamp: number];
/** What a call with `reading` returns. */
export type Report = [hasFailed: boolean, value: unknown, reads: Read[], flaws: number, listings: Listing[]];

// What may be wrong with a run.
/** A call has failed before it could give a stamp, so nothing would tell when to try again. */
export const INCOMPLETE = 1;
/** It has read what did not exist together, or has made a call that was not followed. */
export const SPOILED = 2;
/** It has read a stream, which cannot be held still. */
export const STREAMED = 4;
/** A grain has gone from under one of its calls, which says nothing about the value. */
export const INTERRUPTED = 8;

export const isPassing = (error: unknown) =>
  error instanceof GrainmillError && /^(WORKER_LOST|STATE_CONFLICT|STATE_CLEARED|DISCONNECTED)$/.test(error.code);
const flawOf = (error: unknown) => (isPassing(error) ? INTERRUPTED : INCOMPLETE);

const firstStamps = new WeakMap<Changes, number>();

/** Each activation counts from a random number of its own. */
export function stampOf(changes: Changes, platform: Platform): number {
  let first = firstStamps.get(changes);
  if (first === undefined) {
    first = [...platform.randomId()].reduce(
      (hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 2 ** 47,
      0,
    );
    firstStamps.set(changes, first);
  }
  return first + changes.count + changes.begun;
}

export class Reading {
  /** By label. */
  readonly reads = new Map<string, Read>();
  readonly listings: Listing[] = [];
  flaws = 0;

  get isEmpty(): boolean {
    return this.reads.size + this.listings.length === 0;
  }

  add(reads: Read[], flaws: number, listings: Listing[] = []): void {
    this.listings.push(...listings);
    this.flaws |= flaws;
    for (const read of reads) {
      const label = `${read[0]}/${read[1]}`;
      if ((this.reads.get(label) ?? read)[2] !== read[2]) this.flaws |= SPOILED;
      else this.reads.set(label, read);
    }
  }
}

/** By `RequestRunner`, the runs that are under way there. */
export const underWay = new WeakMap<object, Map<Request, Reading>>();

function follow(call: Call, readings: Reading[]): void {
  const { resolve, reject } = call;
  const add: Reading['add'] = (...found) => {
    for (const reading of readings) reading.add(...found);
  };
  call.extend().envelope = { ...call.extras?.envelope, reading: true };
  if (call.method.isStream) {
    const { target } = call;
    // A stream's items bring no stamp, so another call goes ahead for it.
    const prepare = (first: object) => {
      follow(first as Call, readings);
      (first as Call).reject = (error) => add([], flawOf(error));
    };
    add([], STREAMED);
    (target.caller as Caller).send(target, unlisted(STAMP, call.method.access), [], { prepare });
    return;
  }
  call.resolve = (report) => {
    const [hasFailed, value, ...found] = report as Report;
    add(...found);
    (hasFailed ? reject : resolve)(value);
  };
  call.reject = (error) => {
    add([], flawOf(error));
    reject(error);
  };
}

/** After an `await`, code could be that of any request that is under way. So its calls count for all of them. */
export function detourOf(requests: RequestRunner): Detour | undefined {
  const { member, current } = requests;
  const all = underWay.get(requests) as Map<Request, Reading>;
  const known = current && all.get(current as Request);
  if (member ? !(member as { ticket?: { isReading?: boolean } }).ticket?.isReading : current && !known)
    return member;
  const readings = known ? [known] : [...all.values()];
  for (let each = known || member ? undefined : requests.oldestSuspended; each; each = each.later) {
    if ((each.request as Request).isReadOnly) continue;
    // It may be that writer's call, which must not run as a reader.
    for (const reading of readings) reading.add([], SPOILED);
    return undefined;
  }
  return {
    track: (answer) => member?.track?.(answer),
    noteListed(listing) {
      for (const reading of readings) reading.add([], 0, [listing]);
      member?.noteListed?.(listing);
    },
    take(call: Call, encoded) {
      if (call.options?.oneWay || call.target.type.name === TASKS)
        return member?.take(call, encoded) ?? false;
      if (!call.method.isStream) {
        follow(call, readings);
        return member?.take(call, encoded) ?? false;
      }
      // The call that goes ahead of it is encoded over these bytes.
      const kept = { ...encoded, bytes: encoded.bytes.slice(0, encoded.length) };
      const caller = call.target.caller as Caller;
      follow(call, readings);
      caller.resume(call, kept, caller.lines);
      return true;
    },
  };
}
