// A call to a server grain, from its method's promise to its answer. A client has no list of the server's methods, so
// it learns only from the grain that a call is a stream. The promise then resolves with the stream's reader.

import { watchAbort } from '../base/abort-listeners.js';
import { GrainmillError } from '../base/error.js';
import { NOT_STARTED, naming } from '../calls/call-errors.js';
import { referenceExporter, type SendOptions, type Target } from '../calls/reference.js';
import { StreamReader } from '../calls/stream-reader.js';
import type { RequestContext } from '../calls/types.js';
import { type CodecOptions, decodeCopy, encode, toCopy } from '../codec/index.js';
import { Countdown } from '../platform/countdown.js';
import type { TimerQueue } from '../platform/timer-queue.js';
import type { Envelope } from '../protocol/envelope.js';
import type { MethodInfo } from '../protocol/manifest.js';
import type { Ticket } from '../protocol/ticket.js';
import type { Forwardable } from '../remote/forwarder.js';

/** A client, as its calls see it. */
export interface CallOwner {
  readonly platform: { readonly timers: TimerQueue };
  readonly callTimeoutMs: number;
  /** While there is no connection: why, as the end of a sentence. */
  readonly obstacle: string | undefined;
}

/** A grain, as one client sees it. */
export interface ClientTarget extends Target {
  /** When its queue last moved, as far as the server has said. */
  movedAt?: number;
}

/** What a live value's store adds to its calls. */
interface Extras {
  envelope?: Envelope;
  stream?: { push(item: unknown): void; discard?(): void };
  whenReturned: (() => void)[];
  intercept?(hasFailed: boolean, outcome: unknown): boolean;
}

const ignore = () => {};

export class ClientCall implements Forwardable {
  readonly target: ClientTarget;
  method: MethodInfo;
  context: RequestContext | undefined;
  isSettled = false;
  /** It is a transaction that is out, so only its reply can tell whether giving it up has worked. */
  isCommitting = false;
  /** For its lane, which is shown each answer first. It may have the call sent again, or fail it with another error. */
  onAnswer: ((hasFailed: boolean, value: unknown) => 'again' | Error | undefined) | undefined;
  isCancelled = false;
  consumed = 0;
  resolve: (value: unknown) => void = ignore;
  reject: (error: unknown) => void = ignore;
  readonly #owner: CallOwner;
  readonly #options: SendOptions;
  #args: unknown[] | undefined;
  #extras: Extras | undefined;
  #onChange = ignore;
  #unwatch: (() => void) | undefined;
  #countdown: Countdown | undefined;
  #startedAt: number | undefined;
  #abandoned: [error: unknown] | undefined;
  #readInput: (() => [args: unknown[], context: RequestContext | undefined]) | undefined;

  constructor(owner: CallOwner, target: Target, method: MethodInfo, args: unknown[], options: SendOptions) {
    this.#owner = owner;
    this.target = target;
    this.method = method;
    this.#args = args;
    this.#options = options;
    this.context = options.wholeContext ?? options.context;
  }

  get label(): string {
    return `${this.target.label}.${this.method.name}`;
  }

  get digest(): number | undefined {
    return this.#extras?.envelope?.digest;
  }

  get ticket(): Ticket | undefined {
    return this.#extras?.envelope?.ticket;
  }

  set ticket(ticket: Ticket) {
    this.extend().envelope = { ticket };
  }

