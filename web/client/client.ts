// What references to server grains send their calls to. A runtime's `Caller` knows mailboxes, threads and turns, and a
// client has none of those: each of its calls goes straight to a forwarder. It has as much of a `Caller`, and of that
// one's thread, as references, filters and live values use.

import { GrainmillError } from '../base/error.js';
import { aString, checkValue } from '../base/options.js';
import { outgoing } from '../calls/filters/outgoing.js';
import { whenOpen } from '../calls/filters/when-open.js';
import { type CallSink, type SendOptions, Target } from '../calls/reference.js';
import type { FilteredSender, OutgoingFilters } from '../calls/thread.js';
import type { Ref } from '../calls/types.js';
import type { CodecOptions } from '../codec/index.js';
import type { Platform } from '../platform/platform.js';
import type { ReferenceToken } from '../protocol/envelope.js';
import { LONGEST_KEY, type MethodInfo, type TypeInfo } from '../protocol/manifest.js';
import type { LinkThread } from '../remote/link.js';
import { ALL_INLINE, nameOfGrain, ON_SERVER } from '../remote/socket.js';
import { type CallOwner, ClientCall } from './call.js';
import { type LaneOwner, Lanes } from './lanes.js';
import type { ClientOptions } from './types.js';

export type ClientPlatform = Pick<Platform, 'timers' | 'pacing' | 'wallClock' | 'randomId' | 'reportError'>;

const readers = new WeakMap<Promise<unknown>, AsyncIterableIterator<unknown>>();

function readerOf(answer: Promise<unknown>): AsyncIterableIterator<unknown> {
  const close = () =>
    void answer.then((stream) => (stream as AsyncIterator<unknown>)?.return?.()).catch(() => {});
  const reader = readers.get(answer) ?? whenOpen(answer, 'this call, or its method is no stream', close);
  readers.set(answer, reader);
  return reader;
}

/** Given to every call's promise, since any call may turn out to be a stream. */
const AS_STREAM = {
  next(this: Promise<unknown>) {
    return readerOf(this).next();
  },
  return(this: Promise<unknown>, value: unknown) {
    return readerOf(this).return?.(value);
  },
  [Symbol.asyncIterator](this: Promise<unknown>) {
    return readerOf(this);
  },
};

export abstract class Client implements CallSink, FilteredSender, CallOwner, LaneOwner, LinkThread {
  readonly platform: ClientPlatform;
  readonly codec: CodecOptions;
  readonly callTimeoutMs: number;
  readonly filtered = new Set<(error: unknown) => void>();
  readonly settings = { id: '' };
  readonly stage = undefined;
  /** Aborts when the client has been closed. */
  readonly ending = new AbortController();
  obstacle: string | undefined;
  // A live value's store uses these three.
  readonly thread = this;
  readonly onClear = new Set<() => void>();
  parked = 0;
  protected readonly lanes: Lanes = new Lanes(this);
  readonly #filters: OutgoingFilters | undefined;
  readonly #types = new Map<string, TypeInfo>();
  /** By grain. While anyone holds a reference, it stays the same object, and so do its live values' stores. */
  readonly #targets = new Map<string, WeakRef<Target>>();
  readonly #collected = new FinalizationRegistry<string>((name) => {
    if (!this.#targets.get(name)?.deref()) this.#targets.delete(name);
  });

  constructor(platform: ClientPlatform, { errors, classes, filters, callTimeoutMs = 30_000 }: ClientOptions) {
    this.platform = platform;
    this.codec = { ...ALL_INLINE, errors, classes };
    this.callTimeoutMs = callTimeoutMs;
    this.#filters = filters?.outgoing?.length ? outgoing([...filters.outgoing]) : undefined;
  }

  abstract forward(call: ClientCall): void;
  protected noteCall(): void {}
  abstract forget(target: Target, id: string): void;

  reference(typeName: string, key: string): Ref {
    checkValue('The type of a grain', typeName, aString);
    checkValue(`The key of a ${typeName}`, key, [
      () => typeof key === 'string' && key.length <= LONGEST_KEY,
      `a string of at most ${LONGEST_KEY} characters`,
    ]);
    const name = nameOfGrain(typeName, key);
    let target = this.#targets.get(name)?.deref();
    if (!target) {
      const type =
        this.#types.get(typeName) ??
        ({ name: typeName, alias: typeName + ON_SERVER, methods: [], access: 0 } as never);
      this.#types.set(typeName, type);
      target = new Target(this, type, key, undefined);
      this.#targets.set(name, new WeakRef(target));
      this.#collected.register(target, name);
    }
    return target.reference;
  }

  importReference(token: unknown): Ref {
    const [, typeName, key] = token as ReferenceToken;
    return this.reference(typeName.replace(ON_SERVER, ''), key);
  }

  call(target: Target, method: MethodInfo, args: unknown[], options: SendOptions | undefined): unknown {
    const answer = this.#filters
      ? this.#filters(this, target, method, args, options)
      : this.send(target, method, args, options ?? {});
    return answer && Object.assign(answer, AS_STREAM);
  }

  send(target: Target, method: MethodInfo, args: unknown[], options: SendOptions): unknown {
    const call = new ClientCall(this, target, method, args, options);
    let answer: unknown;
    if (options.prepare) answer = options.prepare(call, this);
    else if (!options.oneWay || options.isAwaited) answer = call.promise();
    else call.reject = (error) => this.reportOneWay(target, method, options, error);
    try {
      this.ending.signal.throwIfAborted();
      call.begin();
      this.lanes.add(call);
      this.noteCall();
    } catch (error) {
      call.answer(true, error);
    }
    return answer;
  }

  settle(call: ClientCall, hasFailed: boolean, value: unknown): void {
    call.settle(hasFailed, value);
  }

  takeBack(call: ClientCall): void {
    call.cancel();
  }

  unsavedFor(): undefined {}

  reportOneWay({ label }: Target, { name }: MethodInfo, { signal }: SendOptions, error: unknown): void {
    if (!signal?.aborted || error !== signal.reason)
      this.reportError(`The one-way call to ${label}.${name} failed`, [], error);
  }

  reportError(what: string, _grains: string[], cause: unknown): void {
    this.platform.reportError(
      new Error(`${what}: ${(cause as Error | undefined)?.message ?? cause}`, { cause }),
    );
  }

  /** Every later call fails with what this returns. */
  protected end(): Error {
    const error = new GrainmillError(
      'STOPPED',
      'The connection was closed before this call was served. Make another one.',
    );
    this.ending.abort(error);
    for (const fail of this.filtered) fail(error);
    this.lanes.close(error);
    return error;
  }
}
