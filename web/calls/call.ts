import { type CodecOptions, type Exporter, encode, type Importer } from '../codec/index.js';
import { type Envelope, FUNCTION, SIGNAL, type Token } from '../protocol/envelope.js';
import type { Packet } from '../protocol/header.js';
import type { MethodInfo } from '../protocol/manifest.js';
import type { Flowing } from './backlog.js';
import type { Cause, Turn } from './calling-activation.js';
import type { Timed, TimerBucket } from './deadlines.js';
import { isObserver, type Observers } from './observers.js';
import { referenceExporter, type SendOptions, type Target } from './reference.js';
import type { CallingThread } from './thread.js';
import { keep } from './transport.js';

/** What only some calls have. */
export class CallExtras {
  callbacks: ((...args: unknown[]) => unknown)[] = [];
  /** Made when the first of them is used. */
  runner: { receive(notice: unknown): void } | undefined;
  signals: AbortSignal[] = [];
  /** What its envelope holds beside its arguments. */
  envelope: Envelope | undefined;
  onOpen: SendOptions['onOpen'];
  /** Known only for a call that has lasted a while. It moves on while the grain awaits a queue that moves. */
  startedAt: number | undefined;
  /** For `callerStacks`: where the call was made, and its signal, whose reason is the app's and gets no stack. */
  callSite: [Error, AbortSignal | undefined] | undefined;
  /** Each passes on its signal's abort, if that has happened and was not passed on yet. */
  forwards: (() => void)[] = [];
  /** Run when the calling code gets its answer, which may be a timeout. */
  whenSettled: (() => void)[] = [];
  /** Run when the grain is done with the call, which after a timeout is later. */
  whenReturned: (() => void)[] = [];
  stream: { push(item: unknown): void; discard?(): void } | undefined;
  /** For a call that is no stream: takes its items at once, also after it has settled. */
  onItem: ((item: unknown) => void) | undefined;
  /** Is shown each outcome first, also after the call has settled. True keeps that one from the calling code. */
  intercept: ((hasFailed: boolean, outcome: unknown) => boolean) | undefined;
  /** For a call that waits on this thread: how long ago the line that it waits in last moved. */
  stillMs: (() => number) | undefined;

  /** Whether its sender's code may run again for it, even if it is one-way. */
  get resumesSender(): boolean {
    const { callbacks, signals, whenSettled, whenReturned, stream } = this;
    return (
      callbacks.length + signals.length + whenSettled.length + whenReturned.length > 0 || stream !== undefined
    );
  }

  open(failure?: { error: unknown }): void {
    this.onOpen?.(failure);
    this.onOpen = undefined;
  }

  settle(hasFailed: boolean, error: unknown): void {
    for (const action of this.whenSettled.splice(0)) action();
    const [callSite, signal] = this.callSite ?? [];
    if (callSite && hasFailed && error instanceof Error && error !== signal?.reason) {
      const value = `${error.stack}\nCalled from:\n${callSite.stack?.replace(/^Error\n/, '')}`;
      Reflect.defineProperty(error, 'stack', { value, writable: true, configurable: true });
    }
    this.open(hasFailed ? { error } : undefined);
  }
}

/** The caller, as its calls see it. */
interface CallerView {
  readonly thread: CallingThread;
  readonly observers: Observers;
  expire(call: Call, timeoutMs: number): void;
  checkSize(call: Call, bytes: number): void;
}

const LARGEST_REASON = 16384;

/** `[index, reason]`. A reason that cannot travel at once is left out: the signal still aborts. */
export function encodeAbort(index: number, reason: unknown, codec: CodecOptions): Packet {
  try {
    const encoded = encode([index, reason], 'reason', codec, referenceExporter);
    if (!encoded.foreign && encoded.length <= LARGEST_REASON) return encoded;
  } catch {}
  return encode([index], 'reason', codec);
}

const ignore = () => {};

/** The caller's record of one call. It lasts until the grain's reply has come, even if the call timed out before. */
export class Call implements Timed, Flowing, Turn, Exporter, Importer {
  readonly target: Target;
  readonly method: MethodInfo;
  readonly options: SendOptions | undefined;
  readonly during: MethodInfo;
  readonly cause: Cause | undefined;
  resolve: (value: unknown) => void = ignore;
  reject: (error: unknown) => void = ignore;
  handle = 0;
  flags = 0;
  cost = 0;
  held: Packet | undefined;
  sequence = 0;
  hasStarted = false;
  /** If its arguments travel out of band. */
  payloadId: number | undefined;
  isSettled = false;
  isRetaining = false;
  hasFailed = false;
  outcome: unknown;
  extras: CallExtras | undefined;
  bucket: TimerBucket | undefined;
  earlier: Timed | undefined;
  later: Timed | undefined;
  readonly #caller: CallerView;

  constructor(caller: CallerView, target: Target, method: MethodInfo, options: SendOptions | undefined) {
    this.#caller = caller;
    this.target = target;
    this.method = method;
    this.options = options;
    this.during = target.from?.requests.during ?? method;
    this.cause = target.from?.requests.cause;
  }

  get label(): string {
    return `${this.target.label}.${this.method.name}`;
  }

  /** A stream may never end, so nobody counts as awaiting it. */
  get awaitedBy(): Cause | undefined {
    return this.method.isStream ? undefined : this.cause;
  }

  get isPortable(): boolean {
    return this.target.type.asksForOrigin;
  }

  /** Has the call settle a new promise. */
  promise(): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  extend(): CallExtras {
    this.extras ??= new CallExtras();
    return this.extras;
  }

  exportValue(value: object): Token | undefined {
    const { thread, observers } = this.#caller;
    if (typeof value === 'function') {
      if (isObserver(value)) return observers.export(value, this.target.from);
      return [FUNCTION, this.extend().callbacks.push(value as () => unknown) - 1];
    }
    if (!(value instanceof AbortSignal)) return referenceExporter.exportValue(value);
    if (!value.aborted) return [SIGNAL, this.extend().signals.push(value) - 1];
    return [SIGNAL, -1, keep(encodeAbort(-1, value.reason, thread.codec)).bytes];
  }

  checkSize(bytes: number): void {
    this.#caller.checkSize(this, bytes);
  }

  importValue(token: unknown): unknown {
    return this.#caller.thread.importReference(token, this.target.from);
  }

  expire(timeoutMs: number): void {
    this.#caller.expire(this, timeoutMs);
  }

  /** Resumes the code that awaits the call. */
  run(): void {
    if (this.hasFailed) this.reject(this.outcome);
    else this.resolve(this.outcome);
    if (this.isRetaining) this.target.from?.release(this.awaitedBy);
  }
}
