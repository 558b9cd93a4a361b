// A grain that has joined a transaction runs nothing else until the outcome. So whatever its code does meanwhile is
// the transaction's, and no async context is needed to tell. The lock stands between the grain's queue and its
// activation. To the queue, its holder is one long ordinary request. It keeps back those that would interleave.

import type { Group } from '../activation/group.js';
import type { TransactionLock } from '../activation/host.js';
import type { Intake } from '../activation/lifecycle.js';
import type { IncomingCall } from '../activation/mailbox.js';
import type { Request } from '../activation/request.js';
import type { Silo } from '../activation/silo.js';
import type { SavedTimer } from '../activation/timers.js';
import { Fifo } from '../base/fifo.js';
import { Timer } from '../platform/timer-queue.js';
import { FREE, type MethodInfo, ORDINARY, READ_ONLY } from '../protocol/manifest.js';
import { rerunError, type Ticket } from '../protocol/ticket.js';
import type { Checkpoint } from './checkpoint.js';
import { callOf, type Held, Member } from './member.js';
import { type Item, WAITS_FOR_OLDER, WAITS_LONG, WANTED, WANTED_BY_OLDER } from './signals.js';

/** A transaction that has waited this long behind an ordinary request may be what that request is waiting for. */
const PATIENCE_MS = 20;
/** How long a transaction waits for a request that interleaves to end, and for one that makes calls. */
const INTERLEAVING_MS = 1000;
const CALLING_MS = 10_000;

/** A run that wants the grain. */
interface Waiter {
  readonly ticket: Ticket;
  /** The first of them waits in the grain's queue, for all. */
  readonly requests: Request[];
  readonly since: number;
  /** The worst wait that its caller has been told of. */
  wait: number;
  hasWaited: boolean;
  /** A request here has allowed it to call back, and so is waiting for it. */
  isPermitted?: boolean;
}

const nameOf = ({ id, run }: Partial<Ticket>) => `${id} ${run}`;
const isOlder = (one: Ticket, other: Ticket) =>
  one.since === other.since ? one.id < other.id : one.since < other.since;

class Lock implements TransactionLock, Held {
  checkpoint: Checkpoint | undefined;
  mark: string | undefined;
  timers: SavedTimer[] = [];
  readonly #group: Group;
  readonly #host: Silo;
  readonly #waiters = new Map<string, Waiter>();
  /** The run whose turn has come. It becomes a member when the grain is quiet. */
  #holder: Waiter | undefined;
  #member: Member | undefined;
  #isWantedByOlder = false;
  /** Requests that would interleave. */
  readonly #held = new Fifo<Request>();
  /** Methods that wait for what others do. A request of theirs may never end unless the transaction goes ahead. */
  readonly #lasting = new Set<MethodInfo>();
  /** Requests that have been seen to await a call. */
  readonly #calling = new WeakSet<Request>();
  readonly #patience: Timer;
  readonly #quiet: Timer;
  #unheldSince = 0;
  #heldSince = 0;
  /** A group that is running is not scheduled again, so `next` must notice a release itself. */
  #releases = 0;

  constructor(group: Group) {
    this.#group = group;
    this.#host = group.activation.host as Silo;
    const { timers } = this.#host.platform;
    this.#patience = new Timer(timers, () => this.#checkPatience());
    this.#quiet = new Timer(timers, () => group.schedule());
  }

