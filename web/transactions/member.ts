// One grain's part in one run of a transaction, from when it gets the grain's lock until it knows the outcome.
//
// The root's request calls other grains, and these call others, so the members form a tree. The call that joined a
// grain gives its result as an item, and stays open (signals.ts). When the root's method has ended, it asks down the
// tree for every grain's share, commits them in one step, and sends the verdict down. A member that fails, or loses
// the call that joined it, ends at once with all that is below it, and whatever is above it then does too.

import type { Activation } from '../activation/activation.js';
import type { IncomingCall } from '../activation/mailbox.js';
import type { Request, TransactionMember } from '../activation/request.js';
import type { Silo } from '../activation/silo.js';
import { GrainmillError } from '../base/error.js';
import type { Call } from '../calls/call.js';
import { naming } from '../calls/call-errors.js';
import type { Turn } from '../calls/calling-activation.js';
import type { Listing } from '../calls/detour.js';
import { portableExporter } from '../calls/reference.js';
import { decodeCopy, type Encoded, encode, inlining, toCopy } from '../codec/index.js';
import { Timer } from '../platform/timer-queue.js';
import { SHARED, TASKS } from '../protocol/manifest.js';
import { rerunCauseOf, rerunError, type Ticket } from '../protocol/ticket.js';
import type { StorageCommit } from '../storage/provider.js';
import type { GrainStore, Store } from '../storage/store.js';
import { Branches, checkTask } from './branches.js';
import type { Heir } from './checkpoint.js';
import { checkListings, commitAll, merged, SENDING } from './commit.js';
import { Effects } from './effects.js';
import { Part } from './part.js';
import { OwnRequests } from './requests.js';
import {
  COMMITTED,
  GIVE_WAY,
  type Item,
  PREPARE,
  STALE,
  UNDONE,
  UNKNOWN,
  type Verdict,
  WAITS_LONG,
  WANTED,
} from './signals.js';

/** How often a grain that cannot be undone looks whether the code of a failed run has ended. */
const UNWINDING_MS = 2;

/** The grain's lock, as its holder sees it. */
export interface Held extends Heir {
  /** The strongest claim of those who wait for the grain. */
  readonly claim: number;
  release(): void;
}

export const callOf = (request: Request) => (request.kind === 'call' ? (request as IncomingCall) : undefined);

export class Member implements TransactionMember {
  awaits = 0;
  turns = 0;
  readonly ticket: Ticket;
  readonly requests: OwnRequests;
  stage: 'running' | 'preparing' | 'committing' | 'ended' = 'running';
  readonly #activation: Activation;
  readonly #host: Silo;
  /** The root's request, or the call that joined the grain. */
  readonly #first: Request;
  readonly #beganAt: number;
  readonly #branches: Branches;
  readonly #effects: Effects;
  /** Undefined if it only reads. */
  readonly #part: Part | undefined;
  /** Undefined once the grain has been released. */
  #lock: Held | undefined;
  readonly #listings: Listing[] = [];
  readonly #heldTurns: Turn[] = [];
  /** The first error of the transaction that has reached this grain. */
  #failure: { error: unknown } | undefined;
  #share: Promise<StorageCommit> | undefined;
  #verdict: Verdict | undefined;
  #unwinding: Timer | undefined;
  /** A method has failed in a way that may leave other code of it running, as one branch of a `Promise.all` does. */
  #hasLooseEnds = false;
  #toldWait = 0;
  #toldClaim = 0;

  constructor(activation: Activation, lock: Held, first: Request, ticket: Ticket) {
    const host = activation.host as Silo;
    this.ticket = ticket;
    this.requests = new OwnRequests(activation.label);
    this.#activation = activation;
    this.#host = host;
    this.#first = first;
    this.#lock = lock;
    this.#beganAt = host.platform.pacing.now();
    this.#branches = new Branches(host.caller, this, ticket);
    this.#effects = new Effects(activation, host.caller);
    this.#part = ticket.isReading ? undefined : new Part(activation, lock);
    activation.requests.member = this;
    this.requests.add(first);
  }

