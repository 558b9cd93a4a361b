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
import { Timer } from '../platform/timer-queue.js';
import { TASKS, unlisted } from '../protocol/manifest.js';
import { rerunCauseOf, rerunError, type Ticket } from '../protocol/ticket.js';

/** A method that no grain has. With `reading` it only gives its grain's stamp. With a stamp as its digest, it watches. */
export const STAMP = '(stamp)';

export type Read = [type: string, key: string, stamp: number];
/** What a call with `reading` returns. */
export type Report = [hasFailed: boolean, value: unknown, reads: Read[], flaws: number, listings: Listing[]];

// What may be wrong with a run.
/** A call has given no stamp, so nothing would tell when to try again. */
export const INCOMPLETE = 1;
/** It has read what did not exist together, or has given way. */
export const SPOILED = 2;
/** It has read a stream, which cannot be held still. */
export const STREAMED = 4;
/** A grain has gone from under one of its calls, which says nothing about the value. */
export const INTERRUPTED = 8;
/** A call was not followed, since it may have been that of other code. */
export const UNSURE = 16;

/** A run that has kept a request waiting this long for its calls may be what those calls are waiting for. */
const PATIENCE_MS = 20;
const LONGEST_PATIENCE_MS = 500;

export const isPassing = (error: unknown) =>
  error instanceof GrainmillError &&
  /^(WORKER_LOST|STATE_CONFLICT|STATE_CLEARED|DISCONNECTED)$/.test(error.code);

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
  /** Its calls that have not settled. */
  readonly pending = new Set<Call>();
  flaws = 0;
  readonly #patience: Timer | undefined;
  #patienceMs = PATIENCE_MS;

  /** Without `isInTheWay`, it never gives way. */
  constructor(platform: Platform, isInTheWay?: () => boolean) {
    const check = () => {
      this.#patienceMs = Math.min(2 * this.#patienceMs, LONGEST_PATIENCE_MS);
      if (this.pending.size > 0) this.#patience?.set(this.#patienceMs);
      if (!isInTheWay?.()) return;
      for (const call of this.pending) (call.target.caller as Caller).abandon(call, rerunError('stale'));
    };
    this.#patience = isInTheWay && new Timer(platform.timers, check);
  }

  noteCall(call: Call): void {
    this.pending.add(call);
    if (this.#patience?.isSet === false) this.#patience.set(this.#patienceMs);
  }

  /** The method has ended. A result that has not waited for a call, as in a race, is one to try again. */
  end(hasFailed: boolean): void {
    this.#patience?.clear();
    if (!hasFailed && this.pending.size > 0) this.flaws |= INCOMPLETE;
  }

  get isEmpty(): boolean {
    return this.reads.size + this.listings.length === 0;
  }

  add(reads: Read[], flaws: number, listings: Listing[] = []): void {
    this.listings.push(...listings);
    this.flaws |= flaws;
    // Holding the grains would make it sure, but a stream cannot be held. So it is repeated from time to time.
    if (this.flaws & STREAMED && this.flaws & UNSURE) this.flaws = (this.flaws ^ UNSURE) | INCOMPLETE;
    for (const read of reads) {
      const label = `${read[0]}/${read[1]}`;
      if ((this.reads.get(label) ?? read)[2] !== read[2]) this.flaws |= SPOILED;
      else this.reads.set(label, read);
    }
  }
}

/** By `RequestRunner`, the runs that are under way there. */
export const underWay = new WeakMap<object, Map<Request, Reading>>();

/** Where the code that is running has been found to be a run's, and may go on to make more calls. */
let resumed: RequestRunner | undefined;

function follow(call: Call, readings: Reading[]): void {
  const { resolve, reject } = call;
  const add: Reading['add'] = (...found) => {
    for (const reading of readings) {
      reading.add(...found);
      reading.pending.delete(call);
    }
  };
  call.extend().envelope = { ...call.extras?.envelope, reading: true };
  if (call.method.isStream) {
    const { target } = call;
    // A stream's items bring no stamp, so another call goes ahead for it.
    const prepare = (first: object) => void follow(first as Call, readings);
    add([], STREAMED);
    (target.caller as Caller).send(target, unlisted(STAMP, call.method.access), [], { prepare });
    return;
  }
  for (const reading of readings) reading.noteCall(call);
  call.resolve = (report) => {
    const [hasFailed, value, ...found] = report as Report;
    add(...found);
    (hasFailed ? reject : resolve)(value);
  };
  call.reject = (error) => {
    add([], rerunCauseOf(error) === 'stale' ? SPOILED : isPassing(error) ? INTERRUPTED : INCOMPLETE);
    reject(error);
  };
}

/**
 * Whether the code that runs now, after an `await`, is that of a live run. Any other request may be calling a writer,
 * and so may a listener. That is not the code if the runtime has resumed a run, or if no run waits for the runtime.
 */
function isLiveCode(requests: RequestRunner, runs: Map<Request, Reading>): boolean {
  for (let each = requests.oldestSuspended; each; each = each.later)
    if (!(each.request as Request).isLive) return false;
  if (requests === resumed || runs.has(requests.cause as Request)) return true;
  if ([...runs.values()].some(({ pending }) => pending.size > 0)) return false;
  resumed = requests;
  queueMicrotask(() => {
    resumed = undefined;
  });
  return true;
}

/** Whether a run that holds the grain has gone ahead of a request, whose code may resume without the runtime. */
function hasOvertaken(requests: RequestRunner): boolean {
  for (let each = requests.oldestSuspended; each; each = each.later) {
    const { isOvertaken, isLive } = each.request as Request;
    if (isOvertaken && !isLive) return true;
  }
  return false;
}

/** After an `await`, code could be that of any of the runs that are under way. So its calls count for all of them. */
export function detourOf(requests: RequestRunner): Detour | undefined {
  const { member, onStack } = requests;
  const runs = underWay.get(requests) as Map<Request, Reading>;
  const known = runs.get(onStack as Request);
  const isHolding = (member as { ticket?: Ticket } | undefined)?.ticket?.isReading;
  if (member ? !isHolding : onStack && !known) return member;
  const readings = known ? [known] : [...runs.values()];
  if (!known && !member && !isLiveCode(requests, runs)) {
    for (const reading of readings) reading.add([], UNSURE);
    return undefined;
  }
  if (!known && member && !runs.has(requests.cause as Request) && hasOvertaken(requests)) {
    for (const reading of readings) reading.add([], INCOMPLETE);
    return undefined;
  }
  return {
    track(answer) {
      // A run that gives way fails its calls, also those that it has not come to await yet.
      if (answer instanceof Promise) answer.catch(() => {});
      member?.track?.(answer);
    },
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
