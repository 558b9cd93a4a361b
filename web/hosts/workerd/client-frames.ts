// Nothing that a client sends is believed. Its frames are read here, and leave as new ones that are made only of parts
// which have been checked. A frame that no client of this release would send throws, and costs it the connection.

import { GrainmillError } from '../../base/error.js';
import { isObject } from '../../base/options.js';
import { observer } from '../../calls/observers.js';
import { Target } from '../../calls/reference.js';
import {
  type CodecOptions,
  type Copy,
  decode,
  decodeCopy,
  type Source,
  sourceOf,
} from '../../codec/index.js';
import { vet } from '../../codec/vet.js';
import { REFERENCE } from '../../protocol/envelope.js';
import { LONGEST_KEY, type TypeInfo } from '../../protocol/manifest.js';
import type { Ticket } from '../../protocol/ticket.js';
import type { CallDetails, FrameOf, ToResponder, WireValue } from '../../remote/frames.js';
import {
  ALL_INLINE,
  MOST_CLIENT_FRAME_BYTES,
  nameOfGrain,
  ON_SERVER,
  type ToGateway,
} from '../../remote/socket.js';

/** Callbacks, signals, observers and references in one call. */
export const MOST_TOKENS = 1024;
/** For a client's context, and for the reason of a signal that has aborted before the call. */
export const MOST_ASIDE_BYTES = 4096;
const LONGEST_NAME = 256;

export type ClientFrame = FrameOf<ToResponder & ToGateway>;

function expect(isMet: boolean): asserts isMet {
  if (!isMet) throw new GrainmillError('NOT_COPYABLE', 'A frame is malformed.');
}

const isPrimitive = (value: unknown) => Object(value) !== value;
const isIndex = (value: unknown, end = 2 ** 53): value is number =>
  Number.isInteger(value) && (value as number) >= 0 && (value as number) < end;
const isPlain = (value: unknown): value is Record<string, unknown> =>
  isObject(value) && Object.getPrototypeOf(value) === Object.prototype;

const isId = (value: unknown): value is string => typeof value === 'string' && /^[\d ]{1,40}$/.test(value);

/** Only its outer form. `readValue` looks inside. */
function wireValueOf(value: unknown): WireValue {
  if (isPrimitive(value)) return value;
  if (Array.isArray(value)) {
    const items = [...value];
    expect(items.every(isPrimitive));
    return items;
  }
  expect(isPlain(value));
  const { bytes, foreign } = value;
  expect(bytes instanceof Uint8Array && bytes.length === bytes.buffer.byteLength);
  if (foreign === undefined) return { bytes };
  expect(Array.isArray(foreign));
  const leaves = [...foreign];
  expect(leaves.every((leaf) => leaf instanceof ArrayBuffer) && new Set(leaves).size === leaves.length);
  return { bytes, foreign: leaves };
}

/** The grain's object makes a whole ticket of it. */
function ticketOf(ticket: unknown): Ticket | undefined {
  if (ticket === undefined) return undefined;
  expect(isPlain(ticket));
  const { id, run, patience = 0 } = ticket;
  expect(isId(id) && isIndex(run) && run > 0 && isIndex(patience));
  return { id, run, patience } as Ticket;
}

/** Of all that a call's details can say, a client may say only this. */
function detailsOf(details: unknown): CallDetails | undefined {
  if (details === undefined) return undefined;
  expect(isPlain(details));
  const { context, digest, ticket } = details;
  expect(digest === undefined || typeof digest === 'number');
  if ((context ?? digest ?? ticket) === undefined) return undefined;
  return { context: wireValueOf(context), digest, ticket: ticketOf(ticket) };
}

export function readClientFrame(source: Source, start: number, end: number): ClientFrame {
  if (end - start > MOST_CLIENT_FRAME_BYTES)
    throw new GrainmillError('NOT_COPYABLE', `A frame has more than ${MOST_CLIENT_FRAME_BYTES} bytes.`);
  vet(source, start, end);
  const frame = decode(source, start, ALL_INLINE);
  expect(Array.isArray(frame));
  const [kind, id, second, third, fourth, fifth]: unknown[] = frame;
  if (kind === 'read') {
    expect(typeof id === 'string');
    return [kind, id];
  }
  if (kind === 'forget') {
    expect(typeof id === 'string' && isId(second));
    return [kind, id, second];
  }
  expect(isIndex(id));
  switch (kind) {
    case 'call':
      expect(typeof second === 'string' && typeof third === 'string');
      return [kind, id, second, third.slice(0, LONGEST_NAME), wireValueOf(fourth), detailsOf(fifth)];
    case 'cancel':
    case 'unobserve':
      return [kind, id];
    case 'consume':
      expect(isIndex(second));
      return [kind, id, second];
    case 'abort':
      expect(isIndex(second, MOST_TOKENS));
      return [kind, id, second, wireValueOf(third)];
    case 'answer':
      return [kind, id, second === true, wireValueOf(third)];
    default:
      expect(kind === 'hello' && (second === undefined || typeof second === 'string'));
      return [kind, id, second];
  }
}

