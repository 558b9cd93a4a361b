// Checks that run in any engine: nothing here may import Node or a test runner. Each throws on failure.
import fc from 'fast-check';
import { GrainmillError } from '../base/error.js';
import {
  decode,
  type Encoded,
  type ErrorClasses,
  encode,
  type Importer,
  MAX_DEPTH,
  transfer,
} from './index.js';

/** Delivers as the runtime does: the bytes at an offset in shared memory, the leaves by structured clone. */
export function deliver(
  encoded: Encoded,
  errors: ErrorClasses = {},
  importer?: Importer,
  offset = 24,
): unknown {
  // A page that is not isolated has no SharedArrayBuffer, but may still make a shared memory.
  const pages = Math.ceil((offset + encoded.length) / 65536);
  const { buffer } = offset + encoded.length <= memory.buffer.byteLength ? memory : sharedMemory(pages);
  const bytes = new Uint8Array(buffer);
  bytes.set(encoded.bytes.subarray(0, encoded.length), offset);
  const foreign = structuredClone(encoded.foreign, { transfer: encoded.transfers ?? [] });
  const value = decode({ bytes, view: new DataView(buffer) }, offset, { errors }, importer, foreign);
  bytes.fill(0xaa, offset, offset + encoded.length);
  return value;
}

const sharedMemory = (pages: number) =>
  new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
const memory = sharedMemory(4);

export function roundTrip<T>(value: T, errors: ErrorClasses = {}): T {
  return deliver(encode(value, 'value', { errors }), errors) as T;
}

function check(holds: boolean, what: string): void {
  if (!holds) throw new Error(what);
}

/** What an object holds apart from its properties. */
function slotsOf(value: object): unknown[] {
  if (value instanceof Map || value instanceof Set) return [...value.entries()].flat();
  if (value instanceof RegExp) return [value.source, value.flags];
  if (value instanceof ArrayBuffer)
    return [value.resizable, value.maxByteLength, new Uint8Array(value).join()];
  if (ArrayBuffer.isView(value)) return [value.byteOffset, value.byteLength, value.buffer];
  if (value instanceof Blob) return [value.size, value.type];
  if (value instanceof Error) return [value.name, value.message, value.stack];
  const boxes = [Date, Number, String, Boolean, BigInt];
  return boxes.some((type) => value instanceof type) ? [value.valueOf()] : [];
}

/** WebKit's structuredClone makes two dates, or two blobs, of one that occurs twice. */
const isSplitByEngine = (value: object) => new Set(structuredClone(twice(value))).size > 1;

/** Equal in values, prototypes, key order, holes, property attributes and which objects are one and the same. */
export function assertSame(actual: unknown, expected: unknown): void {
  const expectedFor = new Map<unknown, unknown>();
  const matched = new Set<unknown>();
  const pending: [unknown, unknown, string][] = [[actual, expected, 'value']];
  const compareLists = (a: unknown[], b: unknown[], path: string) => {
    check(a.length === b.length, `${path}: ${a.length} entries, not ${b.length}`);
    for (const [i, each] of a.entries()) pending.push([each, b[i], `${path}[${i}]`]);
  };
  for (const [a, b, path] of pending) {
    if (typeof a !== 'object' || typeof b !== 'object' || !a || !b) {
      if (!Object.is(a, b)) throw new Error(`${path}: ${String(a)} is not ${String(b)}`.slice(0, 500));
    } else if (matched.has(b) || (expectedFor.has(a) && !isSplitByEngine(b))) {
      check(expectedFor.get(a) === b, `${path}: identity differs`);
    } else {
      expectedFor.set(a, b);
      matched.add(b);
      check(Object.getPrototypeOf(a) === Object.getPrototypeOf(b), `${path}: prototypes differ`);
      compareLists(slotsOf(a), slotsOf(b), `${path} slots`);
      if (ArrayBuffer.isView(a) || a instanceof Blob) continue;
      // Engines differ in whether `stack` is own, and in whether it is an accessor.
      const keysOf = (object: object) =>
        Object.getOwnPropertyNames(object).filter((key) => key !== 'stack' || !(object instanceof Error));
      compareLists(keysOf(a), keysOf(b), `${path} keys`);
      for (const key of keysOf(a)) {
        const [x, y] = [a, b].map((object) =>
          Object.values(Object.getOwnPropertyDescriptor(object, key) ?? {}),
        );
        compareLists(x ?? [], y ?? [], `${path}.${key}`);
      }
    }
  }
}

