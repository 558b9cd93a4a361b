import { watchAbort } from '../base/abort-listeners.js';
import { Slots } from '../base/slots.js';
import { decodeCopy, type Encoded, encode, type Source } from '../codec/index.js';
import type { Cycle } from '../protocol/diagnostic.js';
import type { Envelope } from '../protocol/envelope.js';
import {
  DROPPED,
  ENVELOPED,
  ITEM,
  NO_ROOM,
  type Packet,
  RECEIPT,
  REFUSED,
  RESULT,
  STARTED,
  THROWN,
} from '../protocol/header.js';
import { BY_NAME, type MethodInfo } from '../protocol/manifest.js';
import type { Backlog } from './backlog.js';
import { Call, encodeAbort } from './call.js';
import { lost, NOT_STARTED, naming, stopped, timedOut } from './call-errors.js';
import { CallbackRunner } from './callback-runner.js';
import { asTurn, type CallingActivation } from './calling-activation.js';
import { Deadlines } from './deadlines.js';
import type { Detour } from './detour.js';
import type { Observers } from './observers.js';
import { QueueWatch } from './queue-watch.js';
import type { SendOptions, Target } from './reference.js';
import { costOf, MOST_HELD_BYTES, overloaded, refused } from './refused.js';
import { StreamReader } from './stream-reader.js';
import type { CallingThread, UnsavedCalls } from './thread.js';
import { keep } from './transport.js';
import { wrap } from './wrap.js';

/** A call's time is renewed in multiples of this part of `callTimeoutMs`, so that few buckets are needed. */
const RENEWAL_STEPS = 128;

/** The calls that one thread has made. */
export class Caller {
  readonly thread: CallingThread;
  readonly observers: Observers;
  /** Calls that are out, by id. One that timed out stays until its reply comes. */
  readonly sent = new Slots<Call>();
  readonly filtered = new Set<(error: unknown) => void>();
  readonly queues: QueueWatch;
  readonly #deadlines: Deadlines;
  readonly #backlog: Backlog | undefined;
  /** The suspected deadlocks of the moment, for a timeout to name. */
  cycles: Cycle[] = [];
  /** Only on a page whose app has persistent grains. */
  unsaved: UnsavedCalls | undefined;
  /** Only in an app that has transactions. Every call passes it last. */
  lines: (Detour & { flush(): void }) | undefined;
  isStopping = false;
  /** Calls that have no answer yet, held ones too. */
  unsettled = 0;
  /** Runs of live values that only wait for a change. */
  parked = 0;
  /** On the page: the count of clears once its own latest `storage.clear()` has ended. */
  clearing = 0;

  constructor(thread: CallingThread, observers: Observers, backlogClass: typeof Backlog | undefined) {
    this.thread = thread;
    this.observers = observers;
    this.queues = new QueueWatch(thread.platform.timers, thread.transport);
    this.#deadlines = new Deadlines(thread.platform);
    this.#backlog =
      backlogClass &&
      new backlogClass(thread.settings.memoryBytes, (call, packet) => this.#sendHeld(call as Call, packet));
  }

  /** The calls whose replies may come at any moment. */
  get awaited(): number {
    return this.sent.size - this.parked;
  }

  /** Returns a promise, a stream, or for a one-way call nothing. */
  call(target: Target, method: MethodInfo, args: unknown[], options: SendOptions | undefined): unknown {
    const detour = target.from?.requests.detour;
    if (!detour) return this.#filter(target, method, args, options);
    const answer = this.#filter(target, method, args, { ...options, detour });
    detour.track?.(answer);
    return answer;
  }

  #filter(target: Target, method: MethodInfo, args: unknown[], options: SendOptions | undefined): unknown {
    const filters = this.thread.outgoingFilters;
    if (!filters) return this.send(target, method, args, options);
    const callSite = this.thread.settings.callerStacks ? new Error() : undefined;
    return filters(this, target, method, args, { ...options, callSite, clears: this.clearsOf(target.from) });
  }

  /** The count of clears that a call is made under now. */
  clearsOf(from?: CallingActivation): number {
    return from?.requests.clears ?? Math.max(this.thread.settings.clears, this.clearing);
  }

  /** As `call`, but it skips the outgoing filters. */
  send(target: Target, method: MethodInfo, args: unknown[], options: SendOptions | undefined): unknown {
    const call = new Call(this, target, method, options);
    const answer = method.isStream || options ? this.#prepare(call, options) : call.promise();
    if (this.thread.settings.callerStacks)
      call.extend().callSite = [options?.callSite ?? new Error(), options?.signal];
    this.unsettled++;
    if (this.unsaved) this.unsavedFor(target, method, options)?.noteSent(1);
    try {
      this.#begin(call, args, options);
    } catch (error) {
      this.#fail(call, naming(call.label, error));
    }
    return answer;
  }

