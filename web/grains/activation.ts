import { Fifo } from '../base/fifo.js';
import type { CallingActivation, Ending, Turn } from '../calls/calling-activation.js';
import type { Address } from '../core/index.js';
import { Timer } from '../platform/timer-queue.js';
import {
  type Access,
  BY_NAME,
  FREE,
  type MethodInfo,
  ORDINARY,
  type TypeInfo,
} from '../protocol/manifest.js';
import { count, type InFlight } from './admission.js';
import type { Instance } from './grain.js';
import type { Behaviour } from './hosted.js';
import type { Request } from './request.js';
import type { StoredState } from './stored-state.js';
import type { Stream } from './stream.js';
import type { Timers } from './timers.js';
import type { DeactivationReason } from './types.js';
import type { WorkerEndpoint } from './worker-endpoint.js';

// Phases. The two that end in -ED wait for the group's next run, since only then may it touch the entry.
export const NEW = 0;
export const ACTIVATING = 1;
export const ACTIVE = 2;
export const FAILED = 3;
export const DEACTIVATING = 4;
export const DEACTIVATED = 5;
export const GONE = 6;

/** A method that is not in the manifest: a hook, or a function in a field. */
export const unlisted = (name: string, access: Access = ORDINARY): MethodInfo => ({
  name,
  index: BY_NAME,
  access,
  isStream: false,
});
export const ON_ACTIVATE = unlisted('onActivate');

/** A request that comes from this worker: a timer's tick, a stream's pull, or a call out of the mailbox. */
export interface Job extends Turn {
  readonly access: Access;
  /** Its place among the mailbox's waiting calls. */
  ticket: number;
}

/** What most activations never need. */
export class Extras {
  timers: Timers | undefined;
  stored: StoredState | undefined;
  streams: Set<Stream> | undefined;
  /** Those that it passed on, and those that it was passed. */
  ownObservers: Set<Ending> | undefined;
  heldObservers: Set<Ending> | undefined;
  permits: Set<number> | undefined;
  /** The permits of the calls that it serves, and how many carry each. */
  served: Map<number, number> | undefined;
  /** For a stateless activation: its key's mailbox, and whether it has refused that mailbox's calls. */
  mailbox: Address | undefined;
  hasRefused = false;
  /** While it waits for a quiet moment to leave. */
  hold: { timer: Timer; isHolding: boolean } | undefined;
  /** Why it could not be activated. */
  failure: unknown;
  isStuck = false;
  ranUntil = 0;
  settledAt = 0;
}

/** A grain's instance on this worker, and the record of all that it has in flight. */
export class Activation implements CallingActivation, InFlight {
  readonly worker: WorkerEndpoint;
  readonly type: TypeInfo;
  readonly behaviour: Behaviour;
  readonly key: string;
  /** Its work item group. */
  readonly entry: number;
  readonly local: number;
  instance: Instance | undefined;
  phase = NEW;
  leaving: DeactivationReason | undefined;
  during = ON_ACTIVATE;
  writers = 0;
  readers = 0;
  free = 0;
  /** Outgoing calls, delays, writes and own observers. */
  retained = 0;
  /** Calls out of the mailbox that have not begun. */
  accepted = 0;
  hasServed = false;
  /** Alternates, so that neither turns nor new requests can starve the other. */
  steps = 0;
  /** How many runs in a row have ended with work left. */
  overruns = 0;
  turns: Fifo<Turn> | undefined;
  jobs: Fifo<Job> | undefined;
  /** Accepted calls that wait for their parcel, or for a stateless activation to be ready. */
  taken: Fifo<Request> | undefined;
  extras: Extras | undefined;
  #idle: { timer: Timer; usedAt: number } | undefined;

  constructor(worker: WorkerEndpoint, type: TypeInfo, key: string, entry: number) {
    this.worker = worker;
    this.type = type;
    this.behaviour = worker.behaviourOf(type);
    this.key = key;
    this.entry = entry;
    this.local = worker.activations.add(this);
    worker.core.setLocal(entry, this.local);
    worker.relay?.noteActive(this, true);
  }

  get label(): string {
    return `${this.type.name}/${this.key}`;
  }

  get requests(): number {
    return this.writers + this.readers + this.free;
  }

  extend(): Extras {
    this.extras ??= new Extras();
    return this.extras;
  }

  /** Has its group look again at what it can do. */
  wake(): void {
    if (this.phase === GONE) return;
    this.reconsiderRefusal();
    this.worker.dispatcher.schedule(this);
  }

