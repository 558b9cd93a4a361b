// An origin grain may be active in only one tab, but its calls always arrive in the local mailbox. While this worker
// has the grain's lock they start here. Otherwise the follower forwards them to the worker that has it.

import type { Claim } from '../../activation/host.js';
import { GrainmillError } from '../../base/error.js';
import { Timer } from '../../platform/timer-queue.js';
import { FREE } from '../../protocol/manifest.js';
import { post } from '../control.js';
import { Follower, outdatedMessage } from './follower.js';
import { GrainLock } from './grain-lock.js';
import { LEASE_MS } from './lease.js';
import { VERSION } from './messages.js';
import type { TabPeer } from './tab-peer.js';
import type { GrainView, OriginGroup, TabsView } from './types.js';

/** How long a worker that stops waits for its tabs to have read their answers. */
const FAREWELL_MS = 300;
const FIRST_CLOSED_MS = 1000;
const REOPENED_MS = 100;
/** Other grains' long turns can outlast every renewal. After this many the grain runs, and only its answers wait. */
const MOST_RENEWALS = 3;

/** One stretch of time in which this worker hosts the grain. */
interface Term {
  id: number;
  isClosed: boolean;
  /** How long it stays closed before `#alternate` may open it again. */
  closedMs: number;
  readonly timer: Timer;
  /** Set if another tab has stolen the lock. */
  loss?: unknown;
}

export class OriginGrain implements Claim, GrainView {
  readonly name: string;
  group: OriginGroup;
  readonly lock: GrainLock;
  readonly follower: Follower;
  readonly #tabs: TabsView;
  #isAttached = true;
  #failure: { error: unknown } | undefined;
  #term: Term | undefined;
  #waiting: Promise<void> | undefined;
  #renewals = 0;
  #trustedUntil = 0;
  /** The tabs that have asked who hosts the grain. */
  readonly #askers = new Set<TabPeer>();

  constructor(tabs: TabsView, name: string, group: OriginGroup) {
    this.#tabs = tabs;
    this.name = name;
    this.group = group;
    this.lock = new GrainLock(tabs, this);
    this.follower = new Follower(tabs, this);
  }

  get label(): string {
    return `${this.group.type.name}/${this.group.key}`;
  }

  get version(): number {
    return this.group.activation.behaviour.persistence?.version ?? 1;
  }

