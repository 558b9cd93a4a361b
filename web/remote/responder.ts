// The serving end of a link. Each call of the peer is made again in this runtime, so that it gets the order and
// the rules of a local call. Stand-ins for its callbacks, signals and observers lead back over the link.

import { GrainmillError } from '../base/error.js';
import type { Call } from '../calls/call.js';
import { NOT_STARTED } from '../calls/call-errors.js';
import { CallbackUses } from '../calls/callback-outcomes.js';
import { observer } from '../calls/observers.js';
import { type SendOptions, Target } from '../calls/reference.js';
import { RuntimeSender } from '../calls/runtime-sender.js';
import type { Observer, RequestContext } from '../calls/types.js';
import { FOR_PEER } from '../protocol/header.js';
import { type MethodInfo, type TypeInfo, unlisted } from '../protocol/manifest.js';
import { rerunError } from '../protocol/ticket.js';
import type { ArgumentToken, CallDetails, Handlers, ToResponder, WireValue } from './frames.js';
import type { Link, LinkErrors, ServingLinkThread } from './link.js';
import { importChain, pack, packArguments, unpack } from './values.js';

/** A grain that the peer may call while the offer is open. */
export interface Offer {
  id: number;
  readonly target: Target;
  readonly sender: RuntimeSender;
  /** The peer's calls to it that have no reply yet. */
  readonly calls: Set<Received>;
  /** When its queue last moved, as far as the peer has been told. */
  movedAt?: number;
  /** The last of `calls` has had its reply. */
  onIdle?(): void;
  /** A call names a method that only the peer's build has. If this closes the offer, the call counts as unread. */
  readonly onUnknownMethod?: () => void;
}

interface Received {
  readonly id: number;
  readonly offer: Offer;
  /** As it was made again here. */
  call?: Call;
  controllers?: AbortController[];
  callbackUses?: CallbackUses;
  isStreaming?: boolean;
  /** Its stream was closed at this end, which its reader must not take for the last item. */
  isCut?: boolean;
}

interface AwaitedCallback {
  readonly callId: number;
  resolve(answer: [hasFailed: boolean, value: WireValue]): void;
  reject(error: unknown): void;
}

const SAME_MOMENT_MS = 1;
const NO_DETAILS: CallDetails = {};

function methodIn(type: TypeInfo, name: string, details: CallDetails): MethodInfo | undefined {
  const { isStream = false, isUnlisted } = details;
  const method =
    type.methods.find((each) => each.name === name) ?? (isUnlisted ? unlisted(name, type.access) : undefined);
  return method?.isStream === isStream ? method : undefined;
}

export class Responder {
  /** Those that are open, by id. */
  readonly offers = new Map<number, Offer>();
  /** The id of the latest call that has arrived. */
  lastRead = 0;
  /** The awaited callbacks that wait for the peer, by ticket. `onAwait` is called when one is added. */
  readonly awaited = new Map<number, AwaitedCallback>();
  /** The calls by which a transaction of the peer holds a grain here. `onAwait` is called for these too. */
  readonly holding = new Set<number>();
  onAwait: (() => void) | undefined;
  readonly #link: Link;
  readonly #thread: ServingLinkThread;
  readonly #errors: LinkErrors;
  readonly #calls = new Map<number, Received>();
  readonly #observers = new Map<number, Observer<unknown[]>>();
  #lastTicket = 0;
  /** Of the storage, as the peer knows it. */
  #epoch: string | undefined;

  constructor(link: Link, thread: ServingLinkThread, errors: LinkErrors) {
    this.#link = link;
    this.#thread = thread;
    this.#errors = errors;
    thread.caller.queues.listeners.add(this.#tellOfQueues);
  }

  /** Only news is sent, since the peer answers it with a pulse, and two peers could keep each other awake. */
  readonly #tellOfQueues = (): void => {
    const { queues, thread } = this.#thread.caller;
    const seen = new Set<Offer>();
    for (const { id, offer, call } of this.#calls.values()) {
      if (!call || seen.has(offer) || call.extras?.stream || call.extras?.startedAt !== undefined) continue;
      seen.add(offer);
      const stillMs = queues.stillMs(call);
      const movedAt = thread.platform.timers.now() - stillMs;
      if (movedAt <= (offer.movedAt ?? -Infinity) + SAME_MOMENT_MS) continue;
      offer.movedAt = movedAt;
      this.#link.send('moved', id, stillMs);
    }
  };

