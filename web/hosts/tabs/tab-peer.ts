// A grain's owner changes while calls are on their way, and none of them may run twice or out of order. So calls
// are made to a term, and the two workers agree on which of them it took. This is that agreement with one peer.

import { GrainmillError } from '../../base/error.js';
import type { TypeInfo } from '../../protocol/manifest.js';
import { connect } from '../../remote/connect.js';
import type { Forwarder, RemoteGrain } from '../../remote/forwarder.js';
import type { Handlers } from '../../remote/frames.js';
import type { LinkErrors } from '../../remote/link.js';
import type { Offer, Responder } from '../../remote/responder.js';
import type { TermFrames } from './messages.js';
import type { TabLink } from './tab-link.js';
import type { SilenceCheck, TabsView } from './types.js';

export function ownerLost(call: string, how: string): Error {
  const message = `Call to ${call} failed: the tab that hosted it ${how}. It may have run in part; call again if that is safe.`;
  return new GrainmillError('WORKER_LOST', message);
}

const errors: LinkErrors = {
  unreadable: 'A message from another tab could not be read',
  peerGone: (call) => ownerLost(call, 'was closed, or lost its worker'),
  noSuchMethod(grain, kind, name) {
    const message = `The tab that hosts ${grain} runs another build, which has no such ${kind} as ${name}. Reload the older tab.`;
    return new GrainmillError('NOT_FOUND', message);
  },
  streamCut(grain) {
    const message = `${grain} left its tab while this stream was open. Open another.`;
    return new GrainmillError('INVALID_OPERATION', message);
  },
};

/** A term of the peer's, to which this worker forwards calls. Only an open one takes more. */
export interface PeerTerm extends RemoteGrain {
  offer: number;
  state: 'open' | 'closed' | 'lost';
  /** Its state has changed. */
  onChange(): void;
}

/** A term that was closed, and has all its answers, has ended in good order. */
export function markLost(term: PeerTerm): void {
  if (term.state === 'open' || term.out.size > 0) term.state = 'lost';
  term.onChange();
}

export class TabPeer implements SilenceCheck {
  readonly link: TabLink;
  readonly forwarder: Forwarder;
  /** The peer's terms that this worker follows. */
  readonly terms = new Map<number, PeerTerm>();
  hasLaterBuild = false;
  readonly #tabs: TabsView;
  readonly #responder: Responder;
  /** This worker's terms that have closed, and not yet ended. */
  readonly #closed = new Map<number, Offer & { onHeard?(): void }>();
  #received = 0;
  #silentMs = 0;

  constructor(tabs: TabsView, link: TabLink) {
    const { forwarder, responder } = connect(link, tabs.thread, errors, this.#handlers);
    this.#tabs = tabs;
    this.link = link;
    this.forwarder = forwarder;
    this.#responder = responder;
    responder.onAwait = () => {
      if (responder.awaited.size + responder.holding.size === 1) this.#silentMs = 0;
      tabs.watch(this);
    };
  }

  readonly #handlers: Handlers<TermFrames> = {
    closed: (id, lastRead) => {
      const term = this.terms.get(id);
      if (term?.state !== 'open') return;
      term.state = 'closed';
      for (const call of term.out) if (call.id > lastRead) this.forwarder.bounce(call.id);
      term.onChange();
    },
    reopened: (id, next) => {
      const term = this.terms.get(id);
      if (term?.state !== 'closed') return;
      this.terms.delete(id);
      this.terms.set(next, term);
      term.offer = next;
      term.state = 'open';
      term.onChange();
    },
    farewell: (term) => this.link.send('heard', term),
    heard: (term) => this.#closed.get(term)?.onHeard?.(),
  };

  offer(grain: string, term: number, type: TypeInfo, key: string, onUnknownMethod: () => void): void {
    this.link.announce(grain, term);
    this.#responder.offer(term, type, key, onUnknownMethod);
  }

  close(term: number): void {
    const offer = this.#responder.offers.get(term);
    if (!offer) return;
    this.#closed.set(term, offer);
    this.link.send('closed', term, this.#responder.lastRead);
    this.#responder.close(offer);
  }

  reopen(term: number, next: number): void {
    const offer = this.#closed.get(term);
    if (!offer) return;
    this.#closed.delete(term);
    this.#responder.reopen(offer, next);
    this.link.send('reopened', term, next);
  }

  /** After `close`, for a term that was taken over. */
  cancelAll(term: number): void {
    for (const { id } of this.#closed.get(term)?.calls ?? []) this.#responder.cancel(id);
  }

  /** After `close`. Resolves when the peer has read every answer, so that this worker may end. */
  whenHeard(term: number): Promise<void> {
    return new Promise((resolve) => {
      const offer = this.#closed.get(term);
      if (!offer) return resolve();
      offer.onHeard = resolve;
      offer.onIdle = () => {
        offer.onIdle = undefined;
        this.link.send('farewell', offer.id);
      };
      if (offer.calls.size === 0) offer.onIdle();
    });
  }

  forget(term: number): void {
    this.#closed.delete(term);
  }

  /** A frozen peer cannot even time its call out, so a grain would await its callback, or its transaction, for ever. */
  checkSilence(tickMs: number): boolean {
    const { awaited, holding } = this.#responder;
    if (awaited.size + holding.size === 0 || this.link.state === 'gone') return false;
    this.#silentMs = this.#received === this.link.received ? this.#silentMs + tickMs : 0;
    this.#received = this.link.received;
    if (this.#silentMs <= this.#tabs.thread.settings.takeoverMs) {
      this.link.send('farewell', 0);
      return true;
    }
    const message = 'The tab that passed this callback has been silent for takeoverMs, and may be frozen.';
    for (const { reject } of awaited.values()) reject(new GrainmillError('WORKER_LOST', message));
    awaited.clear();
    for (const id of holding) this.#responder.fail(id, ownerLost('a grain', 'gave up waiting for this one'));
    return false;
  }

  /** The peer has ended, and its last message has been read. */
  end(): void {
    for (const term of this.terms.values()) markLost(term);
    this.link.close();
    for (const { onHeard } of this.#closed.values()) onHeard?.();
  }
}
