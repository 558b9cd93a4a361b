import { GrainmillError } from '../base/error.js';
import { anArray, anObject, aPositiveDuration, aString, checkOptions, checkValue } from '../base/options.js';
import {
  type Classes,
  type CodecOptions,
  decode,
  decodeCopy,
  type Encoded,
  type ErrorClasses,
  encode,
  type Importer,
  type Source,
} from '../codec/index.js';
import type { EventLoop } from '../platform/event-loop.js';
import type { Platform } from '../platform/platform.js';
import type { Diagnostic } from '../protocol/diagnostic.js';
import type { ReferenceToken } from '../protocol/envelope.js';
import { CALL_CHANGED, NOTICE, OUT_OF_BAND, STARTED, TIMED_OUT } from '../protocol/header.js';
import { choices, LONGEST_KEY, SYSTEM, TASKS, type TypeInfo, unlisted } from '../protocol/manifest.js';
import type { Settings } from '../protocol/settings.js';
import type { Backlog } from './backlog.js';
import { Caller } from './caller.js';
import { asTurn, type CallingActivation, type Cause } from './calling-activation.js';
import { Observers } from './observers.js';
import { OutOfBand } from './out-of-band.js';
import { aSignal, portableExporter, referenceExporter, type Target } from './reference.js';
import type { CallingThread, OutgoingFilters } from './thread.js';
import type { Receiver, SendingGrain, Transport } from './transport.js';
import type { Ref, TaskOptions } from './types.js';

/** Without isolation every value is posted anyway, so a long string or buffer is posted as it is. */
const LONGEST_POSTED_INLINE = 8192;

export const taskRules = {
  timeoutMs: aPositiveDuration,
  itemTimeoutMs: aPositiveDuration,
  context: anObject,
  signal: aSignal,
  scheduler: aString,
};

export interface EndpointOptions {
  platform: Platform;
  workerId: number;
  settings: Settings;
  types: TypeInfo[];
  errors: ErrorClasses;
  classes: Classes | undefined;
  outgoingFilters: OutgoingFilters | undefined;
  transport: Transport;
}

/** One thread's end of a runtime. The page and the workers each fill in the abstract parts. */
export abstract class Endpoint implements Receiver, CallingThread {
  readonly platform: Platform;
  readonly workerId: number;
  readonly settings: Settings;
  readonly types: TypeInfo[];
  readonly codec: CodecOptions;
  readonly outgoingFilters: OutgoingFilters | undefined;
  readonly transport: Transport;
  readonly outOfBand: OutOfBand;
  readonly observers: Observers;
  readonly caller: Caller;
  /** Aborts when the runtime has ended. */
  readonly ending = new AbortController();
  /** On the page: each is called when the storage is cleared. */
  readonly onClear = new Set<() => void>();
  readonly #grainTypes = new Map<string, TypeInfo>();
  readonly #taskTypes = new Map<string, TypeInfo>();

  /** Only the page holds calls back. It brings the class, so that a worker's bundle has none. */
  constructor(
    { platform, workerId, settings, types, errors, classes, outgoingFilters, transport }: EndpointOptions,
    backlogClass?: typeof Backlog,
  ) {
    this.platform = platform;
    this.workerId = workerId;
    this.settings = settings;
    this.types = types;
    this.codec = { errors, classes, longestInline: settings.isolated ? undefined : LONGEST_POSTED_INLINE };
    this.outgoingFilters = outgoingFilters;
    this.transport = transport;
    this.outOfBand = new OutOfBand(workerId, transport, settings.memoryBytes);
    this.observers = new Observers(this);
    this.caller = new Caller(this, this.observers, backlogClass);
    for (const type of types) {
      if (type.name === TASKS) this.#taskTypes.set(type.schedulerName, type);
      else this.#grainTypes.set(type.name, type);
    }
  }

  abstract readonly loop: EventLoop;
  abstract expectReply(): void;
  /** `subject` marks a diagnostic that is not worth repeating. */
  abstract report(diagnostic: Diagnostic, subject?: string): void;
  protected abstract targetFor(type: TypeInfo, key: string, from: CallingActivation | undefined): Target;
  /** A notice for whoever serves calls, which the page does not. */
  protected receiveAsServer(_kind: number, _id: number, _read: (importer?: Importer) => unknown): void {}

  /** Has this thread's loop look at its queues soon. */
  wake(): void {
    this.loop.wake();
  }

  reportError(what: string, grains: string[], error: unknown): void {
    // The app has asked for that work to end, and no code of its could have prevented the error.
    if (error instanceof GrainmillError && error.code === 'STATE_CLEARED') return;
    const cause =
      error instanceof Error ? `${error.name}: ${error.message}` : typeof error === 'string' ? error : '';
    this.report({ kind: 'unhandled-error', message: `${what}${cause ? `: ${cause}` : '.'}`, grains, error });
  }

