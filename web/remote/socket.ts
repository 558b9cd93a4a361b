// Frames over a WebSocket: between a client and its server, and between a server's objects. A message is some frames,
// each as its length in four bytes and then its value in the codec's format. A change of either needs a new VERSION.

import { copyBytes } from '../base/bytes.js';
import { GrainmillError } from '../base/error.js';
import { type CodecOptions, encode, isSafeToPost, type Source } from '../codec/index.js';
import { nameOf } from '../codec/refusal.js';
import type { Packet } from '../protocol/header.js';

export const VERSION = 1;
export const MOST_CLIENT_FRAME_BYTES = 4 * 2 ** 20;
/** For a result, an item, an error, or the arguments of a grain's call. */
const MOST_VALUE_BYTES = 16 * 2 ** 20;
/** It leaves room around the longest value. Cloudflare takes messages of up to 32 MiB. */
export const MOST_SERVER_FRAME_BYTES = 24 * 2 ** 20;
/** A message leaves once it is this long. */
export const FULL_MESSAGE_BYTES = 65_536;
/** Text messages. The engine answers one with the other without waking anything. */
export const PING = 'ping';
export const PONG = 'pong';

export interface Socket {
  /** Does nothing once it is closed. */
  send(message: Uint8Array<ArrayBuffer> | string): void;
  close(): void;
}

export interface SocketListener {
  /** An ArrayBuffer or a string. */
  onMessage(data: unknown): void;
  onClosed(): void;
}

/** Rejects if the socket does not open. The listener hears nothing before the socket has been sent something. */
export type Dial = (listener: SocketListener) => Promise<Socket>;

/** How often a client sends one transaction. */
export const MOST_RUNS = 10;
/** Ends a type's name in a reference that a client passes, so that it cannot be taken for a browser's grain of that name. */
export const ON_SERVER = ' (on a server)';

/** By `nameOfMethod`, the exposed methods whose calls a client must not send like any other. */
export type MethodRules = Record<string, 'transaction' | 'overtakes'>;
export const nameOfMethod = (type: string, method: string): string => `${type}.${method}`;

/** What a client and its gateway say beside the frames of calls. */
export interface ToGateway {
  hello: [version: number, token: string | undefined];
  /** The client has read this mark, and so all before it. */
  read: [mark: string];
  /** The client has the result of this transaction. */
  forget: [grain: string, id: string];
}

export interface ToClient {
  /** `expiresAt` is on the server's clock too, and may be Infinity. */
  welcome: [rules: MethodRules, serverTime: number, expiresAt: number];
  /** The last frame of a connection that the server ends. */
  refused: [code: GrainmillError['code'], message: string];
  mark: [mark: string];
  /** This stream has sent much, and waits for a `consume` as the sign that all of it has arrived. */
  paused: [id: number];
  /** The live values of this grain must run again. */
  changed: [grain: string];
}

/** Stands for a grain in the frames of calls, and names its object. */
export const nameOfGrain = (type: string, key: string): string => JSON.stringify([type, key]);

const tooLong = (what: string, bytes: number, mostBytes: number) =>
  new GrainmillError(
    'NOT_COPYABLE',
    `${what} of ${bytes} bytes is more than the ${mostBytes} that a connection carries at once. Send it in parts.`,
  );

/**
 * A socket carries only bytes. Clients and servers encode every value with these options, so what could not travel is
 * refused where it is first copied: with its path, and in a transaction before the commit.
 */
export const ALL_INLINE: CodecOptions = {
  longestInline: Infinity,
  wire: {
    problemWith: (leaf) =>
      isSafeToPost(leaf)
        ? undefined
        : `is a ${nameOf(leaf)}, which a server can neither store nor carry over a connection. Use its bytes or its data.`,
    checkLength(bytes, root) {
      if (bytes > MOST_VALUE_BYTES && /^(arguments|result|item|error)$/.test(root))
        throw tooLong(root === 'arguments' ? 'a call' : `the ${root}`, bytes, MOST_VALUE_BYTES);
    },
  },
};

const FRAME_OPTIONS: CodecOptions = { longestInline: Infinity };

/** Valid until the next `encode`. Throws NOT_COPYABLE. */
export function encodeFrame(frame: readonly unknown[], mostBytes: number): Packet {
  const encoded = encode(frame, 'arguments', FRAME_OPTIONS);
  if (encoded.length > mostBytes) throw tooLong('a value', encoded.length, mostBytes);
  return encoded;
}

/** Gives `read` each frame's place. Throws if the message is not made of frames. */
export function readFrames(data: unknown, read: (source: Source, start: number, end: number) => void): void {
  const view = new DataView(data as ArrayBuffer);
  const source = { view, bytes: new Uint8Array(view.buffer) };
  for (let start = 4; start - 4 < view.byteLength; ) {
    const end = start + view.getUint32(start - 4, true);
    if (end > view.byteLength) throw new RangeError('A frame is cut short.');
    read(source, start, end);
    start = end + 4;
  }
}

/** Gathers the frames for one socket into messages. */
export class FrameWriter {
  readonly #send: Socket['send'];
  readonly #flushSoon: () => void;
  #bytes = new Uint8Array(256);
  #length = 0;

  /** `flushSoon` is called for the first frame of each message. In workerd, `queueMicrotask` costs far more than a promise. */
  constructor(
    send: Socket['send'],
    flushSoon: () => void = () => void Promise.resolve().then(() => this.flush()),
  ) {
    this.#send = send;
    this.#flushSoon = flushSoon;
  }

  add({ bytes, length }: Packet, start = 0): void {
    const at = this.#length;
    this.#length += 4 + length;
    if (this.#length > this.#bytes.length) {
      const earlier = this.#bytes;
      this.#bytes = new Uint8Array(this.#length + at);
      this.#bytes.set(earlier.subarray(0, at));
    }
    for (let index = 0; index < 4; index++) this.#bytes[at + index] = length >> (8 * index);
    copyBytes(bytes, start, length, this.#bytes, at + 4);
    if (this.#length >= FULL_MESSAGE_BYTES) this.flush();
    else if (at === 0) this.#flushSoon();
  }

  flush(): void {
    if (this.#length === 0) return;
    const message = this.#bytes.slice(0, this.#length);
    this.#length = 0;
    // A server has thousands of writers, and most are idle.
    if (this.#bytes.length > 8192) this.#bytes = new Uint8Array(256);
    this.#send(message);
  }
}
