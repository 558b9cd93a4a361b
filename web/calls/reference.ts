import { GrainmillError } from '../base/error.js';
import { aBoolean, anObject, aPositiveDuration, checkOptions, isObject, type Rule } from '../base/options.js';
import { allowProxies, ITSELF, unproxied } from '../base/proxied.js';
import type { Exporter } from '../codec/index.js';
import { REFERENCE, type ReferenceToken } from '../protocol/envelope.js';
import { type Address, type MethodInfo, type TypeInfo, unlisted } from '../protocol/manifest.js';
import type { Lanes } from './backlog.js';
import type { CallingActivation } from './calling-activation.js';
import type { Detour } from './detour.js';
import type { CallOptions, Ref, RequestContext } from './types.js';

export interface SendOptions extends CallOptions {
  oneWay?: boolean;
  /** A one-way call gives a promise all the same, for its filters. */
  isAwaited?: boolean;
  /** Stands instead of the current request's context, and of `context`. */
  wholeContext?: RequestContext;
  /** The count of clears when the call was made, which was before its filters ran. */
  clears?: number;
  /** For a reminder's tick: as in its envelope. */
  dueAt?: number | undefined;
  /** As in its envelope. */
  isBatch?: boolean;
  /** It counts in `runtime.unsaved`, though it is not for a persistent grain. */
  isUnsaved?: boolean;
  /** It is sent though the runtime is stopping. */
  outlastsStop?: boolean;
  /** As it was when the call was made, which was before its filters ran. */
  detour?: Detour;
  /** For `callerStacks`: made before the filters, which would crowd the caller out of the stack. */
  callSite?: Error;
  /** For a stream: it has opened, or has ended before that. */
  onOpen?(failure?: { error: unknown }): void;
  /** For a call that has lasted a while: it started this long ago. */
  onStarted?(ageMs: number): void;
  /** Takes over a call that has just been made, and gives what stands instead of its promise or stream. */
  prepare?(call: object, caller: object): unknown;
}

export const aSignal: Rule = [(value) => value instanceof AbortSignal, 'an AbortSignal'];

/** Where a reference's calls go: its thread's `Caller`. */
export interface CallSink {
  call(target: Target, method: MethodInfo, args: unknown[], options: SendOptions | undefined): unknown;
}

/** Names a calling grain in 16 bits, which are the same on every worker. The page's tag is 0. */
function senderTag({ type, key }: CallingActivation): number {
  let hash = type.index;
  // The end of a key is what most often differs.
  for (let at = Math.max(key.length - 40, 0); at < key.length; at++)
    hash = Math.imul(hash ^ key.charCodeAt(at), 0x2c1b3c6d);
  return (hash ^ (hash >>> 16)) & 0xffff || 1;
}

/** A grain as one sender sees it. */
export class Target implements Address {
  readonly caller: CallSink;
  readonly type: TypeInfo;
  readonly key: string;
  readonly from: CallingActivation | undefined;
  readonly sender: number;
  entry = 0;
  generation = 0;
  epoch = -1;
  /** Only on the page: its backlog's account of the calls to this grain. */
  lanes: Lanes | undefined;
  /** The reference without options. On the page it lives as long as the target, which keeps it `===`. */
  readonly reference: Ref;

  constructor(caller: CallSink, type: TypeInfo, key: string, from: CallingActivation | undefined) {
    this.caller = caller;
    this.type = type;
    this.key = key;
    this.from = from;
    this.sender = from ? senderTag(from) : 0;
    this.reference = createReference(this, undefined);
  }

  get label(): string {
    return `${this.type.name}/${this.key}`;
  }
}

let targetOf: (value: object) => Target | undefined;
let optionsOf: (reference: Reference) => SendOptions | undefined;

const labelOf = (reference: Reference) => targetOf(reference)?.label as string;

// It has no named properties of its own, so code that inspects or copies it finds nothing to call.
class Reference {
  readonly #target: Target;
  readonly #options: SendOptions | undefined;
  readonly [ITSELF] = () => this;