const put = (object: object, key: string, value: unknown) =>
  Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });

const codeUnit = fc.oneof(fc.nat(127), fc.nat(0xffff), fc.constantFrom(0xfeff, 0xd800, 0xdc00));
const text = fc.oneof(
  fc.string(),
  fc.string({ unit: 'binary', maxLength: 150, size: 'max' }),
  fc.array(codeUnit, { maxLength: 150, size: 'max' }).map((units) => String.fromCharCode(...units)),
);
const key = fc.oneof(
  fc.constantFrom(
    'a',
    'b',
    'c',
    '',
    '0',
    '1',
    '7',
    '-1',
    '4294967295',
    '__proto__',
    'constructor',
    'toString',
  ),
  text,
);
const primitive = fc.oneof(
  fc.constantFrom(undefined, null, true, false, -0, Number.NaN, 127, 128, 2 ** 31, -(2 ** 31)),
  fc.integer(),
  fc.nat(300),
  fc.double(),
  fc.bigInt(),
  text,
);

class Point {
  get inherited(): number {
    return 1;
  }
}

const VIEWS = [Uint8Array, Uint8ClampedArray, Int16Array, Uint32Array, Float64Array, BigInt64Array, DataView];
const leaf: fc.Arbitrary<() => object> = fc.oneof(
  fc.date().map((date) => () => new Date(date)),
  fc.constantFrom(/a\/[b]/giu, /\n/sy, /(?:)/).map((pattern) => () => new RegExp(pattern)),
  primitive.map((value) => () => Object(value)),
  fc.uint8Array().map((bytes) => () => bytes.slice().buffer),
  fc
    .tuple(fc.uint8Array({ minLength: 32, maxLength: 32 }), fc.subarray(VIEWS), fc.nat(2), fc.nat(2))
    .map(([bytes, types, start, length]) => () => {
      const { buffer } = bytes.slice();
      return types.map((View) => Reflect.construct(View, [buffer, start * 8, length]));
    }),
);
const container = fc.constantFrom<() => object>(
  () => ({}),
  () => ({}),
  () => [],
  () => [],
  () => new Array(3),
  () => Object.create(null),
  () => new Point(),
  () => new Map(),
  () => new Set(),
);

/** Any graph: nodes are made first, then given parts that are primitives or any of the nodes. */
export const anyValue: fc.Arbitrary<unknown> = fc
  .array(
    fc.record({
      make: fc.oneof({ arbitrary: container, weight: 3 }, leaf),
      keyed: fc.boolean(),
      parts: fc.array(fc.tuple(key, fc.oneof(primitive, fc.record({ node: fc.nat() })))),
    }),
    { minLength: 1, maxLength: 40, size: 'max' },
  )
  .map((plans) => {
    const nodes = plans.map((plan) => plan.make());
    for (const [i, { keyed, parts }] of plans.entries()) {
      const node = nodes[i] as object;
      let previous: unknown;
      for (const [name, plan] of parts) {
        const part = typeof plan === 'object' && plan ? nodes[plan.node % nodes.length] : plan;
        if (node instanceof Map) node.set(keyed ? name : previous, part);
        else if (node instanceof Set) node.add(part);
        else if (Array.isArray(node) && (!keyed || name === 'length')) node.push(part);
        else if (!(node instanceof String)) put(node, name, part);
        previous = part;
      }
    }
    return nodes;
  });

export function checkAgainstStructuredClone(seed: number, numRuns = 200): void {
  // Deep values are written another way.
  const buried = fc
    .tuple(anyValue, fc.nat(40))
    .map(([value, depth]) => nest((inner) => [inner], depth, value));
  const property = fc.property(fc.oneof(primitive, anyValue, buried), fc.nat(64), (value, offset) => {
    assertSame(deliver(encode(value, 'value', {}), {}, undefined, offset), structuredClone(value));
  });
  fc.assert(property, { seed, numRuns });
}