  reference(typeName: unknown, key: unknown, from: CallingActivation | undefined): Ref {
    const type = this.#grainTypes.get(typeName as string);
    if (!type) {
      const known = choices([...this.#grainTypes.keys()]);
      throw new GrainmillError(
        'NOT_FOUND',
        `No grain type named ${String(typeName)} was given to host(). ${known}`,
      );
    }
    if (typeof key !== 'string') checkValue(`The key of a ${type.name}`, key, aString);
    if ((key as string).length > LONGEST_KEY) {
      throw new GrainmillError(
        'INVALID_OPTION',
        `The key of a ${type.name} must be at most ${LONGEST_KEY} characters long. Use a hash of it.`,
      );
    }
    return this.targetFor(type, key as string, from).reference;
  }

  importReference(token: unknown, from: CallingActivation | undefined): Ref {
    const [, typeName, key] = token as ReferenceToken;
    return this.reference(typeName, key, from);
  }

  runTask(
    name: unknown,
    args: unknown,
    options: TaskOptions | undefined,
    from: CallingActivation | undefined,
  ): unknown {
    try {
      if (options !== undefined) checkOptions('options', options, taskRules);
      const scheduler = options?.scheduler ?? 'default';
      const tasks = this.types.at(-1)?.methods ?? [];
      const method = tasks.find((task) => task.name === name);
      if (!method) {
        const known = choices(tasks.map((task) => task.name));
        throw new GrainmillError('NOT_FOUND', `No task named ${String(name)} was given to host(). ${known}`);
      }
      const type = this.#taskTypes.get(scheduler);
      if (!type) {
        const known = choices([...this.#taskTypes.keys()]);
        throw new GrainmillError('INVALID_OPTION', `options.scheduler: there is no ${scheduler}. ${known}`);
      }
      if (!Array.isArray(args)) checkValue(`The arguments of ${method.name}`, args, anArray);
      return this.caller.call(this.targetFor(type, scheduler, from), method, args as unknown[], options);
    } catch (error) {
      return failed(error);
    }
  }

  /** Those of any scheduler, if there is none of this name. */
  tasksOf(scheduler: string): Target {
    const type = (this.#taskTypes.get(scheduler) ?? this.types.at(-1)) as TypeInfo;
    return this.targetFor(type, type.schedulerName, undefined);
  }

  /** Has any worker use the storage. It passes no filter, and has no time limit. */
  system(name: string, ...args: unknown[]): Promise<unknown> {
    const target = this.tasksOf('default');
    const method = unlisted(SYSTEM, target.type.access);
    const options = { timeoutMs: Infinity, isUnsaved: name === 'clear' || name === 'import' };
    return this.caller.send(target, method, [name, ...args], options) as Promise<unknown>;
  }

  notify(to: number, kind: number, id: number, value: unknown, sender?: SendingGrain, root = 'arguments') {
    const exporter = sender?.type.asksForOrigin ? portableExporter : referenceExporter;
    this.sendNotice(to, kind, id, encode(value, root, this.codec, exporter), sender);
  }

  sendNotice(to: number, kind: number, id: number, encoded: Encoded, sender?: SendingGrain): void {
    if (this.outOfBand.isNeededFor(encoded))
      this.transport.notify(to, kind, id, OUT_OF_BAND, this.outOfBand.push(to, encoded), sender);
    else this.transport.notify(to, kind, id, 0, encoded, sender);
    this.wake();
  }

  callBack(
    from: CallingActivation | undefined,
    callback: (...args: unknown[]) => unknown,
    args: unknown[],
    cause?: Cause,
  ): void {
    const run = () => {
      try {
        callback(...args);
      } catch (error) {
        this.reportError('A callback threw', from ? [from.label] : [], error);
      }
    };
    asTurn(from, run, cause);
  }

  receive(kind: number, id: number, flags: number, source: Source, offset: number): boolean {
    if (flags === OUT_OF_BAND) {
      const payloadId = decode(source, offset, this.codec) as number;
      if (!this.outOfBand.expect(payloadId, () => this.wake())) return false;
    }
    if (kind < NOTICE) this.caller.receiveReply(kind, id, flags, source, offset);
    else if (kind === CALL_CHANGED || kind >= TIMED_OUT)
      this.receiveAsServer(kind, id, (importer) => this.read(flags, source, offset, importer));
    else if (kind <= STARTED) this.caller.receiveNotice(kind, id, flags, source, offset);
    else this.observers.receive(kind, id, (importer) => this.read(flags, source, offset, importer));
    return true;
  }

  read(flags: number, source: Source, offset: number, importer?: Importer): unknown {
    if (flags !== OUT_OF_BAND) return decode(source, offset, this.codec, importer);
    const payloadId = decode(source, offset, this.codec) as number;
    return decodeCopy(this.outOfBand.open(payloadId), this.codec, importer);
  }

  forget(lostWorkerId: number): void {
    this.outOfBand.forget(lostWorkerId);
    this.observers.forget(lostWorkerId);
    this.caller.queues.forget(lostWorkerId);
    this.wake();
  }
}

/** A rejection that also fails a `for await`: an unknown task may have been meant as a stream. */
function failed(error: unknown): Promise<never> {
  const rejection = Promise.reject<never>(error);
  return Object.assign(rejection, { [Symbol.asyncIterator]: () => ({ next: () => rejection }) });
}
