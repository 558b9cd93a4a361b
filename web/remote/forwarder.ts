// The calling end of a link. A call that has reached a local mailbox is sent on to the peer, and is answered here
// with what comes back. Its callbacks, signals and observers cannot travel, so they stay and are sent as numbers.

import type { IncomingCall } from '../activation/mailbox.js';
import { watchAbort } from '../base/abort-listeners.js';
import { KeptOutcomes } from '../calls/callback-outcomes.js';
import type { CallingActivation } from '../calls/calling-activation.js';
import { isObserver } from '../calls/observers.js';
import { referenceExporter } from '../calls/reference.js';
import type { RuntimeSender } from '../calls/runtime-sender.js';
import type { Observer } from '../calls/types.js';
import type { Exporter } from '../codec/index.js';
import { BY_NAME } from '../protocol/manifest.js';
import type { ArgumentToken, CallDetails, Handlers, ToForwarder, WireValue } from './frames.js';
import type { Link, LinkErrors, LinkThread } from './link.js';
import { exportChain, pack, packArguments, packReason, unpack } from './values.js';

type Needed =
  'label' | 'method' | 'context' | 'digest' | 'isCancelled' | 'consumed' | 'watch' | 'passItem' | 'answer';
type Optional = 'reading' | 'ticket' | 'chain' | 'dueAt' | 'noteRunning' | 'noteSuspended';

/** A call that has been taken from its mailbox, or one that a client has made. */
export interface Forwardable
  extends Pick<IncomingCall, Needed | 'noteMoved' | 'refuse'>,
    Partial<Pick<IncomingCall, Optional>> {
  open(from: CallingActivation | undefined): unknown[];
}

/** A grain that the peer offers, and the calls that have been forwarded to it. */
export interface RemoteGrain {
  /** The number that the peer offers it under, or on a server its name. */
  offer: number | string;
  /** Owns the references and observers that its calls carry. A client has none. */
  readonly sender?: RuntimeSender | undefined;
  /** The peer serves only methods that it lists, so a call need not say that this build does not. */
  readonly hasOnlyListed?: boolean;
  readonly out: Set<Forwarded>;
  /** How many of `out` are live values that only wait for a change. */
  parked: number;
  /** Calls that came back without having run. The link's user must send them again, or answer them. */
  readonly bounced: Forwarded[];
  /** The last of `out` has come back. */
  onIdle(): void;
}

interface Forwarded {
  readonly id: number;
  readonly call: Forwardable;
  readonly grain: RemoteGrain;
  callbacks?: ((...args: unknown[]) => unknown)[];
  outcomes?: KeptOutcomes;
  observers?: SharedObserver[];
  /** Each stops following one of its signals. */
  unwatchers?: (() => void)[];
  isParked?: boolean;
}

interface SharedObserver {
  readonly id: number;
  readonly observer: Observer<unknown[]>;
  readonly sender: RuntimeSender | undefined;
  /** How many calls have carried it, and were not bounced. */
  uses: number;
}

export class Forwarder {
  onUnobserved: (() => void) | undefined;
  readonly #link: Link;
  readonly #thread: LinkThread;
  readonly #calls = new Map<number, Forwarded>();
  readonly #observers = new Map<number, SharedObserver>();
  readonly #shared = new WeakMap<object, SharedObserver>();
  #lastId = 0;
  /** As the peer was last told. */
  #epoch: string | undefined;

  constructor(link: Link, thread: LinkThread) {
    this.#link = link;
    this.#thread = thread;
  }

