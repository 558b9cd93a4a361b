// While another tab has an origin grain, this one must find that owner, forward its calls there in their order, and
// take the grain over if the owner goes or falls silent.

import { reportMemoryLost } from '../../activation/hooks.js';
import type { IncomingCall } from '../../activation/mailbox.js';
import type { Classifier } from '../../activation/request-queue.js';
import { GrainmillError } from '../../base/error.js';
import { RuntimeSender } from '../../calls/runtime-sender.js';
import { Timer } from '../../platform/timer-queue.js';
import type { GrainLock } from './grain-lock.js';
import { markLost, ownerLost, type PeerTerm, type TabPeer } from './tab-peer.js';
import type { GrainView, TabsView } from './types.js';

/** An owner that gets no calls is remembered for this long, so that the next call need not search. */
const LINGERING_MS = 60_000;
const MOST_IN_A_STEP = 256;

/** Only the owner knows what interleaves, so calls leave in their order. */
const inOrder: Classifier = {
  // By the time that its arguments have come, this tab may be the owner, which has to ask `mayInterleave`.
  classify: (call) => (call.hasArguments ? call.method.access : undefined),
  isPermitted: () => false,
};

export const outdatedMessage = (label: string) =>
  `Another tab has used ${label} with a newer version of the app than this one runs. Reload the page.`;

type Followed = GrainView & { readonly lock: GrainLock };

export class Follower {
  readonly #tabs: TabsView;
  readonly #grain: Followed;
  readonly #sender: RuntimeSender;
  #owner: { peer: TabPeer; term: PeerTerm; received: number } | undefined;
  /** The last owner. It may freeze after it has closed its term, and before it has ended this tab's observers. */
  #earlier: TabPeer | undefined;
  #hasAsked = false;
  #silentMs = 0;
  #isUsed = false;
  readonly #lingering: Timer;

  constructor(tabs: TabsView, grain: Followed) {
    this.#tabs = tabs;
    this.#grain = grain;
    this.#sender = new RuntimeSender(tabs.thread.permits, grain.group.type, grain.group.key);
    const check = () => {
      this.#isUsed = false;
      this.#wake();
    };
    this.#lingering = new Timer(tabs.platform.timers, check, true);
  }

  /** The last owner closed its term, so its activation had ended before it released the lock. */
  get isHandedOver(): boolean {
    return this.#owner?.term.state === 'closed';
  }