  get #isRoot(): boolean {
    return !this.ticket.path;
  }

  #tell(request: Request, ...item: Item): void {
    if (request.ticket?.path) callOf(request)?.passItem(item);
  }

  // Its requests.

  /** The request that starts now. */
  next(): Request | undefined {
    if (this.requests.started.size > 0) this.#listen();
    const request = this.stage === 'running' ? this.requests.next() : undefined;
    // A `readState` takes back only what its own request has changed.
    if (request && request !== this.#first) this.#part?.save();
    if (request) this.#tell(request, 'news', 0, 0);
    else this.reconsider();
    return request;
  }

  /** Only once the first request has started, which ends any earlier watch on its call. */
  #listen(): void {
    callOf(this.#first)?.watch(this.#onSignal);
    this.#onSignal();
  }

  readonly #onSignal = (): void => {
    const call = callOf(this.#first);
    if (!call || this.stage === 'ended') return;
    const signal = this.#isRoot ? 0 : call.consumed;
    if (signal > PREPARE) this.#end(signal as Verdict, signal === COMMITTED ? undefined : rerunError('lost'));
    else if (call.isCancelled) this.abort(rerunError('lost'));
    else if (signal === PREPARE && this.stage === 'running')
      this.#prepare()
        .then((share) => this.stage === 'ended' || this.#tell(call, 'prepared', share))
        .catch((error) => this.abort(error));
  };

  takeOutcome(request: Request, hasFailed: boolean, value: unknown): boolean {
    if (!this.requests.executing.delete(request)) return false;
    this.#hasLooseEnds ||= hasFailed && this.requests.mayHaveLeftCode(request, this.#activation);
    this.#listen();
    if (this.stage === 'ended') this.#settleGrain();
    else if (hasFailed) this.#fail(request, value);
    else this.#finish(request, value);
    return true;
  }

  /** For a method that has returned: waits for the calls that it did not await, and for those that they lead to. */
  #finish(request: Request, value: unknown): void {
    const pending = this.requests.pendingOf(request);
    const again = () => this.stage === 'ended' || this.#finish(request, value);
    const { platform } = this.#host;
    if (this.#failure) this.#fail(request, this.#failure.error);
    else if (pending.length === 0) this.#succeed(request, value);
    else
      Promise.all(pending)
        .then(() => platform.pacing.sleep(1))
        .then(again)
        .catch(platform.reportError);
  }

  #succeed(request: Request, value: unknown): void {
    if (request !== this.#first) this.#answer(request, false, value);
    else if (this.#isRoot) this.#conclude(value).catch((error) => this.abort(this.#named(error)));
    else {
      try {
        this.#tell(request, 'done', value);
      } catch (error) {
        this.abort(this.#named(error));
      }
    }
    this.requests.running.delete(request);
    this.#activation.group.schedule();
    // A stateless grain has nothing to keep still, and its next call may as well go to another worker.
    const isStateless = this.#activation.type.placement === SHARED;
    if (isStateless && !this.#isRoot && this.requests.isIdle && !this.#part?.isWriting) this.#leaveEarly();
  }

  #leaveEarly(): void {
    if (this.stage !== 'running') return;
    this.#share = Promise.resolve({ checks: [], changes: [] });
    this.#release();
  }

  #named(error: unknown): unknown {
    return naming(`${this.#activation.label}.${this.#first.method.name}`, error);
  }

  #fail(request: Request, error: unknown): void {
    if (request === this.#first) {
      this.abort(error);
      return;
    }
    this.doom(error);
    this.requests.running.delete(request);
    this.#answer(request, true, error);
    this.#activation.group.schedule();
  }

  /** Past the output gate, which holds back only what is not the transaction's. */
  #answer(request: Request, hasFailed: boolean, value: unknown): void {
    const activation = this.#activation;
    const call = callOf(request);
    if (call && (call.digest === undefined || hasFailed)) {
      if (call.chain && this.requests.started.has(call)) activation.sender.chains.serve(call.chain, -1);
      call.answer(hasFailed, value);
    } else if (!call && hasFailed && rerunCauseOf(value)) {
      // A timer's tick has no caller to send it again. If the activation is dropped, the next one's timer is due.
      activation.requests.submit(request);
    } else {
      request.settle(activation, hasFailed, value);
    }
  }

  // The grain's code.

  holdsBack(turn: Turn): boolean {
    const { cause } = turn;
    const isOwn = cause === this || (cause !== undefined && this.requests.started.has(cause));
    if (isOwn && (this.requests.running.size > 0 || this.stage === 'ended')) return false;
    this.#heldTurns.push(turn);
    return true;
  }

  draftOver(store: Store): GrainStore {
    return this.#part?.draftOver(store) ?? store;
  }

  defer(effect: () => void, otherwise?: () => void): void {
    this.#effects.defer(effect, otherwise);
  }

  deferCall(callback: (...args: unknown[]) => unknown, args: unknown[]): Promise<unknown> {
    return this.#effects.deferCall(callback, args);
  }

  track(answer: unknown): void {
    if (answer instanceof Promise) this.requests.track(answer);
  }

  noteListed(listing: Listing): void {
    this.#listings.push(listing);
  }

  take(call: Call, encoded: Encoded): boolean {
    const isTask = call.target.type.name === TASKS;
    const isLooking = this.ticket.isReading && call.method.isStream;
    if (isTask && !this.ticket.isReading) checkTask(call, encoded);
    if (isTask || isLooking) return false;
    // Code that outlasts the transaction's requests is no part of it.
    if (call.options?.oneWay || this.requests.running.size === 0 || this.stage === 'ended') {
      this.#effects.deferSend(call, encoded);
      return true;
    }
    try {
      if (this.#failure) throw this.#failure.error;
      this.#branches.add(call, this.requests.path);
    } catch (error) {
      this.doom(error);
      throw error;
    }
    return false;
  }

  // Waiting.

  reconsider(): void {
    if (this.stage !== 'running' || this.requests.started.size === 0) return;
    const [wait, below, awaited] = this.#branches.news;
    const holdsTurns = this.ticket.isReading && this.#heldTurns.length > 0;
    const claim = Math.max(below, this.#lock?.claim ?? 0, holdsTurns ? WANTED : 0);
    if (wait + claim >= GIVE_WAY)
      this.abort(rerunError(wait === WAITS_LONG ? 'waited' : 'gave way', awaited));
    else if (wait !== this.#toldWait || claim !== this.#toldClaim)
      this.#tell(this.#first, 'news', wait, claim, awaited);
    this.#toldWait = wait;
    this.#toldClaim = claim;
  }

  // The outcome.

  async #prepare(): Promise<StorageCommit> {
    this.stage = 'preparing';
    // With no commit to check it, only the lease shows that no other tab has taken the grain over.
    const confirming = this.#share ? undefined : this.#activation.group.claim?.confirm();
    this.#share ??= this.#part?.prepare();
    const below = this.#branches.prepare();
    const looking = checkListings(this.#host, this.#listings);
    const [, ...shares] = await Promise.all([confirming, looking, this.#share, ...below]);
    if (this.#effects.areWaiting && !this.ticket.isReading) shares.push(SENDING);
    return merged(shares.filter((share) => share !== undefined));
  }

  /** For the root, whose method has returned. */
  async #conclude(value: unknown): Promise<void> {
    const host = this.#host;
    const { codec } = host;
    const { sender, label } = this.#activation;
    const isKept = this.ticket.receipt !== undefined;
    const result = toCopy(encode(isKept ? value : undefined, 'result', inlining(codec), portableExporter));
    // Before the commit, since a class's `decode` may throw.
    const importValue = (token: unknown) => host.importReference(token, sender);
    const copy = isKept && value === Object(value) ? decodeCopy(result, codec, { importValue }) : value;
    const commit = await this.#prepare();
    if (this.stage === 'ended') return;
    this.stage = 'committing';
    const what = `The changes of ${label}.${this.#first.method.name}`;
    const [verdict, error] = await commitAll(host, commit, this.ticket, result, what);
    this.#end(verdict, verdict === COMMITTED ? copy : error);
  }

  doom(error: unknown): void {
    if (!this.ticket.isReading) this.#failure ??= { error };
  }

  abort(error: unknown): void {
    if (this.stage === 'committing') return;
    const mayCommit = this.stage === 'preparing' && !this.#isRoot;
    this.#end(mayCommit ? UNKNOWN : UNDONE, error, rerunCauseOf(error) === 'stale');
  }

  /** Something else has ended the activation. */
  noteDropped(error: unknown): void {
    this.#lock = undefined;
    this.#unwinding?.clear();
    this.abort(error);
    if (this.stage === 'ended') this.#letGo(error);
  }

  /** `outcome` is the root's result, or else the error. */
  #end(verdict: Verdict, outcome: unknown, isStale = verdict === STALE): void {
    if (this.stage === 'ended') return;
    const activation = this.#activation;
    const isCommitted = verdict === COMMITTED;
    this.stage = 'ended';
    this.#verdict = isStale ? STALE : verdict;
    this.#failure = isCommitted ? undefined : { error: outcome };
    this.#branches.end(verdict, outcome);
    if (isCommitted) this.#release();
    this.#effects.end(isCommitted, outcome);
    const open = new Set([...this.requests.running.keys(), ...this.requests.takeUnstarted(), this.#first]);
    for (const request of open) {
      const hasSucceeded = isCommitted && request === this.#first;
      this.#answer(request, !hasSucceeded, outcome);
    }
    if (this.#isRoot) this.#trace(isCommitted ? 'committed' : rerunCauseOf(outcome) ? 'rerun' : 'failed');
    if (activation.isDisposed) this.#letGo(outcome);
    else this.#settleGrain();
  }

  /**
   * After a failure: undoes the grain, or releases it as it is. No code of the transaction may run after that. So an
   * activation that may still have some is dropped, and one that cannot be keeps the lock until that code has ended.
   */
  #settleGrain(): void {
    const activation = this.#activation;
    const part = this.#part;
    if (!this.#lock) return;
    const { executing, started } = this.requests;
    const isBusy = executing.size > 0 || (part && [this, ...started].some(({ awaits }) => awaits > 0));
    const mayRunOn = isBusy || this.#hasLooseEnds;
    const undone = () => {
      const message = `A transaction was undone, which has ended this activation of ${activation.label}. Call again.`;
      return new GrainmillError('STATE_CONFLICT', message);
    };
    if (part?.canUndo && (this.#verdict === STALE || mayRunOn || part.hasChanged)) {
      part.undo(this.#verdict === UNDONE, undone());
    } else if (
      part &&
      mayRunOn &&
      activation.type.placement === SHARED &&
      activation.requests.queue.free === 0
    ) {
      activation.discard(undone());
    } else if (isBusy) {
      this.#unwinding ??= new Timer(this.#host.platform.timers, () => this.#settleGrain());
      this.#unwinding.set(executing.size > 0 ? Infinity : UNWINDING_MS);
    } else {
      this.#release();
    }
  }

  #release(): void {
    const lock = this.#lock;
    const { requests } = this.#activation;
    if (!lock) return;
    this.#lock = undefined;
    this.#unwinding?.clear();
    requests.member = undefined;
    if (requests.cause === this) requests.endTurn();
    this.#part?.keep();
    lock.release();
    for (const turn of this.#heldTurns.splice(0)) requests.enqueue(turn);
  }

  /** For an activation that has ended. It keeps this member, so that code which it has left behind sends nothing. */
  #letGo(error: unknown): void {
    if (this.#verdict === COMMITTED) this.#part?.keep();
    else this.#part?.drop(error);
    for (const turn of this.#heldTurns.splice(0)) this.#activation.requests.enqueue(turn);
  }

  #trace(outcome: 'committed' | 'failed' | 'rerun'): void {
    const host = this.#host;
    const at = this.#beganAt;
    if (this.ticket.isReading) return;
    host.trace({
      kind: 'transaction',
      outcome,
      at,
      durationMs: host.platform.pacing.now() - at,
      workerId: host.workerId,
      grain: this.#activation.label,
      method: this.#first.method.name,
      transaction: this.ticket.id,
      run: this.ticket.run,
    });
  }
}