  /** Without Web Locks each tab has an activation of its own, whose revision guards its writes. */
  get #needsNoLock(): boolean {
    return this.#tabs.isCutOff && !this.group.type.asksForOrigin;
  }

  get isHeld(): boolean {
    return this.#term ? !this.mustWait() : this.#needsNoLock;
  }

  get isShared(): boolean {
    return this.#askers.size > 0;
  }

  /** A worker that has just thawed must run nothing on a lock that it has lost. Its group is scheduled again. */
  mustWait(): boolean {
    const now = this.group.activation.host.dispatcher.turns.now;
    const renewing = this.#term && this.#tabs.lease.check(now);
    if (renewing && this.#renewals >= MOST_RENEWALS) this.#trustedUntil = now + LEASE_MS;
    if (!renewing || now < this.#trustedUntil) {
      this.#renewals = 0;
      return false;
    }
    this.#stall();
    this.#waiting ??= renewing.then(() => {
      this.#waiting = undefined;
      this.#renewals++;
      this.group.schedule();
    });
    return true;
  }

  /** Empties the group's inbox into its queue, since calls that stayed there would have the group run again at once. */
  #stall(): false {
    this.group.queue.hasCalls();
    return false;
  }

  forward(): boolean | 'done' {
    const failure = this.#failure ?? this.#tabs.failure;
    if (this.#term || failure === 'not yet') return this.#stall();
    if (failure && this.group.queue.refuseCalls(failure.error) > 0) return true;
    this.#failure = undefined;
    const outcome = this.follower.step();
    if (outcome !== 'host') return outcome;
    const { thread, platform } = this.#tabs;
    const timer = new Timer(platform.timers, () => this.#alternate(), true);
    this.#term = { id: this.#tabs.nextTerm(), isClosed: false, closedMs: FIRST_CLOSED_MS, timer };
    if (thread.stage) this.close();
    for (const peer of this.#askers) this.#offer(peer);
    return true;
  }

  refuse(error: unknown): void {
    this.#failure = { error };
    this.group.schedule();
  }

  noteOtherRelease(protocol: number): void {
    const message = `${this.label} is hosted by a tab with another release of grainmill (protocol ${protocol}), which this one cannot talk to. Reload the older tab.`;
    if (!this.follower.isSearching) return;
    if (protocol > VERSION) this.noteOutdated();
    else this.refuse(new GrainmillError('INVALID_OPERATION', message));
  }

  /** A tab with a newer version has the grain, or wants it. Requests that are running here still finish. */
  noteOutdated(): void {
    const { outdated, thread, platform } = this.#tabs;
    const { name, label } = this;
    if (outdated.has(name)) return;
    outdated.add(name);
    post(platform.page, 'outdated', [name]);
    thread.report({ kind: 'outdated', message: outdatedMessage(label), grains: [label] });
    this.letGo();
  }

  /** Another tab has a later build, or a method that this one lacks. This one serves a call first, or two could take turns for ever. */
  readonly #giveWay = (): void => {
    this.close();
    this.group.activation.leave('requested');
  };

  noteLockLost(): void {
    const term = this.#term;
    if (term) {
      const what = `Another tab has taken ${this.label} over, since this one was silent.`;
      const message = `${what} What the grain had not stored is lost.`;
      term.loss = new GrainmillError('WORKER_LOST', `${what} Call again.`);
      this.close();
      for (const peer of this.#askers) peer.cancelAll(term.id);
      this.#discard(term.loss);
      this.#tabs.thread.report({ kind: 'worker-lost', message, grains: [this.label] });
    }
    this.#endTerm();
    this.group.schedule();
  }

  /** `onDeactivate` still runs, with a dead `ctx`, since files left open would keep the next owner from starting. */
  #discard(loss: unknown): void {
    const { activation } = this.group;
    const { instance, phase } = activation;
    activation.discard(loss);
    if (phase === 'active' || phase === 'draining')
      new Promise((resolve) => resolve(instance?.onDeactivate?.('moved'))).catch(() => {});
  }

  #offer(peer: TabPeer): void {
    const { type, key, activation } = this.group;
    // Any other grain would lose its memory by that.
    if (this.#term && peer.hasLaterBuild && activation.behaviour.autoSave) this.#giveWay();
    if (this.#term?.isClosed === false) peer.offer(this.name, this.#term.id, type, key, this.#giveWay);
    else if (this.lock.isGranted) this.#tabs.tell('busy', this);
  }

  /** The peer is remembered even without the lock, and gets its offer if a term begins here. */
  noteAsked(peer: TabPeer): void {
    const { activation, queue } = this.group;
    this.#askers.add(peer);
    this.#offer(peer);
    // A runtime that stops may be waiting for a call to the tab that asks, so the grain must not wait for the stop.
    if (this.#term?.isClosed && !queue.hasCalls())
      activation.leave(this.#tabs.thread.stage ? 'stopped' : 'requested');
  }

  forgetPeer(peer: TabPeer): void {
    this.#askers.delete(peer);
  }

  confirm(): Promise<void> | undefined {
    const term = this.#term;
    if (this.#needsNoLock) return undefined;
    return this.#tabs.lease.confirm()?.then(() => {
      if (term?.loss) throw term.loss;
    });
  }

  /** Gives other tabs their calls back. The lock is released later, when the activation has ended. */
  close(): void {
    const term = this.#term;
    if (!term || term.isClosed) return;
    term.isClosed = true;
    term.timer.set(term.closedMs);
    for (const peer of this.#askers) peer.close(term.id);
  }

  /**
   * A closed term ends with its last request, which may itself be waiting for another tab's call. So the term opens
   * again: for good if it closed for a freeze that never came, and now and then if the runtime is stopping.
   */
  #alternate(): void {
    const term = this.#term as Term;
    const { type, activation } = this.group;
    const isStopping = this.#tabs.thread.stage !== undefined;
    const mayInterleave = type.hasOvertaking || type.access === FREE || activation.sender.chains.hasGiven;
    const isRunning = activation.phase === 'active' || activation.phase === 'draining';
    if (!term.isClosed) {
      this.close();
    } else if (!isRunning || (isStopping && !(mayInterleave && activation.isServing))) {
      term.timer.set(term.closedMs);
    } else {
      const earlier = term.id;
      term.id = this.#tabs.nextTerm();
      term.isClosed = false;
      if (isStopping) term.closedMs *= 2;
      if (isStopping) term.timer.set(REOPENED_MS);
      for (const peer of this.#askers) {
        peer.reopen(earlier, term.id);
        this.#offer(peer);
      }
    }
  }

  /** For a tab that is about to be frozen, or is outdated. */
  letGo(): void {
    this.close();
    // In WebKit the lease cannot be renewed while the page waits for this. Writes and answers are still guarded.
    this.#trustedUntil = this.#tabs.platform.pacing.now() + LEASE_MS;
    if (this.#term) this.group.activation.reload();
    else if (this.lock.state === 'waiting') this.lock.release();
    this.group.schedule();
  }

  whenHeard(): Promise<unknown> | undefined {
    const term = this.#term;
    const { thread, platform } = this.#tabs;
    if (!term || !thread.stage || this.#askers.size === 0 || this.group.queue.taken > 0) return undefined;
    this.close();
    const waiting = new AbortController();
    const heard = Promise.all([...this.#askers].map((peer) => peer.whenHeard(term.id)));
    return Promise.race([heard, platform.timers.sleep(FAREWELL_MS, waiting.signal).catch(() => {})]).then(
      () => waiting.abort(null),
    );
  }

  /** The term outlasts the activation if calls have left the mailbox: those cannot be given back to their tabs. */
  noteEnded(): void {
    const isOver = this.#term?.isClosed && !this.group.hasLegacy;
    if (isOver || this.#tabs.outdated.has(this.name)) this.#endTerm();
  }

  #endTerm(): void {
    const term = this.#term;
    this.close();
    term?.timer.clear();
    if (term) for (const peer of this.#askers) peer.forget(term.id);
    if (term) this.#askers.clear();
    this.#term = undefined;
    this.lock.release();
  }

  attach(group: OriginGroup): this {
    this.group = group;
    this.#isAttached = true;
    return this;
  }

  /** The group has ended. If calls wait, a new one attaches before the microtask, and keeps the lock. */
  detach(): void {
    this.#isAttached = false;
    queueMicrotask(() => {
      if (this.#isAttached) return;
      this.#endTerm();
      this.follower.end();
      this.#tabs.remove(this);
    });
  }
}