function nest(wrap: (inner: unknown) => object, depth: number, core: unknown = 1): unknown {
  return Array.from({ length: depth }).reduce(wrap, core);
}

function twice<T>(value: T): T[] {
  return [value, value];
}

/** Values that codecs are known to change silently. */
export const traps: Record<string, () => unknown> = {
  'negative zero': () => [-0, { zero: -0 }, Object(-0)],
  'lone surrogates': () => ['\ud800', 'a\udc00', `${'x'.repeat(200)}\ud800`, { '\udfff': 1 }],
  'a leading BOM': () => ['\ufeff', '\ufeffshort', `\ufeff${'x'.repeat(200)}`, { ['\ufeff'.repeat(70)]: 1 }],
  'strings of every length near a limit': () => Array.from({ length: 200 }, (_, n) => '\uffff'.repeat(n)),
  holes: () => [Object.assign(new Array(4), { 1: undefined, 2: 'x' }), new Array(2)],
  'as many named properties as holes': () => Object.assign(new Array(2), { 0: 1, name: 2 }),
  'a sparse array': () => Object.assign([], { 5: 'near', 100000: 'far' }),
  'a match with its properties': () => /(?<digit>\d)/.exec('a1'),
  '__proto__ keys': () => JSON.parse('[{"__proto__":{"polluted":1}},{"__proto__":null}]'),
  'long arrays with a hole, a name, or both': () => {
    const long = () => Array.from({ length: 40 }, (_, i) => (i === 7 ? undefined : i));
    const holed = () => Object.assign(long(), { 41: 41 });
    return [long(), holed(), Object.assign(long(), { name: 1 }), Object.assign(holed(), { name: 1 })];
  },
  'many keys': () =>
    twice(0).map(() => Object.fromEntries(Array.from({ length: 3000 }, (_, i) => [`k${i}`, i]))),
  'inherited and hidden properties': () => Object.create({ inherited: 1 }, { hidden: { value: 2 } }),
  'symbol keys': () => ({ [Symbol('key')]: 1, kept: 2 }),
  'a getter that deletes a later key': () => ({
    get first() {
      return Reflect.deleteProperty(this, 'second');
    },
    second: 2,
  }),
  'a class with its own tag': () =>
    new (class {
      amount = 1;
      get [Symbol.toStringTag]() {
        return 'Date';
      }
    })(),
  'subclasses that override': () => [
    new (class extends Map<number, number> {
      override forEach(): void {}
    })([[1, 2]]),
    new (class extends Date {
      override valueOf(): number {
        return 0;
      }
    })(5),
    new (class extends Uint8Array {})(2),
    class extends Array {}.of(1),
  ],
  'an invalid date': () => new Date(Number.NaN),
  'a regular expression in use': () => Object.assign(/a/g, { lastIndex: 3 }),
  'an empty buffer': () => new Uint8Array(0),
  'a resizable buffer': () => {
    const buffer = new ArrayBuffer(8, { maxByteLength: 16 });
    return [new Uint8Array(buffer), buffer];
  },
  'a blob': () => ({ nested: twice(new Blob(['abc'], { type: 'text/plain' })) }),
  'a huge string': () => ({ nested: ['\ud800'.repeat(2 ** 20 + 1), twice({})] }),
  'views over a huge buffer': () => {
    const bytes = new Uint8Array(2 ** 20 + 8).fill(7, 100, 200);
    return { bytes, part: new DataView(bytes.buffer, 96, 8) };
  },
};

export function checkTraps(): void {
  for (const [name, make] of Object.entries(traps)) {
    try {
      assertSame(roundTrip(make()), structuredClone(make()));
    } catch (cause) {
      throw new Error(`${name}: ${cause}`, { cause });
    }
  }
  // Compared with itself: WebKit's structuredClone visits every hole.
  const longest = Object.assign([], { 5: 'near', 4294967294: 'far' });
  assertSame(roundTrip(longest), longest);
}

/** The message with which `value` is refused. */
export function refusalOf(value: unknown, root = 'value'): string {
  try {
    encode(value, root, {});
  } catch (error) {
    if (error instanceof GrainmillError && error.code === 'NOT_COPYABLE') return error.message;
    throw error;
  }
  throw new Error('The value was not refused.');
}

