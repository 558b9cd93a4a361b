import { runInNewContext } from 'node:vm';
import { describe, expect, test, vi } from 'vitest';
import { GrainmillError } from '../base/error.js';
import {
  assertSame,
  checkAgainstStructuredClone,
  checkDepth,
  checkErrors,
  checkRefusals,
  checkTransfers,
  checkTraps,
  deliver,
  refusalOf,
  roundTrip,
} from './codec.check.js';
import { encode, transfer } from './index.js';

const seed = Number(process.env.SEED ?? 1);

const throwing = (error: unknown) => () => {
  throw error;
};

describe('values', () => {
  test(
    `arrive as structuredClone delivers them (seed ${seed})`,
    () => checkAgainstStructuredClone(seed),
    60_000,
  );
  test('that other codecs change arrive intact', checkTraps, 60_000);
  test('nest up to the limit and no further', checkDepth, 60_000);

  test.each([
    ['zeros', 0, -0],
    ['a hole and undefined', new Array(1), [undefined]],
    ['key orders', { a: 1, b: 1 }, { b: 1, a: 1 }],
    ['prototypes', {}, Object.create(null)],
    ['one object and two', new Array(2).fill({}), [{}, {}]],
    ['two objects and one', [{}, {}], new Array(2).fill({})],
    ['bytes', Uint8Array.of(1), Uint8Array.of(2)],
  ])('the comparison tells apart %s', (_, a, b) => {
    expect(() => assertSame(a, b)).toThrow();
  });

  test('a few numbers fit in 16 bytes', () => {
    for (const list of [[1.5], [1, 2], [2 ** 30, -1]]) {
      expect(encode(list, 'arguments', {}).length).toBeLessThanOrEqual(16);
    }
  });

  test('an argument list keeps its holes and cycles', () => {
    const list = new Array(3);
    list[1] = list;
    assertSame(deliver(encode(list, 'arguments', {})), list);
  });

  test.each([
    [[]],
    [[0]],
    [[127]],
    [[128]],
    [[-1]],
    [[1.5]],
    [[1, 2]],
    [[undefined]],
    [new Array(20).fill(7)],
  ])('the argument list %j arrives whole', (list) =>
    assertSame(deliver(encode(list, 'arguments', {})), list),
  );

  test('an argument is read once', () => {
    const answers = [1, { a: 2 }];
    const list = Object.defineProperty([0, {}], 0, { get: () => answers.shift() });
    assertSame(deliver(encode(list, 'arguments', {})), [1, {}]);
  });

  test('a mark on a list of numbers moves what it lists', () => {
    const buffer = new ArrayBuffer(8);
    assertSame(deliver(encode(transfer([1], [buffer]), 'arguments', {})), [1]);
    expect(buffer.byteLength).toBe(0);
  });

  test('a reactive proxy arrives as its data', () => {
    const reactive = <T extends object>(target: T): T =>
      new Proxy(target, {
        get(_, key) {
          const part: unknown = Reflect.get(target, key);
          if (typeof part === 'function') return part.bind(target);
          return part instanceof Object ? reactive(part) : part;
        },
      });
    const data = { list: [1, { a: 2 }], map: new Map([['k', { b: 3 }]]), set: new Set([4]) };
    assertSame(roundTrip(reactive(data)), data);
  });

  test('from another realm keep their kind', () => {
    const value = runInNewContext('[{ a: [1] }, new Date(1), new Map([[1, 2]]), /a/g, Uint8Array.of(1)]');
    assertSame(roundTrip(value), structuredClone(value));
    expect(roundTrip(runInNewContext('new TypeError("far")'))).toBeInstanceOf(TypeError);
  });

  test('a huge scratch buffer is let go', () => {
    const huge = Array.from({ length: 4 }, () => new ArrayBuffer(2 ** 20));
    expect(encode(huge, 'value', {}).length).toBeGreaterThan(2 ** 22);
    expect(encode(1, 'value', {}).bytes.length).toBeLessThan(2 ** 16);
  });

  test('a getter may encode and decode', () => {
    const value = {
      before: 'a',
      get inner() {
        return roundTrip({ other: [1], before: 2 });
      },
      after: 'b',
    };
    expect(roundTrip(value)).toEqual({ before: 'a', inner: { other: [1], before: 2 }, after: 'b' });
  });
});

describe('refusals', () => {
  test('name the path and the way out, and detach nothing', checkRefusals);

  test.each([
    [{ 'odd key': [Symbol()] }, 'value["odd key"][0] is'],
    [new Map([['k', { f() {} }]]), 'value.get("k").f is'],
    [new Map([[Symbol(), 1]]), 'value.keys() is'],
    [new Set([1, new WeakSet()]), 'value[1] is'],
  ])('spell the path %#', (value, start) => {
    expect(refusalOf(value)).toContain(start);
  });

  test("a getter's or the exporter's exception passes through", () => {
    const failure = new Error('mine');
    const value = Object.defineProperty({}, 'a', { enumerable: true, get: throwing(failure) });
    expect(() => encode([value], 'value', {})).toThrow(failure);
    expect(() => encode([() => 1], 'value', {}, { exportValue: throwing(failure) })).toThrow(failure);
    expect(roundTrip([{ a: 1 }])).toEqual([{ a: 1 }]);
  });
});

