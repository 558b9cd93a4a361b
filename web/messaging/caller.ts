import { encode, type Source } from '../codec/index.js';
import { DROPPED, NO_ROOM, type Packet, RESULT, THROWN } from '../core/index.js';
import { watchAbort } from './abort-listeners.js';
import type { Backlog } from './backlog.js';
import { REFUSED } from './batch.js';
import { Call } from './call.js';
import { lost, naming, refused, stopped, timedOut } from './call-errors.js';
import { Deadlines } from './deadlines.js';
import type { Endpoint } from './endpoint.js';
import { type Envelope, encodeAbort } from './envelope.js';
import { asTurn } from './home.js';
import { BY_NAME, type Cycle, type MethodInfo } from './protocol.js';
import { referenceExporter, type SendOptions, type Target } from './reference.js';
import { Slots } from './slots.js';
import { StreamReader } from './stream-reader.js';
import { ENVELOPED, ITEM, keep } from './transport.js';

/** The calls that one thread has made. */
export class Caller {
  readonly endpoint: Endpoint;
  /** Calls that are out, by id. One that timed out stays until its block comes back. */
  readonly sent = new Slots<Call>();
  readonly #deadlines = new Deadlines();
  readonly #backlog: Backlog | undefined;
  /** The suspected deadlocks of the moment, for a timeout to name. */
  cycles: Cycle[] = [];
  isStopping = false;
  /** Calls that have no answer yet, held ones too. */
  unsettled = 0;

  constructor(endpoint: Endpoint, backlogClass: typeof Backlog | undefined) {
    this.endpoint = endpoint;
    this.#backlog =
      backlogClass &&
      new backlogClass(endpoint.settings.memoryBytes, (call, packet) => this.#send(call, packet));
  }

  /** Returns a promise, a stream, or for a one-way call nothing. */
  call(target: Target, method: MethodInfo, args: unknown[], options: SendOptions | undefined): unknown {
    const call = new Call(target, method);
    const answer =
      method.isStream || options?.oneWay
        ? this.#prepareUnusual(call, options)
        : new Promise((resolve, reject) => {
            call.resolve = resolve;
            call.reject = reject;
          });
    this.unsettled++;
    try {
      this.#begin(call, args, options);
    } catch (error) {
      this.#fail(call, naming(call.label, error));
    }
    return answer;
  }

  #prepareUnusual(call: Call, options: SendOptions | undefined): StreamReader | undefined {
    if (!options?.oneWay) return this.#openStream(call);
    call.reject = (error) => {
      if (options.signal?.aborted && error === options.signal.reason) return;
      this.endpoint.reportError(`The one-way call to ${call.label} failed`, [call.target.label], error);
    };
    if (call.method.isStream) {
      // Nobody reads the items, but the producer must be let run to its end.
      let items = 0;
      call.link().stream = { push: () => this.#consume(call, ++items), discard() {} };
    }
    return undefined;
  }

  #openStream(call: Call): StreamReader {
    const reader = new StreamReader({
      consumed: (items) => this.#consume(call, items),
      close: () => this.abandon(call, undefined),
    });
    const feed = StreamReader.feed(reader);
    call.link().stream = feed;
    call.resolve = feed.end;
    call.reject = feed.fail;
    return reader;
  }

