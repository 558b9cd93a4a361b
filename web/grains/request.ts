import { GrainmillError } from '../base/error.js';
import { naming } from '../calls/call-errors.js';
import { asTurn } from '../calls/calling-activation.js';
import { referenceExporter } from '../calls/reference.js';
import { decode, type Encoded, encode, type Importer } from '../codec/index.js';
import { RESULT, THROWN } from '../core/index.js';
import { type Envelope, FUNCTION, OBSERVER, REFERENCE, type Token } from '../protocol/envelope.js';
import { CALLBACK } from '../protocol/header.js';
import { type Access, choices, type MethodInfo } from '../protocol/manifest.js';
import { contentsOf } from '../transport/out-of-band.js';
import { type Activation, type Job, unlisted } from './activation.js';
import { refreshOnRead } from './signal-argument.js';
import { Stream } from './stream.js';

export const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';

export function methodOf(activation: Activation, call: number, envelope: Envelope | undefined): MethodInfo {
  const { type, worker } = activation;
  return type.methods[worker.core.methodOf(call)] ?? unlisted(envelope?.name ?? '', type.access);
}

/** The method's function, if callers may call it: one of the class, or in a field of the instance. */
export function functionOf(
  activation: Activation,
  { name, index }: MethodInfo,
): (...args: unknown[]) => unknown {
  const { instance = {}, type } = activation;
  const isOwn =
    index < type.methods.length || (Object.hasOwn(instance, name) && !/^on(Dea|A)ctivate$/.test(name));
  const member = isOwn ? instance[name] : undefined;
  if (typeof member === 'function') return member as () => unknown;
  const known = choices(type.methods.map((method) => method.name));
  throw new GrainmillError('NOT_FOUND', `${type.name} has no method named ${name}. ${known}`);
}

/** A call that has left the mailbox, until its reply. */
export class Request implements Importer, Job {
  readonly activation: Activation;
  readonly call: number;
  readonly envelope: Envelope | undefined;
  readonly during: MethodInfo;
  access: Access;
  ticket = 0;
  /** False while its parcel is on the way. */
  isReady = true;
  isAnswered = false;
  stream: Stream | undefined;
  #args: unknown[] | undefined;
  #controllers: AbortController[] | undefined;
  #latestAbort = 0;

  constructor(activation: Activation, call: number, envelope: Envelope | undefined, access: Access) {
    this.activation = activation;
    this.call = call;
    this.envelope = envelope;
    this.during = methodOf(activation, call, envelope);
    this.access = access;
    activation.accepted++;
  }

  get label(): string {
    return `${this.activation.label}.${this.during.name}`;
  }

  /** Throws if they did not arrive. */
  readArguments(): unknown[] {
    if (this.#args) return this.#args;
    const {
      core,
      errors,
      messenger: { outOfBand },
    } = this.activation.worker;
    const { envelope } = this;
    if (envelope) {
      const contents = envelope.body
        ? contentsOf(envelope.body)
        : outOfBand.open(envelope.payloadId as number);
      this.#args = decode(contents, 0, errors, this, contents.foreign) as unknown[];
    } else {
      this.#args = decode(core, core.payloadOf(this.call), errors, this) as unknown[];
    }
    if (this.#controllers) this.#readAborts();
    return this.#args;
  }

  importValue(value: unknown): unknown {
    const { activation } = this;
    const { worker } = activation;
    const token = value as Token;
    if (token[0] === REFERENCE) return worker.importReference(token, activation);
    if (token[0] === OBSERVER) return worker.observers.import(token, activation);
    if (token[0] === FUNCTION)
      return (...args: unknown[]) => this.notify(CALLBACK, [...args, token[1]], 'arguments');

    const controller = new AbortController();
    if (token[2]) {
      controller.abort((decode(contentsOf(token[2]), 0, worker.errors, this) as unknown[])[1]);
      return controller.signal;
    }
    this.#controllers ??= [];
    this.#controllers[token[1]] = controller;
    worker.watched.set(this.call, this);
    return refreshOnRead(controller.signal, () => this.#readAborts());
  }

  #readAborts(): void {
    if (this.isAnswered) return;
    const { core, errors } = this.activation.worker;
    const seen = this.#latestAbort;
    const latest = core.latestAbort(this.call);
    if (latest === seen) return;
    this.#latestAbort = latest;
    for (let message = latest; message !== seen && !this.isAnswered; message = core.earlierAbort(message)) {
      const [index, reason] = decode(core, core.payloadOf(message), errors, this) as [number, unknown];
      this.#controllers?.[index]?.abort(reason);
    }
  }

  /** The caller changed the call's block. */
  callChanged(): void {
    if (this.#controllers) asTurn(this.activation, () => this.#readAborts());
    this.stream?.refresh();
  }

  /** So that a generator which waits on one of them can end. */
  abortSignals(): void {
    this.#readAborts();
    for (const controller of this.#controllers ?? []) controller?.abort();
  }

  /** To the caller, ahead of the reply. Nothing is sent after it. Throws NOT_COPYABLE. */
  notify(kind: number, value: unknown, root: string): void {
    const { worker } = this.activation;
    if (!this.isAnswered)
      worker.notify(worker.core.callerOf(this.call), kind, worker.core.idOf(this.call), value, root);
  }

  /** Answers a request that never began. */
  refuse(error: unknown): void {
    this.activation.accepted--;
    this.answer(THROWN, error);
  }

  /** The first turn. Admission must allow it. */
  run(): void {
    const { activation, during: method } = this;
    activation.accepted--;
    activation.beginRequest(this.access);
    if (this.envelope?.chain) activation.serve(this.envelope.chain, 1);
    let result: unknown;
    try {
      const args = this.readArguments();
      this.#args = undefined;
      // Its caller gave up while the parcel was on the way, and has been told that it never ran.
      const isDropped =
        this.envelope?.payloadId !== undefined && activation.worker.core.isCancelled(this.call);
      activation.worker.checkNotFenced();
      if (!isDropped) result = functionOf(activation, method).apply(activation.instance, args);
      if (method.isStream && !isDropped) {
        this.stream = new Stream(this, result as AsyncGenerator);
        this.stream.start();
        return;
      }
      if (isThenable(result)) {
        Promise.resolve(result).then(
          (value) => this.#end(RESULT, value),
          (error) => this.#end(THROWN, error),
        );
        return;
      }
    } catch (error) {
      this.#end(THROWN, error);
      return;
    }
    activation.worker.dispatcher.resumedNothing();
    this.#end(RESULT, result);
  }

  #end(kind: number, value: unknown): void {
    this.conclude(kind, value);
    this.activation.endRequest(this.access, true);
  }

  /** Answers a request that began. */
  conclude(kind: number, value: unknown): void {
    const { activation } = this;
    if (this.envelope?.chain) activation.serve(this.envelope.chain, -1);
    if (kind === THROWN) activation.extras?.stored?.noteEscaped(value);
    this.answer(kind, value);
  }

  answer(kind: number, value: unknown): void {
    const { worker } = this.activation;
    let encoded: Encoded;
    let outcome = kind;
    try {
      encoded = encode(value, kind === RESULT ? 'result' : 'error', worker.errors, referenceExporter);
    } catch (error) {
      outcome = THROWN;
      const copyable =
        error instanceof Error ? naming(this.label, error) : new Error(`${this.label}: a getter threw.`);
      encoded = encode(copyable, 'error', worker.errors, referenceExporter);
    }
    this.isAnswered = true;
    if (this.#controllers || this.stream) worker.watched.delete(this.call);
    worker.reply(this.call, outcome, encoded);
  }
}