export function checkRefusals(): void {
  const detached = new Uint8Array(1);
  structuredClone(0, { transfer: [detached.buffer] });
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const { port1 } = new MessageChannel();
  const cases: [unknown, string][] = [
    [() => 1, 'is a function'],
    [Symbol(), 'is a symbol'],
    [Object(Symbol()), 'is a Symbol'],
    [new WeakMap(), 'is a WeakMap'],
    [Promise.resolve(), 'Await it'],
    [(function* () {})(), '`async *`'],
    [(async function* () {})(), '`async *`'],
    [port1, 'transfer('],
    [new ReadableStream(), 'transfer('],
    [detached, 'detached'],
    [detached.buffer, 'detached'],
    [proxy, 'revoked'],
    [new Proxy(new Date(), {}), 'cannot be copied'],
    [new Proxy(new Uint8Array(1), {}), 'cannot be copied'],
  ];
  for (const [part, expected] of cases) {
    const kept = new ArrayBuffer(8);
    const message = refusalOf([transfer(kept, [kept]), { a: { b: part } }], 'arguments');
    check(
      message.startsWith('arguments[1].a.b is ') && message.includes(expected),
      `${expected}: ${message}`,
    );
    check(kept.byteLength === 8, `${expected}: a failed encode detached a buffer`);
  }
  port1.close();
}

export function checkTransfers(): void {
  const [early, late] = [Uint8Array.of(1, 2, 3, 4), Uint8Array.of(5, 6)];
  const { port1 } = new MessageChannel();
  const marked = transfer({ early: early.subarray(1), late, port1 }, [early.buffer, late.buffer, port1]);
  const copy = roundTrip({ early, port1, deep: [marked] as const });
  check(early.length === 0 && late.length === 0, 'the originals are still attached');
  check(copy.early.buffer === copy.deep[0].early.buffer, 'views no longer share their buffer');
  assertSame(
    [[...copy.deep[0].early], [...copy.deep[0].late]],
    [
      [2, 3, 4],
      [5, 6],
    ],
  );
  check(copy.port1 instanceof MessagePort && copy.port1 === copy.deep[0].port1, 'the port did not arrive');
  copy.port1.close();
}

export function checkErrors(): void {
  class AppError extends RangeError {
    override name = 'AppError';
    details = { at: new Date(1), self: this };
  }
  const errors = { App: AppError };
  const cases = [
    new Error(),
    new TypeError('outer', { cause: new AppError('inner', { cause: undefined }) }),
    new AggregateError([new SyntaxError('one'), 'two'], 'many'),
    new DOMException('gone', 'NotFoundError'),
    AbortSignal.abort().reason,
    new GrainmillError('TIMEOUT', 'late', { cause: 1 }),
    put(new URIError('odd'), '__proto__', 1),
  ];
  for (const error of cases) {
    const encoded = encode(error, 'error', { errors });
    check(encoded.foreign === undefined, `${error} was not written as bytes`);
    assertSame(deliver(encoded, errors), error);
  }
}

/** Run it in a worker too: that is where stacks are smallest. */
export function checkDepth(): void {
  const wrappers: ((inner: unknown) => object)[] = [
    (inner) => ({ inner }),
    (inner) => [inner],
    (inner) => Object.assign([], { inner }),
    (inner) => new Map([[1, inner]]),
    (inner) => new Set([inner]),
  ];
  for (const wrap of wrappers) {
    const deepest = nest(wrap, MAX_DEPTH);
    assertSame(roundTrip(deepest), deepest);
    const message = refusalOf(wrap(deepest));
    check(message.includes(`${MAX_DEPTH} deep`) && message.length < 500, message);
  }
  const endless = (): object => ({
    get left() {
      return endless();
    },
    get right() {
      return endless();
    },
  });
  check(refusalOf(endless()).startsWith('value.left.left'), 'an endless tree was not refused at once');
  const chain = nest((cause) => new Error('link', { cause }), MAX_DEPTH * 2);
  check(roundTrip(chain) instanceof Error, 'a long chain of causes hid its error');
}

export function checkCodec(seed: number): void {
  checkTraps();
  checkRefusals();
  checkTransfers();
  checkErrors();
  checkDepth();
  checkAgainstStructuredClone(seed);
}