/** One spelling only, or a grain could have several objects. */
export function grainNamed(name: string): [type: string, key: string] {
  expect(name.length <= 6 * LONGEST_KEY + LONGEST_NAME && name.startsWith('["'));
  const [type, key]: unknown[] = JSON.parse(name);
  expect(typeof type === 'string' && typeof key === 'string');
  expect(key.length <= LONGEST_KEY && nameOfGrain(type, key) === name);
  return [type, key];
}

/** What a call's arguments hold beside data. */
export interface Tokens {
  count: number;
  readonly observers: Set<number>;
  /** By name. */
  readonly references: Map<string, [type: string, key: string]>;
}

const noCalls = {
  call(): never {
    throw new GrainmillError(
      'INVALID_OPERATION',
      'authorize cannot call a grain. It can read grainId of a reference.',
    );
  },
};
const BARE_TYPE = { methods: [], access: 0 };

/** A harmless value of the same kind, for `authorize` to look at. */
function standInFor(token: unknown, codec: CodecOptions, tokens: Tokens): unknown {
  if (++tokens.count > MOST_TOKENS)
    throw new GrainmillError(
      'NOT_COPYABLE',
      `A call has more than ${MOST_TOKENS} callbacks, signals, observers and references.`,
    );
  expect(Array.isArray(token));
  const [kind, first, second]: unknown[] = token;
  if (kind === REFERENCE) {
    expect(typeof first === 'string' && typeof second === 'string' && second.length <= LONGEST_KEY);
    expect(first.length <= LONGEST_NAME);
    const name = first.replace(ON_SERVER, '');
    if (name === first)
      throw new GrainmillError(
        'NOT_COPYABLE',
        `a reference to the browser's ${name}/${second} means nothing on the server. Pass its key.`,
      );
    tokens.references.set(nameOfGrain(name, second), [name, second]);
    return new Target(noCalls, { ...BARE_TYPE, name } as unknown as TypeInfo, second, undefined).reference;
  }
  expect(isIndex(first, kind === 'observer' ? undefined : MOST_TOKENS));
  if (kind === 'callback') return () => {};
  if (kind === 'observer') {
    if (first > 0) tokens.observers.add(first);
    return observer(() => {});
  }
  expect(kind === 'signal' && (second === undefined || Array.isArray(second)));
  if (!second) return new AbortController().signal;
  // The grain's object reads the token itself, so there must be nothing in it that was not looked at.
  expect(!isPlain(second[0]) || Object.keys(second[0]).every((key) => key === 'bytes' || key === 'foreign'));
  return AbortSignal.abort(readAside(wireValueOf(second[0]), codec, "A signal's reason"));
}

/** Throws NOT_COPYABLE, or what a class's `decode` throws. Without `tokens`, the value must be data alone. */
export function readValue(value: WireValue, codec: CodecOptions, tokens?: Tokens): unknown {
  if (isPrimitive(value)) return value;
  if (Array.isArray(value)) return [...value];
  const { bytes, foreign } = value as Copy;
  vet(sourceOf(bytes), 0, bytes.length, foreign as ArrayBuffer[] | undefined);
  return decodeCopy(value as Copy, codec, {
    importValue(token) {
      if (tokens) return standInFor(token, codec, tokens);
      throw new GrainmillError(
        'NOT_COPYABLE',
        'A client can pass a reference only as an argument of a call.',
      );
    },
  });
}

/** For a small value that goes beside the arguments. */
export function readAside(value: WireValue, codec: CodecOptions, what: string): unknown {
  const { bytes, foreign } = Object(value) as Partial<Copy>;
  if (foreign || (bytes?.length ?? (Array.isArray(value) ? value.length : 0)) > MOST_ASIDE_BYTES)
    throw new GrainmillError(
      'NOT_COPYABLE',
      `${what} from a client must be plain data of up to ${MOST_ASIDE_BYTES} bytes.`,
    );
  return readValue(value, codec);
}
