// Who serves an origin grain's calls on this worker. They always arrive in the local mailbox. With the grain's
// lock they start here; without it they are forwarded to the worker that has it.

import type { Claim } from '../activation/host.js';
import type { Classifier } from '../activation/request-queue.js';
import type { RuntimeSender } from '../calls/runtime-sender.js';
import type { Timer } from '../platform/timer-queue.js';
import type { Forwarder, Route } from './forwarder.js';
import { lockOf } from './frames.js';
import { LEASE_MS, type Lease } from './lease.js';
import { requestLock } from './lock.js';
import type { Server } from './server.js';
import type { Forwardable, OriginGroup, Surroundings } from './types.js';

/** A tab that has ended may free its locks a moment before its files, and before its last messages arrive. */
export const SETTLING_MS = 20;
/** An unused way to an owner is kept for this long. */
const LINGERING_MS = 60_000;
const FAREWELL_MS = 300;
const MOST_IN_A_STEP = 256;

/** Only the owner knows what interleaves, so calls leave in their order. */
const inOrder: Classifier = { classify: ({ method }) => method.access, isPermitted: () => false };

/** The worker's part in all this, as one grain sees it. */
export interface Peers extends Surroundings {
  readonly lease: Lease;
  /** Undefined once this worker can be reached. */
  readonly failure: { error: unknown } | 'not yet' | undefined;
  nextTerm(): number;
  tell(what: 'who' | 'busy' | 'taken', grain: string): void;
  /** The grain has calls that another tab must answer, or let go of. */
  watch(grain: OriginGrain): void;
  remove(grain: OriginGrain): void;
}

/** One stretch of time in which this worker hosts the grain. */
interface Term {
  readonly id: number;
  isClosed: boolean;
  loss?: unknown;
}

export class OriginGrain implements Claim {
  /** Its type and key as JSON. */
  readonly name: string;
  group: OriginGroup;
  readonly #peers: Peers;
  readonly #sender: RuntimeSender;
  #isAttached = true;
  /** 'settling' is granted, but the last owner may not have ended yet. */
  #lock: 'none' | 'trying' | 'waiting' | 'stealing' | 'settling' | 'held' = 'none';
  #release: (() => void) | undefined;
  #failure: { error: unknown } | undefined;
  #term: Term | undefined;
  /** Those that have asked who hosts it. */
  readonly #servers = new Set<Server>();
  #owner: { forwarder: Forwarder; term: number; route: Route; received: number } | undefined;
  #hasAsked = false;
  #silentMs = 0;
  #isUsed = false;
  #lingering: Timer | undefined;

  constructor(peers: Peers, name: string, group: OriginGroup) {
    this.#peers = peers;
    this.name = name;
    this.group = group;
    this.#sender = new peers.library.RuntimeSender(peers.worker.permits, group.type, group.key);
  }

