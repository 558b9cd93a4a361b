import {
  decode,
  type Encoded,
  type ErrorClasses,
  encode,
  type Importer,
  type Source,
} from '../codec/index.js';
import { NOTICE, type Packet } from '../core/index.js';
import { GrainmillError } from '../error.js';
import { aPositiveDuration, aString, checkOptions, checkValue, type Rule } from '../options.js';
import type { Backlog } from './backlog.js';
import { Caller } from './caller.js';
import { choices, TASKS, type TypeInfo } from './catalog.js';
import type { ReferenceToken } from './envelope.js';
import { asTurn, type Home } from './home.js';
import { Observers } from './observers.js';
import { Parcels } from './parcels.js';
import type { Settings } from './protocol.js';
import { aSignal, referenceExporter, type Target } from './reference.js';
import { CALLBACK, OBSERVED, PARCELLED, POKE, type Receiver, type Transport } from './transport.js';
import type { Diagnostic, Ref, TaskOptions } from './types.js';

const LONGEST_KEY = 8192;
/** Larger values go by postMessage, as do those over 1/32 of the region. */
const LARGEST_IN_REGION = 1_000_000;

const anArray: Rule = [Array.isArray, 'an array'];
const taskRules = { timeoutMs: aPositiveDuration, signal: aSignal, scheduler: aString };

export interface EndpointOptions {
  workerId: number;
  settings: Settings;
  types: TypeInfo[];
  errors: ErrorClasses;
  transport: Transport;
}

/** One thread's end of a runtime. The page and the workers each fill in the abstract parts. */
export abstract class Endpoint implements Receiver {
  readonly workerId: number;
  readonly settings: Settings;
  readonly types: TypeInfo[];
  readonly errors: ErrorClasses;
  readonly transport: Transport;
  readonly parcels: Parcels;
  readonly observers: Observers;
  readonly caller: Caller;
  readonly #largest: number;
  readonly #grainTypes = new Map<string, TypeInfo>();
  readonly #taskTypes = new Map<string, TypeInfo>();

  /** Only the page holds calls back. It brings the class, so that a worker's bundle has none. */
  constructor(
    { workerId, settings, types, errors, transport }: EndpointOptions,
    backlogClass?: typeof Backlog,
  ) {
    this.workerId = workerId;
    this.settings = settings;
    this.types = types;
    this.errors = errors;
    this.transport = transport;
    this.parcels = new Parcels(workerId);
    this.observers = new Observers(this);
    this.caller = new Caller(this, backlogClass);
    this.#largest = Math.min(LARGEST_IN_REGION, settings.memoryBytes / 32);
    for (const type of types) {
      if (type.name === TASKS) this.#taskTypes.set(type.schedulerName, type);
      else this.#grainTypes.set(type.name, type);
    }
  }

  /** Has this thread's loop look at its queues soon. */
  abstract kick(): void;
  /** `subject` marks a diagnostic that is not worth repeating. */
  abstract report(diagnostic: Diagnostic, subject?: string): void;
  protected abstract targetFor(type: TypeInfo, key: string, home: Home | undefined): Target;
  /** The caller changed a call that this thread may be serving. */
  protected poked(_call: number): void {}

  reportError(what: string, grains: string[], error: unknown): void {
    const cause =
      error instanceof Error ? `${error.name}: ${error.message}` : typeof error === 'string' ? error : '';
    this.report({ kind: 'unhandled-error', message: `${what}${cause ? `: ${cause}` : '.'}`, grains, error });
  }

  reference(typeName: unknown, key: unknown, home: Home | undefined): Ref {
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
    return this.targetFor(type, key as string, home).reference;
  }

  importReference(token: unknown, home: Home | undefined): Ref {
    const [, typeName, key] = token as ReferenceToken;
    return this.reference(typeName, key, home);
  }

  runTask(name: unknown, args: unknown, options: TaskOptions | undefined, home: Home | undefined): unknown {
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
      return this.caller.call(this.targetFor(type, scheduler, home), method, args as unknown[], options);
    } catch (error) {
      return failed(error);
    }
  }

  /** Whether a value must go by postMessage. */
  isBulky(encoded: Encoded): boolean {
    return encoded.foreign !== undefined || encoded.length > this.#largest;
  }

  /** Posts the value, and returns the payload that stands for it. */
  pushParcel(to: number, encoded: Encoded): Packet {
    return encode(this.parcels.push(to, encoded), 'parcel', this.errors);
  }

  /** Throws NOT_COPYABLE. */
  notify(to: number, kind: number, id: number, value: unknown, root = 'arguments'): void {
    const encoded = encode(value, root, this.errors, referenceExporter);
    if (this.isBulky(encoded)) this.transport.notify(to, kind, id, PARCELLED, this.pushParcel(to, encoded));
    else this.transport.notify(to, kind, id, 0, encoded);
    this.kick();
  }

  /** A payload's value. If it is in a parcel, that must have arrived. */
  read(flags: number, source: Source, offset: number, importer: Importer): unknown {
    if (flags !== PARCELLED) return decode(source, offset, this.errors, importer);
    const contents = this.parcels.open(decode(source, offset, this.errors) as number);
    return decode(contents, 0, this.errors, importer, contents.foreign);
  }

  /** Calls a callback or an observer for another thread. */
  invoke(home: Home | undefined, callback: (...args: unknown[]) => unknown, args: unknown[]): void {
    asTurn(home, () => {
      try {
        callback(...args);
      } catch (error) {
        this.reportError('A callback threw', home ? [home.label] : [], error);
      }
    });
  }

  receive(kind: number, id: number, flags: number, source: Source, offset: number): boolean {
    if (flags === PARCELLED) {
      const parcel = decode(source, offset, this.errors) as number;
      if (!this.parcels.expect(parcel, () => this.kick())) return false;
    }
    if (kind < NOTICE) this.caller.receiveReply(kind, id, flags, source, offset);
    else if (kind === POKE) this.poked(id);
    else if (kind <= CALLBACK) this.caller.receiveNotice(kind, id, flags, source, offset);
    else this.#receiveForObserver(kind, id, flags, source, offset);
    return true;
  }

  #receiveForObserver(kind: number, id: number, flags: number, source: Source, offset: number): void {
    const home = kind === OBSERVED ? this.observers.homeOf(id) : undefined;
    try {
      const importer = { importValue: (token: unknown) => this.importReference(token, home) };
      this.observers.receive(kind, id, this.read(flags, source, offset, importer));
    } catch (error) {
      this.reportError("An observer's arguments did not arrive", [], error);
    }
  }

  forget(lostWorkerId: number): void {
    this.parcels.forget(lostWorkerId);
    this.observers.forget(lostWorkerId);
    this.kick();
  }
}

/** A rejection that also fails a `for await`: an unknown task may have been meant as a stream. */
function failed(error: unknown): Promise<never> {
  const rejection = Promise.reject<never>(error);
  return Object.assign(rejection, { [Symbol.asyncIterator]: () => ({ next: () => rejection }) });
}
