// The calls that one grain makes in a transaction, and through them the grains that have joined below it.

import { GrainmillError } from '../base/error.js';
import type { Call } from '../calls/call.js';
import { NOT_STARTED } from '../calls/call-errors.js';
import type { Caller } from '../calls/caller.js';
import { Timer } from '../platform/timer-queue.js';
import { SHARED } from '../protocol/manifest.js';
import { rerunCauseOf, rerunError, type Ticket } from '../protocol/ticket.js';
import type { StorageCommit } from '../storage/provider.js';
import { type Item, PREPARE, UNKNOWN, type Verdict, WAITS_LONG } from './signals.js';

/** A call that has not started by then may be in a circle that no lock can see, as through an `onActivate`. */
const PATIENCE_MS = 1000;

/** The grain's `Member`. */
interface Trunk {
  /** A call has failed, so the transaction will. Its code goes on, and gets the error. */
  doom(error: unknown): void;
  /** The transaction ends now. */
  abort(error: unknown): void;
  /** `wait` or `claim` may have changed. */
  reconsider(): void;
}

interface Branch {
  /** Set once it has been asked to prepare. */
  onPrepared?(share: StorageCommit): void;
}

/** Throws INVALID_OPERATION for a call that could not be undone. */
function checkJoinable({ method, target: { type }, label }: Call, { isReading }: Ticket): void {
  const canJoin = type.persists || type.placement === SHARED || method.isReadOnly || method.isTransaction;
  const problem = method.isStream
    ? 'it is a stream. Call a method that returns its items'
    : !canJoin && !isReading
      ? `${type.name} is not persistent, so that could not be undone. Call it through oneWay, which sends it after the commit, or declare it 'readOnly'`
      : undefined;
  if (problem)
    throw new GrainmillError('INVALID_OPERATION', `A transaction cannot call ${label}: ${problem}.`);
}

export class Branches {
  readonly #caller: Caller;
  readonly #trunk: Trunk;
  /** The calls that have no reply yet. */
  readonly #open = new Map<Call, Branch>();
  readonly #unstarted = new Set<Call>();
  /** Only those that are not both 0. */
  readonly #news = new Map<Call, [wait: number, claim: number]>();
  readonly #patience: Timer;
  readonly #ticket: Ticket;
  #isImpatient = false;
  #hasEnded = false;

  constructor(caller: Caller, trunk: Trunk, ticket: Ticket) {
    this.#caller = caller;
    this.#trunk = trunk;
    this.#ticket = ticket;
    this.#patience = new Timer(caller.thread.platform.timers, () => {
      this.#isImpatient = true;
      this.#bePatient();
      trunk.reconsider();
    });
  }

  #bePatient(): void {
    this.#patience.set(this.#unstarted.size > 0 ? PATIENCE_MS * 2 ** this.#ticket.patience : Infinity);
  }

  /** The worst wait, and the strongest claim, below this grain. */
  get news(): [wait: number, claim: number] {
    let [wait, claim] = [this.#isImpatient ? WAITS_LONG : 0, 0];
    for (const each of this.#news.values())
      [wait, claim] = [Math.max(wait, each[0]), Math.max(claim, each[1])];
    return [wait, claim];
  }

  /** For a call that is about to be sent. Throws INVALID_OPERATION. */
  add(call: Call, path: string[]): void {
    const { id, run, since, patience, isReading } = this.#ticket;
    const extras = call.extend();
    const branch: Branch = {};
    checkJoinable(call, this.#ticket);
    extras.envelope = { ...extras.envelope, ticket: { id, run, since, patience, isReading, path } };
    this.#open.set(call, branch);
    this.#unstarted.add(call);
    if (!this.#patience.isSet) this.#bePatient();
    let isDone = false;
    extras.onItem = (value) => {
      const item = value as Item;
      if (this.#hasEnded) return;
      if (item[0] === 'prepared') branch.onPrepared?.(item[1]);
      else if (item[0] === 'queued') this.#note(call, item[1], 0, false);
      else if (item[0] === 'news') this.#note(call, item[1], item[2], true);
      else if (!isDone) {
        isDone = true;
        this.#caller.settle(call, false, item[1]);
      }
    };
    extras.intercept = (hasFailed, outcome) => {
      if (this.#hasEnded || (!hasFailed && call.handle !== 0)) return false;
      this.#open.delete(call);
      this.#note(call, 0, 0, true);
      // The call of a grain that has joined must stay open, so whatever ends it is a loss.
      const isLost = outcome === NOT_STARTED || (hasFailed ? Object(outcome).code === 'WORKER_LOST' : isDone);
      const error = isLost ? rerunError('lost') : outcome;
      if (!hasFailed && !isLost) return false;
      extras.intercept = undefined;
      if (isDone || rerunCauseOf(error)) this.#trunk.abort(error);
      else this.#trunk.doom(error);
      this.#caller.settle(call, true, error);
      return true;
    };
  }

  #note(call: Call, wait: number, claim: number, hasStarted: boolean): void {
    const wasImpatient = this.#isImpatient;
    const hadNews = this.#news.delete(call);
    if (wait + claim > 0) this.#news.set(call, [wait, claim]);
    if (hasStarted && this.#unstarted.delete(call)) {
      this.#isImpatient = false;
      this.#bePatient();
    }
    if (hadNews || wasImpatient || wait + claim > 0) this.#trunk.reconsider();
  }

  /** The shares of the grains below. One that is lost aborts the transaction, and its promise never settles. */
  prepare(): Promise<StorageCommit>[] {
    return [...this.#open].map(
      ([call, branch]) =>
        new Promise((resolve) => {
          branch.onPrepared = resolve;
          this.#caller.consume(call, PREPARE);
        }),
    );
  }

  /** Tells the grains below. Calls that are still awaited fail with `error`. */
  end(verdict: Verdict, error: unknown): void {
    const caller = this.#caller;
    this.#hasEnded = true;
    this.#patience.clear();
    for (const [call, { onPrepared }] of this.#open) {
      if (!call.isSettled) caller.abandon(call, error);
      else if (onPrepared && verdict !== UNKNOWN) caller.consume(call, verdict);
      else caller.takeBack(call);
    }
    this.#open.clear();
  }
}
