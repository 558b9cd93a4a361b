// Frames over a WebSocket: between a client and its server, and between a server's objects. A message is some frames,
// each as its length in four bytes and then its value in the codec's format. A change of either needs a new VERSION.

import { copyBytes } from '../base/bytes.js';
import { GrainmillError } from '../base/error.js';
import { isObject } from '../base/options.js';
import {
  type CodecOptions,
  type Copy,
  decodeCopy,
  encode,
  isSafeToPost,
  type Source,
} from '../codec/index.js';
import { nameOf, notCopyable, type Step } from '../codec/refusal.js';
import type { Packet } from '../protocol/header.js';

export const VERSION = 1;
export const MOST_CLIENT_FRAME_BYTES = 4 * 2 ** 20;
/** Cloudflare takes messages of up to 32 MiB. */
export const MOST_SERVER_FRAME_BYTES = 16 * 2 ** 20;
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
  welcome: [rules: MethodRules, serverTime: number];
  /** The last frame of a connection that the server ends. */
  refused: [code: GrainmillError['code'], message: string];
  mark: [mark: string];
  /** The live values of this grain must run again. */
  changed: [grain: string];
}

/** Stands for a grain in the frames of calls, and names its object. */
export const nameOfGrain = (type: string, key: string): string => JSON.stringify([type, key]);

/** A socket carries only bytes, so no string or buffer is too long to be written into them. */
export const ALL_INLINE: CodecOptions = { longestInline: Infinity };

/** The steps from a value to one of its parts. */
function pathTo(part: unknown, value: unknown, seen = new Set<unknown>()): Step[] | undefined {
  if (value === part) return [];
  if (!isObject(value) || seen.has(value) || ArrayBuffer.isView(value)) return undefined;
  seen.add(value);
  const isMap = value instanceof Map;
  for (const [key, item] of isMap ? value : Object.entries(value instanceof Set ? [...value] : value)) {
    const rest = pathTo(part, item, seen);
    if (rest) return [isMap ? [key] : key, ...rest];
  }
  return undefined;
}

/** Throws NOT_COPYABLE for a value in a frame that holds something of the browser's own, such as a Blob. */
function checkLeaves(value: unknown, root: string): void {
  const leaf = (value as Copy | undefined)?.foreign?.find((each) => !isSafeToPost(each));
  if (!leaf) return;
  const whole = decodeCopy(value as Copy, {}, { importValue() {}, noteInstance() {} });
  const problem = `is a ${nameOf(leaf)}, which cannot go over a connection. Send its bytes or its data.`;
  throw notCopyable([root, ...(pathTo(leaf, whole) ?? [])], problem);
}

/** Valid until the next `encode`. Throws NOT_COPYABLE. */
export function encodeFrame(frame: readonly unknown[], mostBytes: number): Packet {
  for (const part of frame)
    checkLeaves(part, frame[0] === 'call' ? 'arguments' : frame[0] === 'reply' ? 'result' : 'value');
  const encoded = encode(frame, 'arguments', ALL_INLINE);
  if (encoded.length <= mostBytes) return encoded;
  throw new GrainmillError(
    'NOT_COPYABLE',
    `a value of ${encoded.length} bytes is more than the ${mostBytes} that a connection carries at once. Send it in parts.`,
  );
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

  /** `flushSoon` is called for the first frame of each message. */
  constructor(send: Socket['send'], flushSoon = () => queueMicrotask(() => this.flush())) {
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