  /** A stream, or the run of a live value, which has `prepare`, may stay open for good with nothing to save. */
  unsavedFor(
    { type }: Target,
    method: MethodInfo,
    options: SendOptions | undefined,
  ): UnsavedCalls | undefined {
    const saves = options?.isUnsaved ?? (type.persists && !method.isStream && !options?.prepare);
    return saves ? this.unsaved : undefined;
  }

  #prepare(call: Call, options: SendOptions | undefined): unknown {
    if (options?.prepare) return options.prepare(call, this);
    if (!options?.oneWay) return call.method.isStream ? this.#openStream(call, options) : call.promise();
    if (call.method.isStream) {
      // Nobody reads the items, but the producer must be let run to its end.
      let items = 0;
      call.extend().stream = { push: () => this.consume(call, ++items) };
    }
    if (options.isAwaited) return call.promise();
    call.reject = (error) => this.reportOneWay(call.target, call.method, options, error);
    return undefined;
  }

  reportOneWay({ label }: Target, { name }: MethodInfo, { signal }: SendOptions, error: unknown): void {
    if (!signal?.aborted || error !== signal.reason)
      this.thread.reportError(`The one-way call to ${label}.${name} failed`, [label], error);
  }

  #openStream(call: Call, { itemTimeoutMs = Infinity }: SendOptions = {}): StreamReader {
    const reader = new StreamReader({
      consumed: (items) => this.consume(call, items),
      setWaiting: (isWaiting) => {
        call.bucket?.remove(call);
        if (isWaiting && itemTimeoutMs < Infinity && !call.isSettled)
          this.#deadlines.add(call, itemTimeoutMs);
      },
      close: () => this.abandon(call, undefined),
    });
    const feed = StreamReader.feed(reader);
    call.extend().stream = feed;
    call.resolve = feed.end;
    call.reject = feed.fail;
    return reader;
  }

  /** Tells a stream's producer how many items have been taken. */
  consume(call: Call, items: number): void {
    if (call.handle === 0) return;
    this.thread.transport.consume(call.handle, items);
    this.thread.wake();
  }

  #begin(call: Call, args: unknown[], options: SendOptions | undefined): void {
    const { codec, outOfBand, settings } = this.thread;
    const { from } = call.target;
    if (options?.onOpen) {
      call.extend().onOpen = options.onOpen;
      call.flags |= RECEIPT;
    }
    if (this.isStopping && !options?.outlastsStop) throw stopped();
    options?.signal?.throwIfAborted();

    const clears = options?.clears ?? this.clearsOf(from);
    if (clears > 0) call.extend().envelope = { ...call.extras?.envelope, clears };
    if (options?.dueAt !== undefined)
      call.extend().envelope = { ...call.extras?.envelope, dueAt: options.dueAt };
    if (options?.isBatch) call.extend().envelope = { ...call.extras?.envelope, isBatch: true };
    // Before the arguments: it encodes the context, which would overwrite their bytes.
    if (options || from?.chain || from?.requests.context) wrap(call, options, codec);
    const encoded = encode(args, 'arguments', codec, call);

    if (from && (!options?.oneWay || call.extras?.resumesSender || outOfBand.isNeededFor(encoded))) {
      call.isRetaining = true;
      from.retain(call.awaitedBy);
    }
    const timeoutMs = options?.timeoutMs ?? (options?.oneWay ? Infinity : settings.callTimeoutMs);
    // A grain's call joins a bucket even with no timeout, since the search for deadlocks needs its age.
    if (!call.method.isStream && (timeoutMs < Infinity || call.isRetaining))
      this.#deadlines.add(call, timeoutMs);
    const signal = options?.signal;
    if (signal) call.extend().whenSettled.push(watchAbort(signal, () => this.abandon(call, signal.reason)));
    if (!options?.detour?.take(call, encoded) && !this.lines?.take(call, encoded))
      this.#transmit(call, encoded);
  }

  /** For a call that a detour has kept back: sends it now, or again. `next` is a detour that it has still to pass. */
  resume(call: Call, encoded: Encoded, next?: Detour): void {
    try {
      if (!call.isSettled && !next?.take(call, encoded)) this.#transmit(call, encoded);
    } catch (error) {
      this.#fail(call, naming(call.label, error));
    }
  }

  #transmit(call: Call, encoded: Encoded): void {
    const { outOfBand } = this.thread;
    const { from } = call.target;
    let packet: Packet = encoded;
    if (outOfBand.isNeededFor(encoded)) packet = this.#sendOutOfBand(call, encoded);
    else if (call.extras?.envelope || call.method.index === BY_NAME)
      packet = this.#envelop(call, { body: keep(encoded).bytes });
    if (this.#backlog) this.#backlog.submit(call, packet, outOfBand.heldBytes);
    else if (from) this.#sendFromGrain(call, from, packet);
    else this.#send(call, packet);
    this.thread.expectReply();
  }

  #envelop(call: Call, contents: Envelope): Packet {
    call.flags |= ENVELOPED;
    return encode({ ...contents, ...call.extras?.envelope, name: call.method.name }, 'envelope', {});
  }

  /** Keeps the arguments until they are fetched, and returns what takes their place. */
  #sendOutOfBand(call: Call, encoded: Encoded): Packet {
    const { outOfBand } = this.thread;
    if (!call.held) this.checkSize(call, encoded.length + encoded.foreignBytes);
    const payloadId = outOfBand.hold(encoded);
    call.extend().whenReturned.push(() => outOfBand.drop(payloadId));
    call.payloadId = payloadId;
    return this.#envelop(call, { payloadId });
  }

  /** For a call from the backlog. If it was held, the transport may no longer have room for it in one piece. */
  #sendHeld(call: Call, packet: Packet): boolean {
    if (packet !== call.held || !this.thread.outOfBand.isNeededFor(packet)) return this.#send(call, packet);
    const bytes =
      call.flags & ENVELOPED
        ? ((decodeCopy({ bytes: packet.bytes }, {}) as Envelope).body as Uint8Array)
        : packet.bytes;
    this.#backlog?.shrink(call, this.#sendOutOfBand(call, { bytes, length: bytes.length, foreignBytes: 0 }));
    return this.#send(call, call.held);
  }

  /** Throws OVERLOADED if too many bytes would wait on this thread. While few do, a value may be of any size. */
  checkSize(call: Call, bytes: number): void {
    const held = this.thread.outOfBand.heldBytes + (this.#backlog?.heldBytes ?? 0);
    if (held <= MOST_HELD_BYTES / 16 || held + bytes <= MOST_HELD_BYTES) return;
    const cause = `${MOST_HELD_BYTES} bytes of arguments would wait for their calls to start`;
    throw overloaded(call.label, `${cause}. Await earlier calls first`);
  }

  /** A grain that has many calls out leaves the last of the transport's room to the others. */
  #sendFromGrain(call: Call, from: CallingActivation, packet: Packet): void {
    const isHeavy = from.sentBytes > this.thread.settings.memoryBytes / 64 && call.payloadId === undefined;
    if (isHeavy && !this.thread.transport.hasRoomFor(0)) throw refused(call.label, call.target.type, NO_ROOM);
    this.#send(call, packet);
    if (call.handle !== 0) call.cost = costOf(packet.length);
    from.sentBytes += call.cost;
  }

  /** False if the page should hold the call until its others have made room. */
  #send(call: Call, packet: Packet): boolean {
    const id = this.sent.add(call);
    if (call.payloadId !== undefined) this.thread.outOfBand.attachTo(call.payloadId, id);
    const handle = this.thread.transport.send(call.target, id, call.method.index, call.flags, packet);
    if (handle > 0) {
      call.handle = handle;
      if (call.extras) this.#forwardAborts(call);
      return true;
    }
    this.sent.delete(id);
    if (handle === NO_ROOM && this.#backlog?.isWorthWaiting) return false;
    this.#fail(call, refused(call.label, call.target.type, handle));
    return true;
  }

  #forwardAborts(call: Call): void {
    const { transport, codec } = this.thread;
    const { signals, forwards, whenReturned } = call.extend();
    signals.forEach((signal, index) => {
      let isForwarded = false;
      const forward = () => {
        if (isForwarded || !signal.aborted) return;
        isForwarded = true;
        transport.abort(call.handle, encodeAbort(index, signal.reason, codec));
        this.thread.wake();
      };
      forward();
      forwards.push(forward);
      whenReturned.push(watchAbort(signal, forward));
    });
  }

  /** Answers the caller, once. */
  settle(call: Call, hasFailed: boolean, outcome: unknown): void {
    if (call.extras?.intercept?.(hasFailed, outcome) || call.isSettled) return;
    call.isSettled = true;
    call.hasFailed = hasFailed;
    call.outcome = outcome;
    call.bucket?.remove(call);
    this.unsettled--;
    if (this.unsaved) this.unsavedFor(call.target, call.method, call.options)?.noteSent(-1);
    if (call.extras) call.extras.settle(hasFailed, outcome);
    if (call.isRetaining) call.target.from?.requests.enqueue(call);
    else call.run();
  }

  #forget(call: Call): void {
    call.handle = 0;
    if (call.extras) for (const action of call.extras.whenReturned.splice(0)) action();
  }

  /** For a call that the transport does not have. */
  #fail(call: Call, error: unknown): void {
    this.#forget(call);
    this.settle(call, true, error);
  }

  /** Answers the caller now. The call is dropped if it has not started; a stream is closed. */
  abandon(call: Call, error: unknown, timeoutMs = 0): void {
    if (call.isSettled) return;
    call.extras?.stream?.discard?.();
    if (call.handle === 0) {
      this.#fail(call, error);
      if (call.held) this.#backlog?.withdraw(call);
    } else {
      // One signal may be both option and argument. The grain must see it before its stream closes.
      for (const forward of call.extras?.forwards ?? []) forward();
      this.thread.transport.cancel(call.handle, call.target, timeoutMs);
      this.settle(call, true, error);
    }
    this.thread.wake();
  }

  /** Whether it has not started, and can still be taken back. */
  isWaiting({ handle }: Call): boolean {
    return handle === 0 || this.thread.transport.stageOf(handle) === 'queued';
  }

  /** Cancels the call, but waits for its grain's reply. If it had not started, it fails with NOT_STARTED. */
  takeBack(call: Call): void {
    if (call.handle === 0) this.abandon(call, NOT_STARTED);
    else this.thread.transport.cancel(call.handle, call.target, 0);
    this.thread.wake();
  }

  expire(call: Call, bucketMs: number): void {
    const { transport, settings } = this.thread;
    call.bucket?.remove(call);
    // A thread that was blocked may find both the deadline and the reply waiting. The reply wins.
    if (call.handle !== 0 && transport.stageOf(call.handle) === 'answered') return;
    const isDeadline = call.method.isStream || call.options?.timeoutMs !== undefined;
    const timeoutMs = isDeadline ? bucketMs : settings.callTimeoutMs;
    const leftMs = isDeadline ? 0 : timeoutMs - this.queues.stillMs(call);
    const stepMs = timeoutMs / RENEWAL_STEPS;
    if (leftMs > 0) this.#deadlines.add(call, Math.ceil(leftMs / stepMs) * stepMs);
    else this.abandon(call, timedOut(call, timeoutMs, this.cycles), timeoutMs);
  }

  receiveReply(kind: number, id: number, flags: number, source: Source, offset: number): void {
    const call = this.sent.get(id);
    if (!call) return;
    this.sent.delete(id);
    this.#forget(call);
    if (kind === RESULT || kind === THROWN) {
      try {
        this.settle(call, kind === THROWN, this.thread.read(flags, source, offset, call));
      } catch (error) {
        this.settle(call, true, error);
      }
    } else if (kind === REFUSED) {
      this.settle(call, true, refused(call.label, call.target.type, flags));
    } else {
      this.settle(call, true, kind === DROPPED ? NOT_STARTED : lost(call, kind));
    }
    if (this.#backlog) this.#backlog.returned(call);
    else if (call.target.from) call.target.from.sentBytes -= call.cost;
  }

  /** An item or a callback. They come before their call's reply, so `id` still names that call. */
  receiveNotice(kind: number, id: number, flags: number, source: Source, offset: number): void {
    const call = this.sent.get(id);
    if (!call) return;
    if (kind === STARTED) {
      if (call.payloadId !== undefined) this.thread.outOfBand.drop(call.payloadId);
      this.queues.noteStarted(call, this.thread.read(flags, source, offset) as number);
      this.#backlog?.started(call);
      call.extras?.open();
      return;
    }
    try {
      const value = this.thread.read(flags, source, offset, call);
      const extras = call.extend();
      if (kind === ITEM) extras.onItem?.(value);
      if (call.isSettled || (kind === ITEM && extras.onItem)) return;
      if (kind === ITEM) {
        asTurn(call.target.from, () => extras.stream?.push(value), call.cause);
      } else {
        extras.runner ??= new CallbackRunner(this.thread, call);
        this.thread.callBack(
          call.target.from,
          extras.runner.receive,
          [value],
          // A callback of a read-only request counts as no change, or a live value would never rest. If the
          // request is unknown, the callback may be a change.
          call.cause === (call.target.from?.requests as unknown) ? undefined : call.cause,
        );
      }
    } catch (error) {
      this.abandon(call, error);
    }
  }

  /** Fails whatever is left with STOPPED. */
  abandonAll(): void {
    const shared = stopped();
    const error = this.thread.settings.callerStacks ? stopped : () => shared;
    for (const call of this.#backlog?.takeAll() ?? []) this.#fail(call as Call, error());
    for (const call of this.sent.values()) this.abandon(call, error());
    for (const fail of this.filtered) fail(error());
  }

  /** After `abandonAll`, when no more replies will come. */
  close(): void {
    for (const call of this.sent.values()) this.#forget(call);
    this.#deadlines.close();
  }
}
