// A grain's code runs in turns: the first of a request, and one more each time that the runtime resumes it.
// This part of an activation starts both kinds, and so knows what is under way and whose code runs now.

import { GrainmillError } from '../base/error.js';
import { Fifo } from '../base/fifo.js';
import type { Chain } from '../calls/call-chain.js';
import type { Cause, Turn } from '../calls/calling-activation.js';
import type { Detour } from '../calls/detour.js';
import type { RequestContext } from '../calls/types.js';
import { type Access, FREE, type MethodInfo, ORDINARY, READ_ONLY } from '../protocol/manifest.js';
import type { OutputGate } from '../state/output-gate.js';
import type { Changes } from './changes.js';
import { ON_ACTIVATE } from './hooks.js';
import { invoke } from './invoke.js';
import type { Intake, Load, Phase } from './lifecycle.js';
import type { IncomingCall } from './mailbox.js';
import type { ActivationModules, LiveModule } from './modules.js';
import type { ActivationView, Awaiting, Request, Requests, TransactionMember } from './request.js';
import type { Classifier, RequestQueue } from './request-queue.js';
import type { StateWatch } from './state-watch.js';
import { Stream } from './stream.js';
import { type Suspended, SuspendedList } from './suspended.js';

/** Before a fresh call is classified, this many streams are asked whether their readers have closed them. */
const MOST_REFRESHED = 8;

/** What a runner needs of its activation. */
interface Served extends ActivationView {
  readonly host: ActivationView['host'] & { readonly modules: ActivationModules };
  readonly gate: OutputGate | undefined;
  readonly isActive: boolean;
  readonly phase: Phase;
  readonly stateWatch: StateWatch | undefined;
  watchState(): void;
  /** Puts off idle collection. */
  noteUse(): void;
  /** Something has run past `requestLimitMs`. */
  abandon(error: GrainmillError): void;
}

/** It is also the `Cause` of whatever code of the grain belongs to no known request. */
export class RequestRunner implements Requests, Cause, Classifier {
  readonly activation: Served;
  readonly queue: RequestQueue;
  during = ON_ACTIVATE;
  cause: Cause = this;
  awaits = 0;
  turns = 0;
  hasServed = false;
  changes: Changes | undefined;
  /** While the grain is part of a transaction, and for good if that has ended the activation. */
  member: TransactionMember | undefined;
  /** Those that are open. */
  streams: Set<Stream> | undefined;
  #runningCalls = 0;
  /** Running requests in whose middle the state is not saved unasked, since it may be half changed. */
  #changing = 0;
  /** Calls of bound handlers that wait. No later activation could take them over, so this one stays for them. */
  #events = 0;
  #dueTurns: Fifo<Turn> | undefined;
  #suspended: SuspendedList | undefined;
  /**
   * The request whose code is on the stack. When that is `cause`, as it mostly is, this holds `true` instead:
   * storing a young object in an old one is slow.
   */
  #onStack: Awaiting | true | undefined;
  /** Alternates, so that neither turns nor new requests can starve the other. */
  #steps = 0;
  /** The count of clears when the activation ended, which the code that it left behind stays under. */
  #clearsAtEnd: number | undefined;

  constructor(activation: Served, queue: RequestQueue) {
    this.activation = activation;
    this.queue = queue;
  }

  // What is under way.

  get keepsCalls(): boolean {
    return this.queue.taken > 0;
  }

  get background(): Readonly<Cause> {
    const { changes = { awaits: 0, turns: 0 } } = this;
    return { awaits: this.awaits + changes.awaits, turns: this.turns + changes.turns };
  }

  get oldestSuspended(): Suspended | undefined {
    return this.#suspended?.first;
  }