  get claim(): number {
    const { queue, activation, keepsCallsWaiting } = this.#group;
    if (this.#isWantedByOlder) return WANTED_BY_OLDER;
    const isLeaving = !activation.isActive || this.#host.stage !== undefined;
    return queue.hasWaiting || keepsCallsWaiting || this.#held.length > 0 || isLeaving ? WANTED : 0;
  }

  next(intake: Intake, first?: Request): Request | undefined {
    const { queue, activation } = this.#group;
    // After `onActivate`, which may have set them anew.
    if (intake === 'all') for (const timer of this.timers.splice(0)) activation.timers.set(...timer);
    for (let request = first; !activation.isDisposed; request = undefined) {
      const releases = this.#releases;
      const ready = request ? undefined : this.#nextKept(intake);
      if (ready || activation.isDisposed) return ready;
      request ??= queue.next(activation.requests, intake);
      if (!request) {
        this.#member?.reconsider();
        if (this.#releases === releases) return undefined;
      } else if (request.ticket) this.#arrive(request);
      else if (this.#holder) this.#held.push(this.#keep(request));
      else return request;
    }
    return undefined;
  }

  /** Counts a call as taken from the mailbox and not started, so that the grain stays here for it. */
  #keep(request: Request, change = 1): Request {
    if (request.kind === 'call') this.#group.queue.taken += change;
    return request;
  }

  #nextKept(intake: Intake): Request | undefined {
    if (this.#holder && !this.#member) this.#openIfQuiet(this.#holder);
    if (this.#holder) return this.#quiet.isSet ? undefined : this.#member?.next();
    while (intake === 'all' && this.#held.length > 0) {
      const request = this.#keep(this.#held.shift() as Request, -1);
      if (!callOf(request)?.isCancelled) return request;
      callOf(request)?.refuse(undefined);
    }
    return undefined;
  }

  #arrive(request: Request): void {
    const { queue } = this.#group;
    const { platform } = this.#host;
    const call = callOf(request);
    const ticket = call?.ticket ?? {
      id: platform.randomId(),
      run: 1,
      since: platform.wallClock(),
      patience: 0,
    };
    const name = nameOf(ticket);
    const holder = this.#holder;
    const known = holder && nameOf(holder.ticket) === name ? holder : this.#waiters.get(name);
    if (known && known.requests[0] !== request) {
      if (known !== holder || !this.#member) known.requests.push(this.#keep(request));
      else if (this.#member.stage === 'running') this.#member.requests.add(request);
      else call?.answer(true, rerunError('lost'));
      return;
    }
    const waiter = known ?? {
      ticket,
      requests: [request],
      since: platform.pacing.now(),
      wait: -1,
      hasWaited: false,
    };
    waiter.isPermitted = this.#group.activation.requests.isPermitted(call?.chain);
    const isFree = waiter.isPermitted ? !holder : queue.writers === 0 && !queue.hasWaiting;
    if (request.access !== FREE || isFree) {
      this.#acquire(waiter);
      return;
    }
    // It has overtaken the others only to be seen here. It queues as a reader, since the lock itself waits for those.
    ticket.isQueued = waiter.hasWaited = true;
    request.access = READ_ONLY;
    queue.keep(call as IncomingCall);
    if (this.#waiters.size === 0) this.#unheldSince = platform.timers.now();
    this.#waiters.set(name, waiter);
    call?.watch(() => call.isCancelled && this.#dismiss(waiter));
    if (call?.isCancelled) this.#dismiss(waiter);
    else if (holder) this.#compare(waiter, holder);
    else if (!this.#patience.isSet) this.#patience.set(PATIENCE_MS);
    this.#tell(waiter, 0);
  }

  /** Its run has ended. The queue drops its first call. */
  #dismiss(waiter: Waiter): void {
    if (!this.#waiters.delete(nameOf(waiter.ticket))) return;
    for (const request of waiter.requests.splice(1)) callOf(this.#keep(request, -1))?.refuse(undefined);
    this.#traceWait(waiter);
  }

  #tell(waiter: Waiter, wait: number): void {
    if (wait <= waiter.wait || !waiter.ticket.path) return;
    waiter.wait = wait;
    callOf(waiter.requests[0] as Request)?.passItem(['queued', wait] satisfies Item);
  }

  #tellIfLong(waiter: Waiter, waitedMs: number): void {
    if (waitedMs >= PATIENCE_MS * 2 ** waiter.ticket.patience) this.#tell(waiter, WAITS_LONG);
  }

  #compare(waiter: Waiter, holder: Waiter): void {
    if (isOlder(waiter.ticket, holder.ticket)) this.#isWantedByOlder = true;
    else this.#tell(waiter, WAITS_FOR_OLDER);
  }

  #checkPatience(): void {
    const waitedMs = this.#host.platform.timers.now() - this.#unheldSince;
    const patient = [...this.#waiters.values()].filter(({ wait }) => wait < WAITS_LONG);
    for (const waiter of patient) this.#tellIfLong(waiter, waitedMs);
    if (patient.length > 0) this.#patience.set(Math.max(waitedMs, PATIENCE_MS));
  }

  #acquire(holder: Waiter): void {
    this.#waiters.delete(nameOf(holder.ticket));
    this.#holder = holder;
    this.#group.queue.writers++;
    this.#keep(holder.requests[0] as Request);
    this.#heldSince = this.#host.platform.timers.now();
    this.#patience.clear();
    for (const waiter of this.#waiters.values()) this.#compare(waiter, holder);
  }

  /** Whether the requests that were running have ended, but for those that the transaction goes ahead of. */
  #hasSettled(holder: Waiter): boolean {
    const waitedMs = this.#host.platform.timers.now() - this.#heldSince;
    for (let each = this.#group.activation.requests.oldestSuspended; each; each = each.later) {
      if (this.#mayBeWaitingForIt(each.request as Request, waitedMs, holder.ticket)) continue;
      for (const waiter of [holder, ...this.#waiters.values()]) this.#tellIfLong(waiter, waitedMs);
      if (!this.#quiet.isSet) this.#quiet.set(Math.max(waitedMs / 2, PATIENCE_MS));
      return false;
    }
    return true;
  }

  /** The turns of such a request are held back. */
  #mayBeWaitingForIt(request: Request, waitedMs: number, { isReading }: Ticket): boolean {
    const { method, isLive, access, awaits } = request;
    if (isLive && awaits + (this.#group.activation.changes?.awaits ?? 0) > 0) return true;
    if (access !== FREE) return false;
    // One that only reads undoes nothing, so it is not worth keeping the grain still for long.
    if (method.isStream || this.#lasting.has(method) || (isReading && waitedMs >= PATIENCE_MS)) return true;
    const calls = awaits > 0 ? this.#host.caller.sent.values().filter(({ cause }) => cause === request) : [];
    if (calls.some((call) => call.method.isTransaction)) return true;
    if (calls.length > 0) this.#calling.add(request);
    if (waitedMs >= (this.#calling.has(request) ? CALLING_MS : INTERLEAVING_MS)) this.#lasting.add(method);
    return this.#lasting.has(method);
  }

  /** What the grain has changed so far is no part of the transaction, and is stored first. */
  #openIfQuiet(holder: Waiter): void {
    const { activation } = this.#group;
    if (!holder.isPermitted && !this.#hasSettled(holder)) return;
    activation.gate?.saveUnlessFailed();
    const writing = activation.whenWritten();
    if (writing) {
      void writing.then(() => this.#group.schedule());
      return;
    }
    const [first, ...others] = holder.requests.map((request) => this.#keep(request, -1)) as [Request];
    const failure = activation.behaviour.autoSave && activation.storage.failure;
    this.#quiet.clear();
    if (holder.hasWaited) this.#traceWait(holder);
    if (callOf(first) && (failure || callOf(first)?.isCancelled)) {
      for (const request of holder.requests)
        callOf(request)?.answer(true, rerunError(failure ? 'stale' : 'lost'));
      this.release();
      return;
    }
    first.access = ORDINARY;
    for (let each = activation.requests.oldestSuspended; each; each = each.later) {
      const request = each.request as Request;
      request.isOvertaken ||= !(request.isLive && holder.ticket.isReading);
      // Its last turn may have left a chain of promises, whose code must not pass for the transaction's.
      if (!request.isLive) this.#quiet.set(1);
    }
    this.#member = new Member(activation, this, first, holder.ticket);
    for (const request of others) this.#member.requests.add(request);
  }

  release(): void {
    const group = this.#group;
    this.#forgetHolder();
    this.#releases++;
    group.queue.writers--;
    group.reconsider();
    group.schedule();
  }

  #forgetHolder(): void {
    this.#holder = this.#member = undefined;
    this.#isWantedByOlder = false;
    this.#quiet.clear();
    this.#unheldSince = this.#host.platform.timers.now();
    if (this.#waiters.size > 0) this.#patience.set(PATIENCE_MS);
  }

  dropCheckpoint(): void {
    this.checkpoint = undefined;
    // The calls in the queue may go to another tab now.
    for (const waiter of this.#waiters.values()) this.#giveBack(waiter.requests.splice(1));
    this.#waiters.clear();
  }

  /** For calls that have not started. The next activation gets them from the queue. */
  #giveBack(requests: Request[]): void {
    for (const request of requests) {
      const call = callOf(this.#keep(request, -1));
      if (call) this.#group.queue.keep(call, false);
    }
  }

  noteEnded(error: unknown): void {
    const [holder, member] = [this.#holder, this.#member];
    this.checkpoint = this.mark = undefined;
    this.timers = [];
    this.#forgetHolder();
    this.#giveBack([...((!member && holder?.requests) || []), ...this.#held.remove(() => true)]);
    member?.noteDropped(error);
  }

  #traceWait({ ticket, requests, since }: Waiter): void {
    const host = this.#host;
    if (ticket.isReading) return;
    host.trace({
      kind: 'transaction-wait',
      at: since,
      durationMs: host.platform.pacing.now() - since,
      workerId: host.workerId,
      grain: this.#group.activation.label,
      method: (requests[0] as Request).method.name,
      transaction: ticket.id,
      run: ticket.run,
    });
  }
}

export const lockOf = (group: Group): TransactionLock => new Lock(group);
