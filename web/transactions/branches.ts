// The calls that one grain makes in a transaction, and through them the grains that have joined below it.

import { GrainmillError } from '../base/error.js';
import type { Call } from '../calls/call.js';
import { NOT_STARTED } from '../calls/call-errors.js';
import type { Caller } from '../calls/caller.js';
import { decodeCopy, type Encoded, toCopy } from '../codec/index.js';
import { Timer } from '../platform/timer-queue.js';
import { REFERENCE, type Token } from '../protocol/envelope.js';
import { SHARED } from '../protocol/manifest.js';
import { rerunCauseOf, rerunError, type Ticket } from '../protocol/ticket.js';
import type { StorageCommit } from '../storage/provider.js';
import { type Item, type News, PREPARE, UNKNOWN, type Verdict, WAITS_LONG } from './signals.js';

/** A call that has not started by then may be in a circle that no lock can see, as through an `onActivate`. */
const PATIENCE_MS = 100;
/** One that a lock has queued gets this many times as long, since the lock sees most circles itself. */
const QUEUEING_RINGS = 10;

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

/** A task cannot join, so its call to a grain would wait for the transaction, or escape it. */
export function checkTask({ method, target }: Call, encoded: Encoded): void {
  const importValue = (token: unknown) => {
    if ((token as Token)[0] !== REFERENCE) return;
    const message = `A transaction cannot give the task ${method.name} a grain reference, since a task is no part of it. Pass the data.`;
    throw new GrainmillError('INVALID_OPERATION', message);
  };
  decodeCopy(toCopy(encoded), (target.caller as Caller).thread.codec, { importValue });
}

export class Branches {
  readonly #caller: Caller;
  readonly #trunk: Trunk;
  /** The calls that have no reply yet. */
  readonly #open = new Map<Call, Branch>();
  /** Each with whether its grain's lock has queued it. */
  readonly #unstarted = new Map<Call, boolean>();
  /** Only those that are not both 0. */
  readonly #news = new Map<Call, News>();
  readonly #patience: Timer;
  readonly #ticket: Ticket;
  /** How often the patience has run out since a call last started. */
  #rings = 0;
  #overdue: Call | undefined;
  #hasEnded = false;

  constructor(caller: Caller, trunk: Trunk, ticket: Ticket) {
    this.#caller = caller;
    this.#trunk = trunk;
    this.#ticket = ticket;
    this.#patience = new Timer(caller.thread.platform.timers, () => this.#checkPatience());
  }

  get #patienceMs(): number {
    return PATIENCE_MS * 2 ** this.#ticket.patience;
  }

  #checkPatience(): void {
    const mayQueue = ++this.#rings < QUEUEING_RINGS;
    this.#overdue = [...this.#unstarted].find(([, isQueued]) => !(isQueued && mayQueue))?.[0];
    this.#patience.set(this.#patienceMs);
    if (this.#overdue) this.#trunk.reconsider();
  }

  /** The worst wait, and the strongest claim, below this grain. */
  get news(): News {
    const worst: News = this.#overdue ? [WAITS_LONG, 0, this.#overdue.target.label] : [0, 0];
    for (const [wait, claim, awaited] of this.#news.values()) {
      if (wait > worst[0]) [worst[0], worst[2]] = [wait, awaited];
      worst[1] = Math.max(worst[1], claim);
    }
    return worst;
  }

  /** For a call that is about to be sent. Throws INVALID_OPERATION. */
  add(call: Call, path: string[]): void {
    const { id, run, since, patience, isReading } = this.#ticket;
    const extras = call.extend();
    const branch: Branch = {};
    checkJoinable(call, this.#ticket);
    extras.envelope = { ...extras.envelope, ticket: { id, run, since, patience, isReading, path } };
    this.#open.set(call, branch);
    this.#unstarted.set(call, false);
    if (!this.#patience.isSet) this.#patience.set(this.#patienceMs);
    let isDone = false;
    extras.onItem = (value) => {
      const item = value as Item;
      if (this.#hasEnded) return;
      if (item[0] === 'prepared') branch.onPrepared?.(item[1]);
      else if (item[0] === 'queued') this.#note(call, [item[1], 0, call.target.label], false);
      else if (item[0] === 'news') this.#note(call, item.slice(1) as News, true);
      else if (!isDone) {
        isDone = true;
        this.#caller.settle(call, false, item[1]);
      }
    };
    extras.intercept = (hasFailed, outcome) => {
      if (this.#hasEnded || (!hasFailed && call.handle !== 0)) return false;
      this.#open.delete(call);
      this.#note(call, [0, 0], true);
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

  #note(call: Call, news: News, hasStarted: boolean): void {
    const hadNews = this.#news.delete(call) || this.#overdue !== undefined;
    const hasNews = news[0] + news[1] > 0;
    if (hasNews) this.#news.set(call, news);
    if (!hasStarted) {
      this.#unstarted.set(call, true);
    } else if (this.#unstarted.delete(call)) {
      this.#overdue = undefined;
      this.#rings = 0;
      this.#patience.set(this.#unstarted.size > 0 ? this.#patienceMs : Infinity);
    }
    if (hadNews || hasNews) this.#trunk.reconsider();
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