describe('foreign leaves', () => {
  test('marked objects move, at any depth', checkTransfers);

  test('a mark is used up by one encode', () => {
    const value = transfer({}, [new ArrayBuffer(1)]);
    encode(value, 'value', {});
    expect(roundTrip(value)).toEqual({});
  });

  test('a bad mark is refused and detaches nothing', () => {
    const bytes = new Uint8Array(4);
    const locked = new ReadableStream();
    locked.getReader();
    for (const bad of [bytes, locked]) {
      expect(refusalOf({ a: transfer({}, [bytes.buffer, bad]) })).toMatch(/^value\.a is marked/);
      expect(bytes.length).toBe(4);
    }
    expect(() => transfer({}, undefined as never)).toThrow(GrainmillError);
  });

  test('a huge buffer is copied at the call, and the copy can move', () => {
    const bytes = new Uint8Array(2 ** 20 + 1);
    const encoded = encode({ bytes }, 'value', {});
    bytes[0] = 1;
    expect(encoded.length).toBeLessThan(64);
    expect(encoded.transfers?.length).toBe(1);
    expect(encoded.transfers?.[0] === encoded.foreign?.[0]).toBe(true);
    expect((deliver(encoded) as { bytes: Uint8Array }).bytes[0]).toBe(0);
    expect(bytes.length).toBe(2 ** 20 + 1);
  });

  test('shared memory stays shared', () => {
    const words = new Int32Array(new SharedArrayBuffer(8), 4);
    roundTrip({ words }).words[0] = 7;
    expect(words[0]).toBe(7);
  });

  test('a view goes on tracking a resizable buffer', () => {
    const buffer = new ArrayBuffer(4, { maxByteLength: 8 });
    const copy = roundTrip({ buffer, tracking: new Uint8Array(buffer), fixed: new Uint8Array(buffer, 0, 4) });
    const clone = structuredClone({ buffer, tracking: new Uint8Array(buffer) });
    copy.buffer.resize(8);
    clone.buffer.resize(8);
    expect([copy.tracking.length, copy.fixed.length]).toEqual([clone.tracking.length, 4]);
  });
});

describe('errors', () => {
  test('keep class, name, message, stack, cause and fields', checkErrors);

  test('take the nearest registered class, by key, without running its constructor', () => {
    class Base extends TypeError {}
    class Derived extends Base {}
    const constructed = vi.fn();
    class Remote extends TypeError {
      field = constructed();
    }
    const send = () => encode(new Derived('x'), 'error', { errors: { Error, Key: Base } });
    expect(Object.getPrototypeOf(deliver(send(), { Key: Remote }))).toBe(Remote.prototype);
    expect(Object.getPrototypeOf(deliver(send(), {}))).toBe(TypeError.prototype);
    expect(constructed).not.toHaveBeenCalled();
  });

  test('keep a name and message that their class provides', () => {
    class Secretive extends Error {
      readonly #text = 'private';
      override get name() {
        return 'Secretive';
      }
      override get message() {
        return this.#text;
      }
    }
    for (const errors of [{}, { Secretive }] as Record<string, typeof Secretive>[]) {
      expect(String(roundTrip(new Secretive(), errors))).toBe('Secretive: private');
    }
  });

  test('are not hidden by a part that cannot be copied', () => {
    const error = Object.assign(new Error('real', { cause: Promise.resolve() }), {
      config: { url: '/a', retry() {} },
    });
    Object.defineProperty(error, 'broken', { enumerable: true, get: throwing(1) });
    for (const exporter of [undefined, { exportValue: throwing(2) }]) {
      expect(deliver(encode(error, 'error', {}, exporter))).toMatchObject({
        message: 'real',
        cause: '[Promise]',
        config: { url: '/a', retry: '[function]' },
        broken: '[unreadable]',
      });
    }
    expect(refusalOf([error, () => 1])).toMatch(/^value\[1\] is a function/);
  });
});

describe('the exporter', () => {
  test('is asked once about each function and instance, and identity is kept', () => {
    class Reference {}
    class Other {
      a = 1;
    }
    const [reference, other, callback] = [new Reference(), new Other(), () => 1];
    const asked: object[] = [];
    const exportValue = (value: object) => {
      asked.push(value);
      return value === other ? undefined : roundTrip([typeof value]);
    };
    const builtIns = [new Date(1), new Map(), Uint8Array.of(1), new Error('x'), {}];
    const encoded = encode(
      [reference, callback, other, builtIns, reference, other],
      'value',
      {},
      { exportValue },
    );
    const copy = deliver(encoded, {}, { importValue: (token) => ({ token }) }) as unknown[];
    expect(asked).toEqual([reference, callback, other]);
    expect(copy.slice(0, 4)).toEqual([{ token: ['object'] }, { token: ['function'] }, { a: 1 }, builtIns]);
    expect(copy[4]).toBe(copy[0]);
    expect(copy[5]).toBe(copy[2]);
  });

  test('the importer may encode and decode', () => {
    const encoded = encode([{ a: 1 }, () => 1, { a: 'z' }], 'value', {}, { exportValue: () => 0 });
    const importValue = () => deliver(encode({ b: 'y' }, 'value', {}), {}, undefined, 4096);
    expect(deliver(encoded, {}, { importValue })).toEqual([{ a: 1 }, { b: 'y' }, { a: 'z' }]);
  });
});