  readonly handlers: Handlers<ToResponder> = {
    call: (id, offer, name, args, details = NO_DETAILS) =>
      this.#call(id, offer as number, name, args, details),
    cancel: (id) => this.cancel(id),
    consume: (id, items) => {
      const call = this.#calls.get(id)?.call;
      if (call) this.#thread.caller.consume(call, items);
    },
    abort: (id, index, reason) => {
      const received = this.#calls.get(id);
      received?.controllers?.[index]?.abort(unpack(this.#thread, reason, received.offer.sender));
    },
    answer: (ticket, hasFailed, value) => {
      this.awaited.get(ticket)?.resolve([hasFailed, value]);
      this.awaited.delete(ticket);
    },
    unobserve: (id) => {
      const standIn = this.#observers.get(id);
      this.#observers.delete(id);
      standIn?.dispose();
    },
  };

  /** Lets the peer call a grain under this id, which the link's user must tell it. */
  offer(id: number, type: TypeInfo, key: string, onUnknownMethod?: () => void): void {
    if (this.offers.has(id)) return;
    const { permits, caller } = this.#thread;
    const sender = new RuntimeSender(permits, type, this.#link.peer);
    this.reopen(
      { id, sender, target: new Target(caller, type, key, sender), calls: new Set(), onUnknownMethod },
      id,
    );
  }

  reopen(offer: Offer, id: number): void {
    offer.id = id;
    this.offers.set(id, offer);
  }

  /** Bounces calls that have not started, and cuts endless ones. The peer must be told first: later calls get no answer. */
  close(offer: Offer): void {
    this.offers.delete(offer.id);
    let mayBeOvertaken = false;
    for (const received of [...offer.calls].reverse()) {
      const { call } = received;
      if (!call) continue;
      // It might come back only after its transaction's later calls have started, so the whole run is made again.
      if (this.holding.has(received.id) && !this.#thread.caller.isWaiting(call)) {
        this.fail(received.id, rerunError('lost'));
        continue;
      }
      const isEndless = call.method.isStream ? received.isStreaming : call.extras?.stream;
      // A call that has left the mailbox must start here, or else its sender's next one could overtake it. One that
      // was not ready may have left it ahead of its turn, and then those before it must start here too.
      if (isEndless || (!mayBeOvertaken && this.#thread.caller.isWaiting(call))) this.#takeBack(received);
      else mayBeOvertaken ||= (call.payloadId ?? call.extras?.envelope?.epoch) !== undefined;
    }
  }

  #call(id: number, offerId: number, name: string, args: WireValue, details: CallDetails): void {
    const thread = this.#thread;
    const offer = this.offers.get(offerId);
    const method = offer && methodIn(offer.target.type, name, details);
    if (!method && !details.isUnlisted) offer?.onUnknownMethod?.();
    this.lastRead = id;
    if (details.epoch !== undefined) this.#epoch = details.epoch ?? undefined;
    if (!offer || (!method && !this.offers.has(offerId))) return;
    // A runtime that stops waits for no change, so a live value would run again and again.
    if (details.digest !== undefined && thread.stage) {
      this.#link.send('bounce', id);
      return;
    }
    const { target, sender } = offer;
    const received: Received = { id, offer };
    this.#calls.set(id, received);
    offer.calls.add(received);
    try {
      if (!method)
        throw this.#errors.noSuchMethod(target.label, details.isStream ? 'stream' : 'method', name);
      const options: SendOptions = {
        timeoutMs: Infinity,
        dueAt: details.dueAt,
        onStarted: (ageMs) => this.#link.send('running', id, ageMs),
        prepare: (call) => this.#prepare(received, call as Call, details),
      };
      if (details.context) options.wholeContext = unpack(thread, details.context, sender) as RequestContext;
      if (method.isStream) options.onOpen = (failure) => failure || this.#noteStreaming(received);
      sender.chain = details.chain && importChain(details.chain, thread.settings.id);
      const values = unpack(thread, args, sender, (token) => this.#standInFor(token, received));
      thread.caller.send(target, method, values as unknown[], options);
    } catch (error) {
      this.#reply(received, true, error);
    }
  }

  #prepare(received: Received, call: Call, { isStream, digest, reading, ticket }: CallDetails): void {
    received.call = call;
    call.flags |= FOR_PEER;
    call.resolve = (value) => this.#reply(received, false, value);
    call.reject = (error) => this.#reply(received, true, error);
    if ((digest ?? reading ?? ticket) !== undefined) call.extend().envelope = { digest, reading, ticket };
    if (ticket?.path) {
      this.holding.add(received.id);
      this.onAwait?.();
    }
    // One of the two tabs has not heard of a clear yet. The call waits until the storage has shown which.
    const epoch = this.#epoch;
    if (epoch !== undefined && epoch !== this.#thread.settings.epoch && call.target.type.persists)
      call.extend().envelope = { ...call.extras?.envelope, epoch };
    if (isStream || digest !== undefined || ticket?.path)
      call.extend().stream = {
        push: (item) => this.#link.send('item', received.id, pack(this.#thread, item)),
      };
  }

  #noteStreaming(received: Received): void {
    received.isStreaming = true;
    this.#link.send('started', received.id);
    if (!this.offers.has(received.offer.id)) this.#takeBack(received);
  }

  #standInFor(token: ArgumentToken, received: Received): unknown {
    if (token[0] === 'observer') {
      const standIn = this.#observerOf(token[1]);
      return this.#link.unite?.(standIn, token[1], token[2]) ?? standIn;
    }
    if (token[0] === 'callback') return this.#callbackOf(received, token[1]);
    const controller = new AbortController();
    if (token[2]) controller.abort(unpack(this.#thread, token[2][0], received.offer.sender));
    received.controllers ??= [];
    received.controllers[token[1]] = controller;
    return controller.signal;
  }

  #callbackOf(received: Received, index: number): unknown {
    const { id } = received;
    return (...args: unknown[]) => {
      this.#link.send('callback', id, index, packArguments(this.#thread, args));
      received.callbackUses ??= new CallbackUses(
        (use) => this.#ask(received, (ticket) => this.#link.send('ask', id, use, ticket)),
        (batch) => this.#link.send('unasked', id, batch),
      );
      return received.callbackUses.next();
    };
  }

  async #ask({ id, offer }: Received, send: (ticket: number) => void): Promise<unknown> {
    const [hasFailed, value] = await new Promise<[boolean, WireValue]>((resolve, reject) => {
      if (!this.#calls.has(id)) return;
      send(++this.#lastTicket);
      this.awaited.set(this.#lastTicket, { callId: id, resolve, reject });
      this.onAwait?.();
    });
    const outcome = unpack(this.#thread, value, offer.sender);
    if (hasFailed) throw outcome;
    return outcome;
  }

  #observerOf(id: number): Observer<unknown[]> {
    const known = this.#observers.get(id);
    if (known) return known;
    const standIn = observer((...args: unknown[]) =>
      this.#link.send('observed', id, packArguments(this.#thread, args)),
    );
    if (id === 0) standIn.dispose();
    else this.#observers.set(id, standIn);
    const onEnd = () => this.#observers.delete(id) && this.#link.send('disposed', id);
    standIn.signal.addEventListener('abort', onEnd);
    return standIn;
  }

  #reply(received: Received, hasFailed: boolean, value: unknown): void {
    const { id, offer, isStreaming, isCut } = received;
    if (!this.#calls.delete(id)) return;
    offer.calls.delete(received);
    this.holding.delete(id);
    for (const [ticket, { callId }] of this.awaited) if (callId === id) this.awaited.delete(ticket);
    // STOPPED would tell the reader that its own runtime has stopped.
    const isCutByStop = isStreaming && value instanceof GrainmillError && value.code === 'STOPPED';
    const send = (failed: boolean, outcome: unknown) =>
      this.#link.send('reply', id, failed, pack(this.#thread, outcome));
    try {
      if (value === NOT_STARTED) this.#link.send('bounce', id);
      else if ((isCut && !hasFailed) || isCutByStop) send(true, this.#errors.streamCut(offer.target.label));
      else send(hasFailed, value);
    } catch (error) {
      send(true, error);
    }
    if (offer.calls.size === 0) offer.onIdle?.();
  }

  #takeBack(received: Received): void {
    received.isCut = received.call?.method.isStream;
    this.cancel(received.id);
  }

  cancel(id: number): void {
    const received = this.#calls.get(id);
    if (!received?.call) return;
    const isWaiting = this.#thread.caller.isWaiting(received.call);
    this.#thread.caller.takeBack(received.call);
    // The mailbox would answer only after the calls ahead of it, and those may need the peer that waits for this.
    if (isWaiting) this.#reply(received, true, NOT_STARTED);
  }

  /** Cancels a call, and fails it at once. */
  fail(id: number, error: unknown): void {
    const received = this.#calls.get(id);
    if (received?.call) this.#thread.caller.takeBack(received.call);
    if (received) this.#reply(received, true, error);
  }

  has(id: number): boolean {
    return this.#calls.has(id);
  }

  /** Cancels a call whose peer needs no reply. */
  drop(id: number): void {
    const received = this.#calls.get(id);
    if (received?.call) this.#thread.caller.takeBack(received.call);
    if (received) received.offer.calls.delete(received);
    this.#calls.delete(id);
  }

  /** The peer is gone. */
  end(): void {
    for (const { id, controllers } of this.#calls.values()) {
      for (const controller of controllers ?? []) controller?.abort();
      this.cancel(id);
    }
    for (const id of this.#observers.keys()) this.handlers.unobserve(id);
    this.offers.clear();
    this.#thread.caller.queues.listeners.delete(this.#tellOfQueues);
  }
}