  /** Whether it forwarded any call. Or 'host' if calls can start here now, or 'done' if nothing is left to keep. */
  step(): boolean | 'host' | 'done' {
    const { group, lock } = this.#grain;
    const last = this.#owner?.term;
    if (last && last.state !== 'open' && last.out.size === 0) this.#leaveOwner();
    const owner = this.#owner;
    if (this.#isOutdated) return this.#refuse();
    if (!this.#hasMovedHere() && !group.queue.hasCalls() && !owner?.term.bounced.length) return this.#rest();

    if (!owner && lock.state === 'held') {
      this.#lingering.clear();
      return 'host';
    }
    this.#tabs.watch(this);
    if (lock.state === 'none') {
      this.#forgetSilence();
      lock.request(owner ? 'waiting' : 'trying');
    }
    if (!owner && lock.state === 'waiting' && !this.#hasAsked) this.#ask();
    if (owner?.term.state !== 'open' || lock.state !== 'waiting' || owner.peer.link.state !== 'open')
      return false;

    this.#isUsed = true;
    let count = 0;
    for (; count < MOST_IN_A_STEP; count++) {
      const call = group.queue.next(inOrder, 'all');
      if (!call) break;
      owner.peer.forwarder.forward(call as IncomingCall, owner.term);
    }
    return count > 0;
  }

  get #isOutdated(): boolean {
    return this.#tabs.outdated.has(this.#grain.name);
  }

  /** For a grain that is outdated here: no call of this tab reaches it again, wherever it is hosted. */
  #refuse(): boolean | 'done' {
    const { group, label } = this.#grain;
    this.#hasMovedHere();
    if (this.#owner) this.#takeBounced(this.#owner.term);
    if (!group.queue.hasCalls()) return this.#rest();
    group.queue.refuseCalls(new GrainmillError('OUTDATED', outdatedMessage(label)));
    return true;
  }

  /** A grain that has come from another worker needs its lock even without a call, since its timers go on. */
  #hasMovedHere(): boolean {
    const { activation } = this.#grain.group;
    const migration = activation.behaviour.isMovable ? activation.group.migration : undefined;
    if (!migration?.hasArrived) return false;
    if (!this.#owner && !this.#isOutdated) return true;
    migration.drop();
    reportMemoryLost(activation, 'when another tab took it on its way to another worker', undefined);
    return false;
  }

  /** No call waits here. */
  #rest(): false | 'done' {
    const { thread } = this.#tabs;
    const { lock } = this.#grain;
    const [observer] = this.#sender.observers;
    // The lock should go to the first tab that has a call.
    if (lock.state === 'held') lock.release();
    // A theft is not dropped half done: the next owner would find the lock free, and would not fence.
    if (this.#owner?.term.out.size || lock.state === 'stealing' || lock.state === 'settling') return false;
    if (thread.stage === 'deactivating') return 'done';
    if (!this.#owner || !this.#isUsed) {
      observer?.signal.addEventListener('abort', this.#wake);
      return observer ? false : 'done';
    }
    if (!this.#lingering.isSet) this.#lingering.set(LINGERING_MS);
    return false;
  }

  readonly #wake = (): void => this.#grain.group.schedule();

  #ask(): void {
    this.#hasAsked = true;
    this.#tabs.tell('who', this.#grain);
  }

  #leaveOwner(): void {
    if (!this.#owner) return;
    const { peer, term } = this.#owner;
    const { label } = this.#grain;
    peer.terms.delete(term.offer);
    this.#owner = undefined;
    this.#earlier = peer;
    this.#forgetSilence();
    this.#takeBounced(term);
    // Tabs are closed all the time, and a grain that saves itself has lost nothing that it had shown.
    const { type, activation } = this.#grain.group;
    if (term.state !== 'lost' || (activation.behaviour.autoSave && !type.asksForOrigin)) return;
    const message = `The tab that hosted ${label} is gone or frozen. What the grain had not stored is lost.`;
    this.#tabs.thread.report({ kind: 'worker-lost', message, grains: [label] });
  }

  #takeBounced({ bounced }: PeerTerm): void {
    for (const forwarded of bounced.splice(0).sort((a, b) => a.id - b.id)) {
      const call = forwarded.call as IncomingCall;
      // A bounced call goes ahead of every call that has not left yet.
      call.place = (call.place - 1) | 0;
      this.#grain.group.queue.keep(call, false);
    }
  }

  get isSearching(): boolean {
    return !this.#owner && this.#grain.lock.state === 'waiting';
  }

  noteOwner(peer: TabPeer, id: number): void {
    this.#silentMs = 0;
    if (!this.isSearching) return;
    const term: PeerTerm = {
      offer: id,
      sender: this.#sender,
      out: new Set(),
      parked: 0,
      bounced: [],
      state: 'open',
      onIdle: () => {
        const isRoutine = term.state === 'open' && this.#lingering.isSet && !this.#tabs.thread.stage;
        if (!isRoutine) this.#wake();
      },
      onChange: () => {
        if (term.state === 'open') this.#takeBounced(term);
        this.#wake();
      },
    };
    peer.terms.set(id, term);
    this.#owner = { peer, term, received: peer.link.received };
    this.#wake();
  }

  /** Ignored while this tab has the lock, since the sign of life then comes from its own page. */
  noteAlive(): void {
    if (!this.#grain.lock.isGranted) this.#silentMs = 0;
  }

  #forgetSilence(): void {
    this.#silentMs = 0;
    this.#hasAsked = false;
  }

  noteTaken(thief?: string): void {
    // A tab that thaws may meet the new owner first, and hear of the theft after.
    if (thief !== undefined && thief === this.#owner?.peer.link.peer) return;
    this.#forgetSilence();
    if (this.#earlier?.link.peer !== thief) this.#earlier?.forwarder.endObserversOf(this.#sender);
    this.#wake();
    if (!this.#owner) return;
    const { peer, term } = this.#owner;
    const how = 'was silent for too long, and has been taken over';
    markLost(term);
    for (const { id, call } of term.out) peer.forwarder.abandon(id, true, ownerLost(call.label, how));
    peer.forwarder.endObserversOf(this.#sender);
  }

  checkSilence(tickMs: number): boolean {
    const owner = this.#owner;
    const { lock } = this.#grain;
    const isSilent = () => this.#silentMs >= this.#tabs.thread.settings.takeoverMs;
    const awaited = owner ? owner.term.out.size - owner.term.parked + owner.term.bounced.length : 0;
    const isServed =
      awaited === 0 && owner?.term.state === 'open' && (lock.state === 'waiting' || lock.state === 'none');
    if (isServed || (!owner && (lock.state === 'none' || lock.state === 'held'))) {
      this.#silentMs = 0;
      return false;
    }
    // A call may come back only after its term has been opened again.
    if (owner?.term.bounced.length) owner.term.onChange();
    if (owner && owner.received !== owner.peer.link.received) {
      owner.received = owner.peer.link.received;
      this.#silentMs = 0;
    } else if (!isSilent()) {
      this.#silentMs += tickMs;
      this.#ask();
    } else if (lock.state === 'waiting') {
      void lock.steal(isSilent);
    } else {
      this.noteTaken();
    }
    return true;
  }

  end(): void {
    this.#leaveOwner();
    this.#lingering.clear();
    for (const observer of this.#sender.observers) observer.dispose();
  }
}