  reconsiderRefusal(): void {
    const { extras } = this;
    if (!extras?.hasRefused || !extras.mailbox) return;
    extras.hasRefused = false;
    this.worker.core.wasm.workerWithdrawRefusal(extras.mailbox.entry);
    this.worker.wake();
  }

  enqueue(turn: Turn): void {
    if (this.phase === GONE) {
      turn.run();
      return;
    }
    this.turns ??= new Fifo();
    this.turns.push(turn);
    this.worker.dispatcher.schedule(this);
  }

  /** Starts the job when admission allows. */
  submit(job: Job): void {
    if (job.access === FREE && this.phase === ACTIVE && !this.leaving) {
      this.enqueue(job);
      return;
    }
    job.ticket = this.worker.core.takeTicket(this.entry);
    this.jobs ??= new Fifo();
    this.jobs.push(job);
    this.wake();
  }

  beginRequest(access: Access): void {
    count(this, access, 1);
    this.hasServed = true;
    this.worker.core.countRequests(1);
  }

  endRequest(access: Access, isUse: boolean): void {
    const { core } = this.worker;
    count(this, access, -1);
    core.countRequests(-1);
    if (this.phase === GONE) return;
    if (isUse) this.touch();
    this.reconsiderRefusal();
    if (this.leaving || this.jobs?.length || core.waitingCount(this.entry) > 0) this.wake();
  }

  /** Starts its idle time again. */
  touch(): void {
    const { idleTimeoutMs } = this.behaviour;
    if (idleTimeoutMs === Infinity) return;
    this.#idle ??= {
      timer: new Timer(this.worker.platform.timers, () => this.#checkIdle(), true),
      usedAt: 0,
    };
    this.#idle.usedAt = this.worker.platform.timers.now();
    if (this.leaving === 'idle' && this.phase === ACTIVE) this.leaving = undefined;
    if (!this.#idle.timer.isSet) this.#idle.timer.set(idleTimeoutMs);
  }

  #checkIdle(): void {
    const leftMs =
      (this.#idle?.usedAt ?? 0) + this.behaviour.idleTimeoutMs - this.worker.platform.timers.now();
    if (leftMs > 0) {
      this.#idle?.timer.set(leftMs);
      return;
    }
    this.leaving ??= 'idle';
    this.wake();
  }

  stopIdleClock(): void {
    this.#idle?.timer.clear();
  }

  retain(): void {
    this.retained++;
  }

  release(): void {
    // Outside a request, the resumed code may be many microtasks away from its next call or delay.
    if (this.retained === 1 && this.requests === 0 && this.phase === ACTIVE) {
      new Timer(this.worker.platform.pacing, () => this.#release()).set(1);
    } else {
      this.#release();
    }
  }

  #release(): void {
    if (--this.retained === 0 && this.leaving) this.wake();
  }

  /** Settles as `promise` does, in a turn of this activation, which stays where it is until then. */
  resumeAfter<T>(promise: Promise<T>): Promise<T> {
    const { during } = this;
    this.retain();
    return new Promise((resolve, reject) => {
      const resume = (settle: () => void) => {
        const run = () => {
          settle();
          this.release();
        };
        this.enqueue({ during, run });
      };
      promise.then(
        (value) => resume(() => resolve(value)),
        (error) => resume(() => reject(error)),
      );
    });
  }

  adopt(observer: Ending, isOwn: boolean): void {
    const extras = this.extend();
    const field = isOwn ? 'ownObservers' : 'heldObservers';
    const observers = extras[field] ?? new Set();
    extras[field] = observers.add(observer);
    if (isOwn) this.retain();
    observer.signal.addEventListener('abort', () => {
      observers.delete(observer);
      if (isOwn) this.release();
      else if (this.leaving) this.wake();
    });
  }

  // Call-chain re-entry.

  get chain(): number[] | undefined {
    const served = this.extras?.served;
    return served?.size ? [...served.keys()] : undefined;
  }

  serve(chain: number[], change: 1 | -1): void {
    const extras = this.extend();
    extras.served ??= new Map();
    for (const permit of chain) {
      const carriers = (extras.served.get(permit) ?? 0) + change;
      if (carriers === 0) extras.served.delete(permit);
      else extras.served.set(permit, carriers);
    }
  }

  permit(): number {
    const extras = this.extend();
    const permit = this.worker.nextPermit();
    extras.permits = (extras.permits ?? new Set()).add(permit);
    return permit;
  }

  revoke(permit: number): void {
    this.extras?.permits?.delete(permit);
  }

  permits(chain: number[]): boolean {
    const permits = this.extras?.permits;
    return permits !== undefined && chain.some((permit) => permits.has(permit));
  }
}