  readonly handlers: Handlers<ToForwarder> = {
    started: (id) => this.#calls.get(id)?.call.noteSuspended?.(),
    running: (id, ageMs) => this.#calls.get(id)?.call.noteRunning?.(ageMs),
    moved: (id, stillMs) => this.#calls.get(id)?.call.noteMoved(stillMs),
    item: (id, item) => this.#read(id, item, (forwarded, value) => this.#passItem(forwarded, value)),
    callback: (id, index, args) =>
      this.#read(id, args, (forwarded, values) => {
        forwarded.outcomes ??= new KeptOutcomes();
        try {
          forwarded.outcomes.add(forwarded.callbacks?.[index]?.(...(values as unknown[])));
        } catch (error) {
          // It is the grain's if that awaits it, and otherwise an unhandled rejection.
          forwarded.outcomes.add(Promise.reject(error));
        }
      }),
    ask: (id, use, ticket) => {
      const outcomes = this.#calls.get(id)?.outcomes;
      if (outcomes) this.#answer(ticket, outcomes.get(use));
    },
    unasked: (id, batch) => this.#calls.get(id)?.outcomes?.drop(batch),
    reply: (id, hasFailed, value) =>
      this.#read(id, value, (_, outcome) => {
        // Or else a thread that missed the news would have every later call refused.
        if (hasFailed && Object(outcome).code === 'STATE_CLEARED') void this.#thread.checkEpoch?.();
        this.#take(id)?.call.answer(hasFailed, outcome);
      }),
    bounce: (id) => this.bounce(id),
    observed: (id, args) => {
      const shared = this.#observers.get(id);
      shared?.observer(...(unpack(this.#thread, args, shared.sender) as unknown[]));
    },
    disposed: (id) => this.#observers.get(id)?.observer.dispose(),
  };

  #answer(ticket: number, outcome: unknown): void {
    const answer = (hasFailed: boolean, value: unknown) =>
      this.#link.send('answer', ticket, hasFailed, pack(this.#thread, value));
    Promise.resolve(outcome)
      .then((value) => answer(false, value))
      .catch((error) => answer(true, error));
  }

  get hasObservers(): boolean {
    return this.#observers.size > 0;
  }

  forward(call: Forwardable, grain: RemoteGrain): void {
    const id = ++this.#lastId;
    const forwarded: Forwarded = { id, call, grain };
    try {
      const args = packArguments(this.#thread, call.open(grain.sender), this.#exporterFor(forwarded));
      const { epoch } = this.#thread.settings;
      if (epoch === undefined && grain.sender?.type.persists) void this.#thread.checkEpoch?.();
      let details = this.#detailsOf(call, grain);
      if (epoch !== this.#epoch) details = { ...details, epoch: epoch ?? null };
      if (details) this.#link.send('call', id, grain.offer, call.method.name, args, details);
      else this.#link.send('call', id, grain.offer, call.method.name, args);
      this.#epoch = epoch;
    } catch (error) {
      for (const unwatch of forwarded.unwatchers ?? []) unwatch();
      this.#unuse(forwarded);
      call.answer(true, error);
      return;
    }
    this.#calls.set(id, forwarded);
    grain.out.add(forwarded);
    const onChange = () => {
      if (!this.#calls.has(id)) return;
      if (call.isCancelled) this.#link.send('cancel', id);
      else if (call.method.isStream || call.ticket?.path) this.#link.send('consume', id, call.consumed);
    };
    call.watch(onChange);
    if (call.isCancelled) onChange();
  }

  #detailsOf(
    { method, context, chain, digest, dueAt, reading, ticket }: Forwardable,
    grain: RemoteGrain,
  ): CallDetails | undefined {
    const { isStream } = method;
    const isUnlisted = method.index === BY_NAME && !grain.hasOnlyListed;
    if (
      !isStream &&
      !isUnlisted &&
      !context &&
      !chain &&
      (digest ?? dueAt ?? reading ?? ticket) === undefined
    )
      return undefined;
    return {
      isStream,
      isUnlisted,
      context: pack(this.#thread, context),
      chain: chain && exportChain(chain, this.#thread.settings.id),
      digest,
      dueAt,
      reading,
      ticket: ticket && { ...ticket, isQueued: false },
    };
  }

  #exporterFor(forwarded: Forwarded): Exporter {
    let signals = 0;
    const exportValue = (value: object): ArgumentToken | object | undefined => {
      if (isObserver(value))
        return ['observer', this.#share(value, forwarded), this.#thread.observerNames?.nameOf(value)];
      if (typeof value === 'function') {
        forwarded.callbacks ??= [];
        return ['callback', forwarded.callbacks.push(value as () => unknown) - 1];
      }
      if (!(value instanceof AbortSignal)) return referenceExporter.exportValue(value);
      const index = signals++;
      if (value.aborted) return ['signal', index, [packReason(this.#thread, value)]];
      const onAbort = () => this.#link.send('abort', forwarded.id, index, packReason(this.#thread, value));
      forwarded.unwatchers = [...(forwarded.unwatchers ?? []), watchAbort(value, onAbort)];
      return ['signal', index];
    };
    return { exportValue, isPortable: true };
  }

  /** An observer keeps its id from call to call, so that the grain can unsubscribe what it subscribed. */
  #share(observer: Observer<unknown[]>, forwarded: Forwarded): number {
    if (observer.signal.aborted) return 0;
    const known = this.#shared.get(observer);
    const shared = known ?? { id: ++this.#lastId, observer, sender: forwarded.grain.sender, uses: 0 };
    if (!known) observer.signal.addEventListener('abort', () => this.#unshare(shared));
    this.#shared.set(observer, shared);
    this.#observers.set(shared.id, shared);
    shared.uses++;
    forwarded.observers = [...(forwarded.observers ?? []), shared];
    return shared.id;
  }

  #unshare({ id, observer }: SharedObserver): void {
    this.#shared.delete(observer);
    if (this.#observers.delete(id)) this.#link.send('unobserve', id);
    this.onUnobserved?.();
  }

  /** For a call that has not brought its observers to the grain. */
  #unuse({ observers = [] }: Forwarded): void {
    for (const shared of observers) if (--shared.uses === 0) this.#unshare(shared);
  }

  #take(id: number): Forwarded | undefined {
    const forwarded = this.#calls.get(id);
    if (!forwarded) return undefined;
    const { grain } = forwarded;
    this.#calls.delete(id);
    grain.out.delete(forwarded);
    if (forwarded.unwatchers) for (const unwatch of forwarded.unwatchers) unwatch();
    if (forwarded.isParked) grain.parked--;
    if (grain.out.size === 0) grain.onIdle();
    return forwarded;
  }

  /** Answers a call without waiting for the peer. */
  abandon(id: number, hasFailed: boolean, value: unknown): void {
    this.#link.send('cancel', id);
    this.#take(id)?.call.answer(hasFailed, value);
  }

  /** A value that cannot be read here, as from another build, fails its call. */
  #read(id: number, value: WireValue, use: (forwarded: Forwarded, value: unknown) => void): void {
    const forwarded = this.#calls.get(id);
    try {
      if (forwarded) use(forwarded, unpack(this.#thread, value, forwarded.grain.sender));
    } catch (error) {
      this.abandon(id, true, error);
    }
  }

  /** A live value's one item is its outcome. Its reply comes only when the grain has changed. */
  #passItem(forwarded: Forwarded, item: unknown): void {
    const { id, call, grain } = forwarded;
    call.passItem(item);
    if (call.digest === undefined || forwarded.isParked) return;
    call.noteSuspended?.();
    forwarded.isParked = true;
    grain.parked++;
    if (this.#thread.stage) this.abandon(id, false, undefined);
  }

  /** For a runtime that stops. It waits for its calls, and a live value's would wait for a change. */
  endLiveValues(): void {
    for (const { id, isParked } of this.#calls.values()) if (isParked) this.abandon(id, false, undefined);
  }

  /** For a call that the peer is known not to run. */
  bounce(id: number): void {
    const forwarded = this.#take(id);
    if (!forwarded) return;
    this.#unuse(forwarded);
    if (forwarded.call.isCancelled) forwarded.call.refuse(undefined);
    else forwarded.grain.bounced.push(forwarded);
  }

  endObserversOf(owner: RuntimeSender): void {
    for (const { observer, sender } of this.#observers.values()) if (sender === owner) observer.dispose();
  }

  /** The peer is gone. */
  end(errorOf: LinkErrors['peerGone']): void {
    for (const { id, call } of this.#calls.values()) this.abandon(id, true, errorOf(call.label));
    for (const { observer } of this.#observers.values()) observer.dispose();
  }
}
