import { WORKED, type Work } from '../platform/event-loop.js';
import type { TypeInfo } from '../protocol/manifest.js';
import { Activation } from './activation.js';
import type { Behaviour, Claim, TransactionLock, WorkItemGroup } from './host.js';
import type { Mailbox } from './mailbox.js';
import { RequestQueue } from './request-queue.js';
import type { Addressee, ServingThread } from './serving.js';
import type { Turns } from './turns.js';

/** A thread's dispatch loop, which decides which group runs, and for how long. */
export interface Dispatcher extends Work {
  readonly turns: Turns;
  readonly running: Group | undefined;
  /** A copy, so the caller may end some while it goes through. */
  groups(): Group[];
  /** For a group that is not running. */
  schedule(group: Group): void;
  /** Requests and hooks have outlasted their first turn, or have ended after that. */
  countRequests?(change: 1 | -1): void;
  /** The group that a notice from another thread names. */
  groupAt?(entry: number): Group | undefined;
}

/** A silo, as its groups see it. */
export type GroupHost = ServingThread &
  Activation['host'] & {
    readonly dispatcher: Dispatcher;
    readonly pulse: { readonly surveyed: Set<Group> };
    behaviourOf(type: TypeInfo): Behaviour;
    /** Only if a grain type has the scope 'origin'. */
    readonly claims: { attach(group: Group): Claim & { detach(): void } } | undefined;
  };

/** What a dispatcher runs: a grain's mailbox, and the activation that serves it now. */
export class Group<M extends Mailbox = Mailbox> implements WorkItemGroup {
  readonly mailbox: M & Addressee;
  /** It outlives an activation, so that calls which one has taken and not started go to the next. */
  readonly queue: RequestQueue;
  activation: Activation;
  readonly claim: (Claim & { detach(): void }) | undefined;
  transactionLock: TransactionLock | undefined;
  /** Its activation has ended, and no other may follow until its last writes have too. */
  isWriting = false;
  /** It has asked to run, and has not yet. */
  isDue = false;
  readonly #host: GroupHost;
  #hasLeft = false;
  #isSurveyed = false;
  /** How many runs in a row have ended with work left. */
  #overruns = 0;

  constructor(host: GroupHost, mailbox: M & Addressee) {
    this.#host = host;
    this.mailbox = mailbox;
    this.queue = new RequestQueue(mailbox, this);
    this.activation = this.#createActivation();
    this.claim = mailbox.type.isOrigin ? host.claims?.attach(this) : undefined;
  }

  get type(): TypeInfo {
    return this.mailbox.type;
  }

  get key(): string {
    return this.mailbox.key;
  }

  #createActivation(): Activation {
    return new Activation(this.#host, this, this.queue, this.#host.behaviourOf(this.type));
  }

  // For its dispatcher.

  /** Does one thing. False if there was nothing to do. */
  step(): boolean {
    this.isDue = false;
    const hasWorked = this.activation.isDisposed ? !this.isWriting : this.activation.step();
    // One that is not active and has something to do waits only for this worker.
    if (!hasWorked && !this.activation.isActive) this.setSurveyed(true);
    return hasWorked;
  }

  /** Its activation has ended, and so have that one's writes. */
  get hasEnded(): boolean {
    return this.activation.isDisposed && !this.isWriting;
  }

  /** Whether its activation has left the next one calls that cannot go back to the mailbox, or a state to begin with. */
  get hasLegacy(): boolean {
    return this.queue.taken > 0 || this.transactionLock?.checkpoint !== undefined;
  }

  /** Once it has ended: makes the next activation, if the last has left it something. */
  renew(): boolean {
    if (!this.hasLegacy) return false;
    this.activation = this.#createActivation();
    this.reconsider();
    return true;
  }

  noteRunEnded(hasMore: boolean): void {
    this.activation.gate?.endSharing();
    this.#overruns = hasMore && this.activation.requests.hasServed ? this.#overruns + 1 : 0;
    this.mailbox.isBacklogged = this.#overruns > 1 && this.type.hasOvertaking;
  }

  /** It is not this thread's any more. */
  leave(): void {
    this.setSurveyed(false);
    this.#hasLeft = true;
    this.claim?.detach();
  }

  // For its activation.

  get isRunning(): boolean {
    return this.#host.dispatcher.running === this;
  }

  get keepsCallsWaiting(): boolean {
    return this.mailbox.waiting > 0;
  }

  schedule(): void {
    if (this.#hasLeft || this.isRunning) return;
    this.isDue = true;
    this.#host.dispatcher.schedule(this);
  }

  yield(): void {
    const { turns } = this.#host.dispatcher;
    // A call from its own worker may have started in another group's run.
    if (this.isRunning || turns.latest === this.activation) turns.mustYield = true;
  }

  endedAtOnce(): void {
    // No microtasks are due, unless it has woken a request that waits, whose code must not run in another grain's turn.
    if (!this.activation.requests.hasSuspended) this.#host.dispatcher.turns.progress = WORKED;
  }

  countRequests(change: 1 | -1): void {
    this.#host.dispatcher.countRequests?.(change);
  }

  setSurveyed(isSurveyed: boolean): void {
    if (isSurveyed === this.#isSurveyed || this.#hasLeft) return;
    this.#isSurveyed = isSurveyed;
    this.#host.pulse.surveyed[isSurveyed ? 'add' : 'delete'](this);
  }

  reconsider(): void {}

  notePermit(): void {
    this.queue.mayHoldPermit = true;
    this.reconsider();
    this.schedule();
  }

  noteEnded(writing: Promise<unknown> | undefined): void {
    this.isWriting = writing !== undefined;
    if (writing) {
      this.setSurveyed(true);
      writing.then(() => this.noteEnded(undefined)).catch((error) => this.#host.platform.reportError(error));
      return;
    }
    this.claim?.noteEnded();
    this.schedule();
  }
}