  /** For a call that does not leave at once, or may leave twice. Throws NOT_COPYABLE. */
  copyInput(codec: CodecOptions): void {
    const kept: object[] = [];
    const exportValue = (value: object) =>
      typeof value === 'function' || value instanceof AbortSignal || referenceExporter.exportValue(value)
        ? kept.push(value) - 1
        : undefined;
    const copyOf = (value: unknown, root: string) => toCopy(encode(value, root, codec, { exportValue }));
    const copies = [copyOf(this.#args, 'arguments'), copyOf(this.context, 'context')];
    const importer = { importValue: (index: unknown) => kept[index as number] };
    this.#readInput = () => copies.map((copy) => decodeCopy(copy, codec, importer)) as never;
  }

  extend(): Extras {
    this.#extras ??= { whenReturned: [] };
    return this.#extras;
  }

  promise(): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  /** Throws if its signal has aborted. */
  begin(): void {
    const { signal, timeoutMs = this.#owner.callTimeoutMs } = this.#options;
    signal?.throwIfAborted();
    this.#unwatch = signal && watchAbort(signal, () => this.#abandon(signal.reason));
    this.#wait(timeoutMs, () => this.#expire(timeoutMs));
  }

  #wait(ms: number, ring: () => void): void {
    this.#countdown?.cancel();
    if (ms < Infinity && !this.isSettled)
      this.#countdown = new Countdown(this.#owner.platform.timers, ms, ring);
  }

  #expire(timeoutMs: number): void {
    const { platform, obstacle } = this.#owner;
    const since = this.#startedAt ?? this.target.movedAt ?? -Infinity;
    const isDeadline = this.#options.timeoutMs !== undefined;
    const leftMs = isDeadline ? 0 : since + timeoutMs - platform.timers.now();
    if (leftMs > 0) this.#wait(leftMs, () => this.#expire(timeoutMs));
    // A one-way call that has left may take as long as it needs.
    else if (isDeadline || obstacle || !this.#options.oneWay)
      this.#timeOut(timeoutMs, obstacle ?? '. If it needs longer, raise timeoutMs or callTimeoutMs.');
  }

  #timeOut(ms: number, cause: string): void {
    this.#abandon(new GrainmillError('TIMEOUT', `Call to ${this.label} timed out after ${ms} ms${cause}`));
  }

  /** Answers the calling code, once. */
  settle(hasFailed: boolean, value: unknown): void {
    if (this.#extras?.intercept?.(hasFailed, value)) return;
    if (this.isSettled) return;
    this.isSettled = true;
    this.#countdown?.cancel();
    this.#unwatch?.();
    (hasFailed ? this.reject : this.resolve)(value);
  }

  /** The call is dropped if it has not started, and a stream is closed. */
  cancel(): void {
    this.isCancelled = true;
    this.#onChange();
  }

  #abandon(error: unknown): void {
    if (this.isSettled) return;
    this.#extras?.stream?.discard?.();
    this.#abandoned ??= [error];
    // A transaction that has been sent may have committed.
    if (!this.ticket || this.digest !== undefined) this.settle(true, error);
    // One signal may be both option and argument. The grain must see it before its stream closes.
    queueMicrotask(() => this.cancel());
  }

  // For the forwarder.

  open(): unknown[] {
    if (this.#readInput) [this.#args, this.context] = this.#readInput();
    const args = this.#args as unknown[];
    this.#args = undefined;
    this.#onChange = ignore;
    return args;
  }

  watch(onChange: () => void): void {
    this.#onChange = onChange;
  }

  noteRunning(ageMs: number): void {
    this.#startedAt = this.#owner.platform.timers.now() - ageMs;
  }

  noteMoved(stillMs: number): void {
    this.target.movedAt = this.#owner.platform.timers.now() - stillMs;
  }

  /** Unless it is a live value's, the call has turned out to be a stream. */
  noteSuspended(): void {
    if (this.#extras?.envelope) return;
    const { itemTimeoutMs = Infinity, oneWay } = this.#options;
    const consumed = (items: number) => {
      this.consumed = items;
      this.#onChange();
    };
    this.method = { ...this.method, isStream: true };
    this.#countdown?.cancel();
    if (oneWay) {
      // Nobody reads the items, but the producer must be let run to its end.
      this.extend().stream = { push: () => consumed(this.consumed + 1) };
      return;
    }
    const reader = new StreamReader({
      consumed,
      setWaiting: (isWaiting) =>
        this.#wait(isWaiting ? itemTimeoutMs : Infinity, () =>
          this.#timeOut(itemTimeoutMs, '. If it needs longer, raise itemTimeoutMs.'),
        ),
      close: () => this.#abandon(undefined),
    });
    const feed = StreamReader.feed(reader);
    this.extend().stream = feed;
    this.resolve(reader);
    this.resolve = feed.end;
    this.reject = feed.fail;
  }

  passItem(item: unknown): void {
    if (!this.isSettled) this.#extras?.stream?.push(item);
  }

  answer(hasFailed: boolean, value: unknown): void {
    const instead = this.onAnswer?.(hasFailed, value);
    this.#startedAt = undefined;
    if (instead === 'again') return;
    for (const action of this.#extras?.whenReturned.splice(0) ?? []) action();
    // Only a call that never left has no way to be cancelled.
    const outcome = this.#onChange === ignore ? naming(this.label, value) : value;
    this.onAnswer = undefined;
    this.#onChange = ignore;
    this.settle(hasFailed, instead ?? (hasFailed && this.#abandoned ? this.#abandoned[0] : outcome));
  }

  refuse(): void {
    this.answer(true, NOT_STARTED);
  }
}
