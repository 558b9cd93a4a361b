// What must hold for any bytes that a stranger sends. fuzz.test.ts tries mutations of the samples below, and
// `npm run fuzz` has a coverage-guided fuzzer go on from them. It imports nothing of Vitest.

import { serve } from 'grainmill/server';
import { encode, toCopy, transfer } from '../codec/index.js';
import { readValue } from '../hosts/workerd/client-frames.js';
import { ALL_INLINE, encodeFrame, FrameWriter, ON_SERVER, VERSION } from '../remote/socket.js';
import { simulateServer } from '../testing/serve-in-process.js';
import { app } from './scenarios/any-host.fixture.js';
import { Point, SoldOut } from './scenarios/any-host-values.fixture.js';

const Span = { is: (value) => value instanceof URL, encode: String, decode: (data) => new URL(data) };
const codec = { ...ALL_INLINE, errors: app.errors, classes: { ...app.classes, Span } };

class Token {
  constructor(...token) {
    this.token = token;
  }
}

const packed = (value) => toCopy(encode(value, 'value', codec, { exportValue: (each) => each.token }));

function sampleValues() {
  const shared = { a: 1, ['__proto__']: { b: -0.5 } };
  const buffer = new ArrayBuffer(16);
  const cyclic = Object.assign([shared, shared], { name: 'é\ud800'.repeat(40) });
  cyclic[5] = cyclic;
  return [
    [1, 300, 2 ** 40, 'text', 'x'.repeat(70), 10n ** 30n, null, undefined, true],
    cyclic,
    [new Map([[shared, new Set([1, shared])]]), new Date(5), /a+/gu, Object(1n), Object('a')],
    [new Uint8Array(buffer, 2, 4), new DataView(buffer), new Float64Array(buffer), buffer],
    [
      new SoldOut('a', { cause: new DOMException('b', 'AbortError') }),
      new AggregateError([new TypeError('c')]),
    ].map((error) => Object.assign(error, { stack: '' })),
    [new Point(1, shared), new URL('http://localhost/a')],
    [new Token('callback', 0), new Token('signal', 0), new Token('signal', 1, [packed({ why: 1 })])],
    [new Token('observer', 1), new Token(0, `Counter${ON_SERVER}`, 'a')],
  ];
}

function messageOf(...frames) {
  const messages = [];
  const writer = new FrameWriter(
    (message) => messages.push(message),
    () => {},
  );
  for (const frame of frames) writer.add(encodeFrame(frame, Infinity));
  writer.flush();
  return messages[0];
}

function sampleMessages() {
  const call = (id, type, method, args, details) => ['call', id, `["${type}","a"]`, method, args, details];
  const ticket = (run) => ({ ticket: { id: `${Date.now()} 1`, run } });
  return [
    ...sampleValues().map((value) => messageOf(call(1, 'Desk', 'echo', packed([value])))),
    messageOf(call(1, 'Desk', 'echo', packed([transfer(new ArrayBuffer(4), [])])), ['read', '1']),
    messageOf(call(1, 'Desk', 'count', [100]), ['consume', 1, 8], ['cancel', 1]),
    messageOf(call(1, 'Desk', 'wait', packed([new Token('signal', 0)])), [
      'abort',
      1,
      0,
      packed(new Date(1)),
    ]),
    messageOf(call(1, 'Desk', 'report', packed([1, new Token('callback', 0)])), [
      'answer',
      1,
      false,
      packed([1]),
    ]),
    messageOf(
      call(1, 'Desk', 'subscribe', packed([new Token('observer', 2)])),
      call(2, 'Desk', 'publish', [1]),
      ['unobserve', 2],
    ),
    messageOf(
      call(1, 'Counter', 'get', [], { digest: 0, context: packed({ a: 1 }) }),
      call(2, 'Counter', 'add', [1]),
    ),
    messageOf(call(1, 'Counter', 'get', [], { digest: 1, ...ticket(3) })),
    messageOf(call(1, 'Wallet', 'spend', [1], ticket(1)), call(2, 'Wallet', 'spend', [1], ticket(2)), [
      'forget',
      '["Wallet","a"]',
      '1 1',
    ]),
  ];
}

const PROTOTYPES = [Object, Array, Function, Error, Map, Set, Promise, Point, SoldOut].map(
  ({ prototype }) => prototype,
);
const shapeOfPrototypes = () =>
  PROTOTYPES.map((each) => [
    Reflect.ownKeys(each).length,
    PROTOTYPES.indexOf(Object.getPrototypeOf(each)),
  ]).join();