  static {
    targetOf = (value) => {
      const reference = #target in value ? value : unproxied(value);
      return #target in reference ? reference.#target : undefined;
    };
    optionsOf = (reference) => (#target in reference ? reference : unproxied<Reference>(reference)).#options;
  }

  constructor(target: Target, options: SendOptions | undefined) {
    this.#target = target;
    this.#options = options;
    // That hides the property, and takes longer than all the rest. Grains make many references, and the page few.
    if (!target.from) allowProxies(this);
  }

  toJSON(): object {
    return grainId(this as unknown as Ref);
  }

  toString(): string {
    return labelOf(this);
  }

  [Symbol.toPrimitive](): string {
    return labelOf(this);
  }

  // Vue leaves an object with its own tag unwrapped.
  get [Symbol.toStringTag](): string {
    return 'GrainRef';
  }
}

function bind(reference: Reference, method: MethodInfo): ((...args: unknown[]) => unknown) | undefined {
  const target = targetOf(reference);
  return target && ((...args) => target.caller.call(target, method, args, optionsOf(reference)));
}

/** Names that frameworks read to recognise their own objects. */
const PROBE = /^(then$|\$\$|__|@@)/;

// A name that the manifest lacks may still be a function in a field, so the grain's worker decides.
Object.setPrototypeOf(
  Reference.prototype,
  new Proxy(Object.prototype, {
    get(base, name, reference: Reference) {
      if (typeof name === 'symbol' || name in base || PROBE.test(name))
        return Reflect.get(base, name, reference);
      const access = targetOf(reference)?.type.access;
      return access === undefined ? undefined : bind(reference, unlisted(name, access));
    },
  }),
);

const classes = new WeakMap<TypeInfo, typeof Reference>();

function createReference(target: Target, options: SendOptions | undefined): Ref {
  let GrainRef = classes.get(target.type);
  if (!GrainRef) {
    GrainRef = class extends Reference {};
    for (const method of target.type.methods) {
      // A getter, so that a method still works when it is taken off its reference.
      Object.defineProperty(GrainRef.prototype, method.name, {
        get(this: Reference) {
          return bind(this, method);
        },
      });
    }
    classes.set(target.type, GrainRef);
  }
  return new GrainRef(target, options) as unknown as Ref;
}

function checkReference(use: string, value: unknown): Target {
  const target = isObject(value) ? targetOf(value) : undefined;
  if (target) return target;
  throw new GrainmillError(
    'INVALID_OPTION',
    `${use} takes a grain reference, from runtime.grain or ctx.grain.`,
  );
}

function derive(use: string, reference: Ref, options: SendOptions): Ref {
  const [target, earlier] = partsOf(use, reference);
  const context = (earlier?.context || options.context) && { ...earlier?.context, ...options.context };
  return createReference(target, { ...earlier, ...options, context });
}

export function partsOf(use: string, reference: Ref): [Target, SendOptions | undefined] {
  return [checkReference(use, reference), optionsOf(reference as unknown as Reference)];
}

/** A reference to the same grain whose calls are not made, and never settle, unless `isOpen` says so. */
export function gated(reference: Ref, isOpen: () => boolean): Ref {
  const { caller, type, key, from } = checkReference('gated', reference);
  const call: CallSink['call'] = (...args) => (isOpen() ? caller.call(...args) : unanswered());
  return new Target({ call }, type, key, from).reference;
}

/** Can be awaited or iterated, and gives nothing either way. */
export function unanswered(): Promise<never> {
  const never = new Promise<never>(() => {});
  return Object.assign(never, { next: () => never, [Symbol.asyncIterator]: () => ({ next: () => never }) });
}

/** The type and key of a reference. */
export function grainId(ref: Ref): { readonly type: string; readonly key: string } {
  const { type, key } = checkReference('grainId', ref);
  return { type: type.name, key };
}

/** A reference to the same grain whose calls use these options, over any that `ref` has. */
export function withOptions<R extends Ref>(ref: R, options: CallOptions): R {
  checkOptions('options', options, {
    timeoutMs: aPositiveDuration,
    itemTimeoutMs: aPositiveDuration,
    signal: aSignal,
    context: anObject,
    allowCallChainReentrancy: aBoolean,
  });
  return derive('withOptions', ref, options) as R;
}

/** A reference whose calls return nothing. Their failures become diagnostics. */
export function oneWay<R extends Ref>(
  ref: R,
): {
  readonly [M in keyof R as M & string]: R[M] extends (...args: infer P) => unknown
    ? (...args: P) => void
    : never;
} {
  return derive('oneWay', ref, { oneWay: true }) as never;
}

/** For values in which only references may travel: results, items and a callback's arguments. */
export const referenceExporter = {
  exportValue(value: object): ReferenceToken | undefined {
    const target = targetOf(value);
    return target && [REFERENCE, target.type.alias ?? target.type.name, target.key];
  },
} satisfies Exporter;

/** The same for a value that may have to go to another tab. */
export const portableExporter = { ...referenceExporter, isPortable: true } satisfies Exporter;