  get #label(): string {
    return `${this.group.type.name}/${this.group.key}`;
  }

  get isHeld(): boolean {
    return this.#term !== undefined;
  }

  // While another tab has it.

  forward(): boolean | 'done' {
    const { queue } = this.group;
    const failure = this.#failure ?? this.#peers.failure;
    if (failure === 'not yet') return false;
    if (failure) {
      queue.refuseCalls(failure.error);
      this.#failure = undefined;
      return 'done';
    }
    if (this.#owner && this.#owner.route.state !== 'open' && this.#owner.route.out.size === 0)
      this.#leaveOwner();
    const owner = this.#owner;
    if (!queue.hasCalls() && !owner?.route.bounced.length) return this.#rest();

    this.#peers.watch(this);
    if (this.#lock === 'none') this.#request(owner ? 'waiting' : 'trying');
    if (!owner && this.#lock === 'held') return this.#host();
    if (!owner && this.#lock === 'waiting' && !this.#hasAsked) this.#ask();
    if (owner?.route.state !== 'open' || this.#lock !== 'waiting') return false;

    this.#isUsed = true;
    let count = 0;
    for (; count < MOST_IN_A_STEP; count++) {
      const call = queue.next(inOrder, 'all');
      if (!call) break;
      owner.forwarder.forward(call as Forwardable, owner.route, owner.term);
    }
    return count > 0;
  }

  /** No call waits here. */
  #rest(): false | 'done' {
    const { worker, library } = this.#peers;
    // The first tab that has a call should get it.
    if (this.#lock === 'held') this.#unlock();
    if (!this.#owner && this.#sender.observers.size === 0) return 'done';
    if (this.#owner?.route.out.size) return false;
    const isNeeded = this.#isUsed || this.#sender.observers.size > 0;
    if (worker.stage === 'deactivating' || !isNeeded) return 'done';
    const check = () => {
      this.#isUsed = false;
      this.#lingering = undefined;
      this.group.schedule();
    };
    if (!this.#lingering) {
      this.#lingering = new library.Timer(worker.platform.timers, check, true);
      this.#lingering.set(LINGERING_MS);
    }
    return false;
  }

  #ask(): void {
    this.#hasAsked = true;
    this.#peers.tell('who', this.name);
  }

  #leaveOwner(): void {
    const owner = this.#owner;
    if (!owner) return;
    const { route, forwarder, term } = owner;
    forwarder.routes.delete(term);
    this.#owner = undefined;
    this.#hasAsked = false;
    this.#silentMs = 0;
    for (const { call } of route.bounced.sort((a, b) => a.id - b.id)) {
      // Ahead of every call that has not left yet.
      call.place = (call.place - 1) | 0;
      this.group.queue.keep(call, false);
    }
    if (route.state !== 'lost') return;
    const message = `The tab that hosted ${this.#label} is gone or frozen. What the grain had not stored is lost.`;
    this.#peers.worker.report({ kind: 'worker-lost', message, grains: [this.#label] });
  }

  noteOwner(forwarder: Forwarder, term: number): void {
    this.#silentMs = 0;
    if (this.#owner?.forwarder === forwarder && this.#owner.term === term) return;
    if (this.#owner || this.#lock !== 'waiting') return;
    const onChange = () => this.group.schedule();
    const route: Route = {
      sender: this.#sender,
      out: new Set(),
      parked: 0,
      bounced: [],
      state: 'open',
      onChange,
    };
    forwarder.routes.set(term, route);
    this.#owner = { forwarder, term, route, received: forwarder.link.received };
    onChange();
  }

  noteOtherVersion(version: number): void {
    if (this.#owner || this.#lock !== 'waiting') return;
    const message = `${this.#label} is hosted by a tab with another release of grainmill (protocol ${version}), which this one cannot talk to. Reload the older tab.`;
    this.#failure = { error: new this.#peers.library.GrainmillError('INVALID_OPERATION', message) };
    this.group.schedule();
  }

  noteAlive(): void {
    this.#silentMs = 0;
  }

  noteTaken(): void {
    this.#silentMs = 0;
    this.#hasAsked = false;
    this.#owner?.forwarder.loseRoute(this.#owner.route, 'was silent for too long, and has been taken over');
    this.group.schedule();
  }

  /** Called each `tickMs` while it returns true. Ticks are counted, so this tab's own pauses do not count. */
  checkOwner(tickMs: number): boolean {
    const owner = this.#owner;
    const awaited = owner ? owner.route.out.size - owner.route.parked + owner.route.bounced.length : 0;
    const hasNone = awaited === 0 && owner?.route.state === 'open' && this.#lock === 'waiting';
    if (this.#term || !this.#isAttached || hasNone || this.#lock === 'none') {
      this.#silentMs = 0;
      return false;
    }
    if (owner && owner.received !== owner.forwarder.link.received) {
      owner.received = owner.forwarder.link.received;
      this.#silentMs = 0;
    } else if (this.#silentMs < this.#peers.worker.settings.takeoverMs) {
      this.#silentMs += tickMs;
      this.#ask();
    } else if (this.#lock === 'waiting') {
      this.#request('stealing');
    } else {
      this.noteTaken();
    }
    return true;
  }

  // The lock.

  #request(mode: 'trying' | 'waiting' | 'stealing'): void {
    const { platform, settings } = this.#peers.worker;
    this.#release?.();
    this.#lock = mode;
    const options = { trying: { ifAvailable: true }, waiting: {}, stealing: { steal: true } }[mode];
    const release = requestLock(platform.locks, lockOf(settings.name, this.name), options, {
      granted: () => void this.#settle(mode, () => this.#release === release),
      unavailable: () => {
        this.#request('waiting');
        this.group.schedule();
      },
      lost: (error, wasHeld) => this.#lose(error, wasHeld),
    });
    this.#release = release;
  }

  async #settle(mode: string, isCurrent: () => boolean): Promise<void> {
    const { worker, library } = this.#peers;
    const { timers, pacing, page } = worker.platform;
    const { type, key } = this.group;
    this.#lock = 'settling';
    library.post(page, 'hosting', [this.name, true]);
    try {
      if (mode === 'stealing') {
        this.#peers.tell('taken', this.name);
        this.noteTaken();
        const fence = async () => (await worker.openStore()).fence([type.name, key]);
        await Promise.all([type.persists && fence(), timers.sleep(LEASE_MS * 1.25)]);
      } else if (mode === 'waiting' && this.#owner?.route.state !== 'closed') {
        await pacing.sleep(SETTLING_MS);
      }
    } catch (error) {
      if (isCurrent()) this.#failure = { error };
    }
    if (isCurrent()) this.#lock = 'held';
    this.group.schedule();
  }

  #unlock(): void {
    const { worker, library } = this.#peers;
    if (this.#lock === 'held' || this.#lock === 'settling')
      library.post(worker.platform.page, 'hosting', [this.name, false]);
    this.#release?.();
    this.#release = undefined;
    this.#lock = 'none';
    this.#hasAsked = false;
    this.#silentMs = 0;
  }

  #lose(cause: unknown, wasHeld: boolean): void {
    const { GrainmillError } = this.#peers.library;
    const term = this.#term;
    if (!wasHeld) this.#failure = { error: locksUnavailable(this.#peers, cause) };
    if (term) {
      term.loss = new GrainmillError(
        'WORKER_LOST',
        `Another tab has taken ${this.#label} over, since this one was silent. Call again.`,
      );
      this.close();
      this.group.activation.discard(term.loss);
      const message = `Another tab has taken ${this.#label} over, since this one was silent. What the grain had not stored is lost.`;
      this.#peers.worker.report({ kind: 'worker-lost', message, grains: [this.#label] });
    }
    this.#endTerm();
    this.group.schedule();
  }

  // While this worker has it.

  #host(): true {
    this.#term = { id: this.#peers.nextTerm(), isClosed: this.#peers.worker.stage !== undefined };
    this.#lingering?.clear();
    this.#lingering = undefined;
    for (const server of this.#servers) this.#offer(server);
    return true;
  }

  #offer(server: Server): void {
    const { type, key } = this.group;
    if (this.#term?.isClosed === false) server.offer(this.name, this.#term.id, type, key);
    else if (this.#lock === 'held' || this.#lock === 'settling') this.#peers.tell('busy', this.name);
  }

  /** One that may get the lock soon answers then. */
  noteAsked(server: Server): void {
    this.#servers.add(server);
    this.#offer(server);
  }

  forgetServer(server: Server): void {
    this.#servers.delete(server);
  }

  confirm(): Promise<void> | undefined {
    const term = this.#term;
    return this.#peers.lease.check()?.then(() => {
      if (term?.loss) throw term.loss;
    });
  }

  /** Other tabs' calls go back to them. The lock follows when the activation has ended. */
  close(): void {
    const term = this.#term;
    if (!term || term.isClosed) return;
    term.isClosed = true;
    for (const server of this.#servers) server.close(term.id);
  }

  /** For a tab that is about to be frozen. */
  letGo(): void {
    const { activation } = this.group;
    this.close();
    if (this.#term) activation.reload();
    else this.#unlock();
  }

  whenHeard(): Promise<unknown> | undefined {
    const term = this.#term;
    const { worker } = this.#peers;
    if (!term || !worker.stage || this.#servers.size === 0) return undefined;
    const waiting = new AbortController();
    const heard = Promise.all([...this.#servers].map((server) => server.whenHeard(term.id)));
    return Promise.race([
      heard,
      worker.platform.timers.sleep(FAREWELL_MS, waiting.signal).catch(() => {}),
    ]).then(() => waiting.abort(null));
  }

  noteEnded(): void {
    if (this.#term?.isClosed) this.#endTerm();
  }

  #endTerm(): void {
    const term = this.#term;
    this.close();
    if (term) for (const server of this.#servers) server.forget(term.id);
    if (term) this.#servers.clear();
    this.#term = undefined;
    this.#unlock();
  }

  attach(group: OriginGroup): this {
    this.group = group;
    this.#isAttached = true;
    return this;
  }

  /** If calls wait, a new group follows in the same step, and keeps the lock. */
  detach(): void {
    this.#isAttached = false;
    queueMicrotask(() => {
      if (this.#isAttached) return;
      this.#endTerm();
      this.#leaveOwner();
      this.#lingering?.clear();
      for (const observer of this.#sender.observers) observer.dispose();
      this.#peers.remove(this);
    });
  }
}

export function locksUnavailable({ library }: Surroundings, cause: unknown): Error {
  const message = `A grain with the scope 'origin' needs Web Locks, which are unavailable here (${(cause as Error)?.message}). Serve the page over HTTPS, and allow it to store site data.`;
  return new library.GrainmillError('INVALID_OPERATION', message, { cause });
}