const CLEAN = shapeOfPrototypes();

function check(isMet, problem) {
  if (!isMet) throw new Error(problem);
}

/** The slots, characters and bytes that a value holds. Property names are shared, and so count once. */
function weightOf(root) {
  const [objects, names] = [new Set([root]), new Set()];
  let weight = 0;
  const add = (value) => {
    weight += typeof value === 'string' ? 1 + value.length : 1;
    if (typeof value === 'object' && value) objects.add(value);
  };
  for (const value of objects) {
    if (
      typeof value !== 'object' ||
      !value ||
      value instanceof AbortSignal ||
      value instanceof URL ||
      value instanceof String
    )
      continue;
    const prototype = Object.getPrototypeOf(value);
    check(!objects.has(prototype), 'A part of the value has become a prototype.');
    if (value instanceof ArrayBuffer) weight += value.byteLength;
    else if (ArrayBuffer.isView(value)) add(value.buffer);
    else if (value instanceof Map || value instanceof Set)
      for (const entry of value.entries()) entry.forEach(add);
    else {
      weight += Array.isArray(value) ? value.length : 0;
      for (const name of Object.getOwnPropertyNames(value)) {
        if (!names.has(name)) add(name);
        names.add(name);
        add(Object.getOwnPropertyDescriptor(value, name).value);
      }
    }
  }
  return weight;
}

/** False if it was refused. */
function tryValue(input) {
  const bytes = new Uint8Array(input);
  const read = () => {
    try {
      return [readValue({ bytes }, codec, { count: 0, observers: new Set(), references: new Map() })];
    } catch (error) {
      check(
        !/call stack|allocation|invalid (array|string) length/i.test(`${error?.message}`),
        `It ran out of room: ${error}`,
      );
      return undefined;
    }
  };
  const found = read();
  check(shapeOfPrototypes() === CLEAN, 'A prototype has been changed.');
  check(
    !found || weightOf(found) <= 16 * bytes.length + 2048,
    'The value is out of proportion to its bytes.',
  );
  return found !== undefined;
}

// No method here does work in proportion to a number that it is given.
const server = serve({
  ...app,
  classes: codec.classes,
  expose: {
    Desk: ['echo', 'count', 'wait', 'report', 'subscribe', 'publish'],
    Counter: ['get', 'add'],
    Wallet: ['spend'],
  },
  authenticate: () => ({ user: 'mallory' }),
  authorize: ({ method, args: [first] }) =>
    method === 'count' || method === 'report' ? typeof first === 'number' && first <= 100 : true,
});

/** Errors of the app's own methods, and of a class's `decode`, are reported. Any other report is of a fault. */
const EXPECTED = /^(A client's (call to|live value of)|The arguments of a client's call|A callback threw)/;

/** Sends it to a whole server, twice. False if that cost the connection. */
async function tryMessage(input) {
  const faults = [];
  const onDiagnostic = ({ kind, message, error }) =>
    kind === 'long-turn' || EXPECTED.test(message) || faults.push(`${message} ${error?.stack}`);
  const { server: host, engine } = simulateServer(server, { seed: 1, onDiagnostic });
  try {
    const socket = engine.accept(new Request('http://localhost/'));
    let isOpen = true;
    socket.listeners[0] = {
      onMessage() {},
      onClosed() {
        isOpen = false;
      },
    };
    const send = async (message) => {
      socket.end(0).send(new Uint8Array(message));
      let isEndless = false;
      await engine.machine.scheduler.until((tasks) => (isEndless = tasks > 1000 + 100 * message.length));
      check(!isEndless, 'The server does not come to rest.');
      return isOpen;
    };
    await send(messageOf(['hello', VERSION]));
    const wasRead = await send(input);
    await send(input);
    socket.close();
    check((await host.connect().grain('Counter', 'bystander').add()) === 1, 'Another client was not served.');
    check(faults.length === 0, faults[0]);
    check(shapeOfPrototypes() === CLEAN, 'A prototype has been changed.');
    return wasRead;
  } finally {
    await host.stop();
  }
}

export const targets = {
  values: { samples: () => sampleValues().map((value) => packed(value).bytes), run: tryValue },
  frames: { samples: sampleMessages, run: tryMessage },
};