  get isShared(): boolean {
    const { writers, readers, free } = this.queue;
    // A transaction's lock counts as a writer.
    return writers + readers + free > Math.min(this.#changing, 1) + (this.member ? 1 : 0);
  }

  get hasSuspended(): boolean {
    return this.#suspended?.last !== undefined;
  }

  /** Its share of what the lifecycle decides by. */
  get load(): Omit<Load, 'holdsObservers' | 'keepsState'> {
    const { queue } = this;
    const running = [queue.writers, queue.readers, queue.free] as [number, number, number];
    for (const stream of this.streams ?? [])
      if (stream.isStepping && !stream.hasAskedToLeave) running[stream.access]--;
    return {
      writers: running[ORDINARY] + this.#events,
      readers: running[READ_ONLY],
      free: running[FREE],
      servesCall: this.#runningCalls > 0,
      isBusy: queue.taken > 0 || Boolean(this.#dueTurns?.length),
      isPinned: Boolean(this.streams?.size),
      isWatched: Boolean(this.changes?.isWatched),
      hasCalls: queue.hasCalls(),
      hasServed: this.hasServed,
    };
  }

  // Whose code runs now.

  asRequest<T>(request: Awaiting, run: (...args: unknown[]) => T, args: unknown[] = []): T {
    const outer = this.#onStack;
    this.#onStack = request === (this.cause as unknown) || request;
    try {
      return run.apply(this.activation.instance, args);
    } finally {
      this.#onStack = outer;
    }
  }

  /** Browsers have no async context, so after an `await` it is known only if no other request runs. */
  get #current(): Awaiting | undefined {
    return this.onStack ?? this.#suspended?.only;
  }

  get onStack(): Awaiting | undefined {
    return this.#onStack === true ? (this.cause as Request) : this.#onStack;
  }

  /** Whether what the code that runs now changes will be noticed anyway, at the end of a request or a hook. */
  get isAccountedFor(): boolean {
    const { phase } = this.activation;
    return this.#onStack !== undefined || this.#changing > 0 || (phase !== 'active' && phase !== 'draining');
  }

  /** A reader's code is running, other than a live value's. Its end will not count as a change. */
  get isReading(): boolean {
    const request = this.#current as Request | undefined;
    return this.#changing === 0 && request?.isReadOnly === true && !request.isLive;
  }

  get detour(): Detour | undefined {
    return this.changes?.liveRuns ? this.activation.host.modules.live?.detourOf(this) : this.member;
  }

  get context(): RequestContext | undefined {
    return this.#current?.context;
  }

  /** Code that could be any of several requests' counts as the earliest's, so that nothing from before a clear is stored. */
  get clears(): number | undefined {
    if (this.#clearsAtEnd !== undefined) return this.#clearsAtEnd;
    if (this.#onStack) return this.#current?.clears;
    return (this.cause === this ? undefined : (this.cause as Request).clears) ?? this.#suspended?.clears;
  }

  readContext(): RequestContext {
    const request = this.#current;
    if (request) {
      request.context ??= {};
      return request.context;
    }
    if (!this.hasSuspended) return {};
    throw new GrainmillError(
      'INVALID_OPERATION',
      `Several requests run in ${this.activation.label}, so an await loses the context. Read ctx.requestContext before the first await.`,
    );
  }

  /** The steps of streams that may be the code which runs now. */
  currentSteps(): Stream[] {
    const { cause } = this;
    const isUnknown = (cause === this || cause === this.changes) && this.#runningCalls === 0;
    return [...(this.streams ?? [])].filter(
      (stream) => stream.isStepping && (stream === cause || (isUnknown && stream.method === this.during)),
    );
  }

  // Turns.

  /** Starts a request or runs a turn. False if neither is due. */
  runNext(intake: Intake): boolean {
    const prefersTurn = (this.#steps++ & 1) === 0 && this.#dueTurns?.length;
    const request = prefersTurn ? undefined : this.#next(intake);
    if (request) {
      this.start(request);
      return true;
    }
    const turn = this.#dueTurns?.shift();
    // A transaction's lock may just have ended the activation.
    if (!turn) return this.activation.isDisposed;
    if (this.member?.holdsBack(turn)) return true;
    this.beginTurn(turn.during, turn.cause);
    if (turn.cause) turn.cause.turns++;
    this.changes?.noteTurn(turn.cause, this.queue.writers > 0);
    this.activation.gate?.endSharing();
    if (this.activation.behaviour.autoSave) this.activation.stateWatch?.hint();
    turn.run();
    return true;
  }

  #next(intake: Intake): Request | undefined {
    const { group, host } = this.activation;
    if (group.transactionLock) return group.transactionLock.next(intake) as Request | undefined;
    const request = this.queue.next(this, intake);
    if (!request?.ticket) return request;
    group.transactionLock = host.modules.transactions?.lockOf(group as never);
    return group.transactionLock?.next(intake, request) as Request | undefined;
  }

  beginTurn(method: MethodInfo, cause: Cause = this): void {
    this.during = method;
    this.cause = cause;
    this.activation.host.dispatcher.turns.begin(this.activation, method);
  }

  /** Code that resumes from now on, after an `await` of something else, could be any request's. */
  endTurn(): void {
    this.cause = this.member ?? (this.changes?.liveRuns ? this.changes : this);
  }

  enqueue(turn: Turn): void {
    if (this.activation.isDisposed) {
      turn.run();
      return;
    }
    this.#dueTurns ??= new Fifo();
    this.#dueTurns.push(turn);
    this.activation.group.schedule();
  }

  /** Once the activation has ended, nothing would schedule them. */
  runDueTurns(): void {
    this.#clearsAtEnd ??= this.activation.host.settings.clears;
    for (let turn = this.#dueTurns?.shift(); turn; turn = this.#dueTurns?.shift()) turn.run();
  }

  // Requests.

  submit(request: Request): void {
    if (this.activation.isDisposed) return;
    if (request.kind === 'event') this.#events++;
    this.queue.submit(request);
    this.activation.group.schedule();
  }

  /** For an activation that must leave. It stays for its bound handlers, which a step could keep waiting for ever. */
  closeStepsAheadOfEvents(error: () => unknown): void {
    for (const stream of (this.#events > 0 && this.streams) || []) {
      if (!stream.isStepping || stream.access === FREE || stream.hasAskedToLeave) continue;
      stream.cut(error());
      stream.refresh();
    }
  }

  isPermitted(chain: Chain | undefined): boolean {
    return chain !== undefined && this.activation.sender.chains.admits(chain);
  }

  classify(call: IncomingCall): Access | undefined {
    // A caller that closes a stream and then calls again expects the generator's `finally` first.
    if (this.streams && this.streams.size <= MOST_REFRESHED)
      for (const stream of this.streams) stream.refresh();
    const { ticket } = call;
    // One that joins is shown to the lock at once, since its transaction may have the grain already.
    if (ticket)
      return ticket.isQueued ? READ_ONLY : ticket.path || this.isPermitted(call.chain) ? FREE : ORDINARY;
    const { name } = call.method;
    const access = call.isReadOnly && call.method.access !== FREE ? READ_ONLY : call.method.access;
    if (access === FREE || this.isPermitted(call.chain)) return FREE;
    const { mayInterleave } = this.activation.behaviour;
    if (!mayInterleave) return access;
    if (!call.hasArguments) return undefined;
    return mayInterleave(name, call.previewArguments(this.activation)) ? FREE : access;
  }

  /** For a request that the queue has just given. */
  start(request: Request): void {
    if (request.kind !== 'call' || !request.method.isStream) {
      invoke(this, request);
      return;
    }
    this.streams ??= new Set();
    this.hasServed = true;
    const { activation, streams } = this;
    const stream = new Stream(activation, request as IncomingCall, streams);
    invoke(this, stream);
    // Its generator starts only when the filters have handed it back, and a later call must not come first.
    if (activation.host.incomingFilters) activation.host.dispatcher.turns.extend(() => streams.has(stream));
  }

  beginRequest(request: Request): void {
    const { activation } = this;
    this.beginTurn(request.method, request);
    this.queue.count(request, 1);
    if (request.isLive) this.#followChanges().liveRuns++;
    if (!request.isReadOnly) activation.gate?.endSharing();
    if (!request.isReadOnly && this.changes) this.changes.begun++;
    if (this.#isUnit(request)) this.#changing++;
    if (request.kind === 'event') this.#events--;
    if (request.kind !== 'call') return;
    this.hasServed = true;
    this.#runningCalls++;
  }

  /** A request that waits for what others do may last for ever: one that always interleaves, or such a stream's step. */
  #isUnit({ isReadOnly, method, kind }: Request): boolean {
    return (
      !isReadOnly && (method.access !== FREE || (kind !== 'pull' && this.activation.type.access === FREE))
    );
  }

  #followChanges(): Changes {
    this.activation.watchState();
    const { Changes } = this.activation.host.modules.live as LiveModule;
    this.changes ??= new Changes(() => this.activation.isDisposed || this.activation.noteUse());
    return this.changes;
  }

  endRequest(request: Request): void {
    const { activation } = this;
    const { group } = activation;
    if (activation.isDisposed) return;
    if (this.changes && request.isLive) this.changes.liveRuns--;
    if (this.cause === request || this.cause === this.changes) this.endTurn();
    this.queue.count(request, -1);
    if (request.kind === 'call') this.#runningCalls--;
    if (this.#isUnit(request)) this.#changing--;
    // A call's reply has just passed the gate. The others have none, or it has left before their end.
    if (request.kind !== 'call') activation.gate?.save();
    if (this.changes && !request.isReadOnly) this.changes.note();
    if (request.isUse) activation.noteUse();
    group.reconsider();
    if (!group.isRunning && (!activation.isActive || this.queue.hasWaiting || group.transactionLock))
      group.schedule();
  }

  suspend(request: Awaiting, fail?: (error: unknown) => void): Suspended {
    this.activation.group.setSurveyed(true);
    this.#suspended ??= new SuspendedList(this.activation);
    return this.#suspended.watch(request, fail);
  }

  /** A call has timed out before it could start. */
  noteTimeout(timeoutMs: number): void {
    this.#suspended?.noteTimeout(timeoutMs);
  }

  /** Fails all that is under way, without waiting for its code. */
  failAll(error: unknown): void {
    this.#suspended?.failAll(error);
    for (const stream of this.streams ?? []) stream.abandon(error);
  }
}