  #consume(call: Call, items: number): void {
    if (call.ticket === 0) return;
    this.endpoint.transport.consume(call.ticket, items);
    this.endpoint.kick();
  }

  #begin(call: Call, args: unknown[], options: SendOptions | undefined): void {
    const { endpoint } = this;
    const { home } = call.target;
    if (this.isStopping) throw stopped();
    options?.signal?.throwIfAborted();

    const encoded = encode(args, 'arguments', endpoint.errors, call);
    let packet: Packet = encoded;
    let chain = home?.chain;
    if (home && options?.allowCallChainReentrancy) {
      const permit = home.permit();
      call.link().whenSettled.push(() => home.revoke(permit));
      chain = [...(chain ?? []), permit];
    }
    const isBulky = endpoint.isBulky(encoded);
    if (chain || isBulky || call.method.index === BY_NAME) {
      const envelope: Envelope = { chain, name: call.method.name };
      if (isBulky) {
        const parcel = endpoint.parcels.hold(encoded);
        call.link().whenReturned.push(() => endpoint.parcels.drop(parcel));
        envelope.parcel = parcel;
      } else {
        envelope.body = keep(encoded).bytes;
      }
      packet = encode(envelope, 'envelope', endpoint.errors);
      call.flags = ENVELOPED;
    }

    if (home && (!options?.oneWay || call.links)) {
      call.isRetaining = true;
      home.retain();
    }
    const timeoutMs = options?.timeoutMs ?? (options?.oneWay ? Infinity : endpoint.settings.callTimeoutMs);
    // A grain's call also needs its age, for finding cycles.
    if (!call.method.isStream && (timeoutMs < Infinity || call.isRetaining))
      this.#deadlines.add(call, timeoutMs);
    const signal = options?.signal;
    if (signal) call.link().whenSettled.push(watchAbort(signal, () => this.abandon(call, signal.reason)));

    if (this.#backlog) this.#backlog.submit(call, packet);
    else this.#send(call, packet);
    endpoint.kick();
  }

  /** False if the page should hold the call until its others have made room. */
  #send(call: Call, packet: Packet): boolean {
    const id = this.sent.add(call);
    const ticket = this.endpoint.transport.send(call.target, id, call.method.index, call.flags, packet);
    if (ticket > 0) {
      call.ticket = ticket;
      if (call.links) this.#forwardAborts(call);
      return true;
    }
    this.sent.delete(id);
    if (ticket === NO_ROOM && this.#backlog?.isWorthWaiting) return false;
    this.#fail(call, refused(call, ticket));
    return true;
  }

  #forwardAborts(call: Call): void {
    const { endpoint } = this;
    const { signals, forwards, whenReturned } = call.link();
    signals.forEach((signal, index) => {
      let isForwarded = false;
      const forward = () => {
        if (isForwarded || !signal.aborted) return;
        isForwarded = true;
        endpoint.transport.abort(
          call.ticket,
          encodeAbort(index, signal.reason, endpoint.errors, referenceExporter),
        );
        endpoint.kick();
      };
      forward();
      forwards.push(forward);
      whenReturned.push(watchAbort(signal, forward));
    });
  }

  #settle(call: Call, hasFailed: boolean, outcome: unknown): void {
    if (call.isSettled) return;
    call.isSettled = true;
    call.hasFailed = hasFailed;
    call.outcome = outcome;
    call.cohort?.remove(call);
    this.unsettled--;
    if (call.links) for (const action of call.links.whenSettled.splice(0)) action();
    if (call.isRetaining) call.target.home?.enqueue(call);
    else call.run();
  }

  #forget(call: Call): void {
    call.ticket = 0;
    if (call.links) for (const action of call.links.whenReturned.splice(0)) action();
  }

  /** For a call that is not out. */
  #fail(call: Call, error: unknown): void {
    this.#forget(call);
    this.#settle(call, true, error);
  }

  /** Answers the caller now. The call is dropped if it has not started; a stream is closed. */
  abandon(call: Call, error: unknown): void {
    if (call.isSettled) return;
    call.links?.stream?.discard();
    if (call.ticket === 0) {
      this.#fail(call, error);
      if (call.held) this.#backlog?.withdraw(call);
    } else {
      // One signal may be both option and argument. The grain must see it before its stream closes.
      for (const forward of call.links?.forwards ?? []) forward();
      this.endpoint.transport.cancel(call.ticket, call.target);
      this.#settle(call, true, error);
    }
    this.endpoint.kick();
  }

  expire(call: Call, timeoutMs: number): void {
    // A thread that was blocked may find both the deadline and the reply waiting. The reply wins.
    if (call.ticket !== 0 && this.endpoint.transport.isAnswered(call.ticket)) call.cohort?.remove(call);
    else this.abandon(call, timedOut(call, timeoutMs, this.cycles));
  }

  receiveReply(kind: number, id: number, flags: number, source: Source, offset: number): void {
    const call = this.sent.get(id);
    if (!call) return;
    this.sent.delete(id);
    this.#forget(call);
    if (kind === RESULT || kind === THROWN) {
      try {
        this.#settle(call, kind === THROWN, this.endpoint.read(flags, source, offset, call));
      } catch (error) {
        this.#settle(call, true, error);
      }
    } else if (kind !== DROPPED) {
      this.#settle(call, true, kind === REFUSED ? refused(call, flags) : lost(call, kind));
    }
    this.#backlog?.returned(call);
  }

  /** An item or a callback. They come before their call's reply, so `id` still names that call. */
  receiveNotice(kind: number, id: number, flags: number, source: Source, offset: number): void {
    const call = this.sent.get(id);
    if (!call) return;
    try {
      const value = this.endpoint.read(flags, source, offset, call);
      if (call.isSettled) return;
      const { stream, callbacks } = call.link();
      if (kind === ITEM) {
        asTurn(call.target.home, () => stream?.push(value));
      } else {
        const args = value as unknown[];
        this.endpoint.invoke(call.target.home, callbacks[args.pop() as number] as () => unknown, args);
      }
    } catch (error) {
      this.abandon(call, error);
    }
  }

  /** Fails whatever is left with STOPPED. */
  abandonAll(): void {
    const error = stopped();
    for (const call of this.#backlog?.takeAll() ?? []) this.#fail(call, error);
    for (const call of this.sent.values()) this.abandon(call, error);
  }

  /** After `abandonAll`, when no block will come back. */
  close(): void {
    for (const call of this.sent.values()) this.#forget(call);
    this.#deadlines.close();
  }
}
