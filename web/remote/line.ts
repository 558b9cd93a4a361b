// The calling end of one socket. It takes calls before the socket has opened, and holds their frames until then.

import { GrainmillError } from '../base/error.js';
import { keep } from '../calls/transport.js';
import { decode } from '../codec/index.js';
import type { Packet } from '../protocol/header.js';
import { Forwarder } from './forwarder.js';
import type { Link, LinkThread } from './link.js';
import { ALL_INLINE, encodeFrame, FrameWriter, readFrames, type Socket } from './socket.js';

export const disconnected = (call: string) =>
  new GrainmillError(
    'DISCONNECTED',
    `Call to ${call} failed: the connection was lost after it had left. It may have run; call again if that is safe.`,
  );

export class Line implements Link {
  readonly peer = '';
  readonly forwarder: Forwarder;
  readonly #thread: LinkThread;
  readonly #mostBytes: number;
  readonly #handlers: Record<string, (...parts: never) => void>;
  /** Until it opens. */
  #held: Packet[] | undefined = [];
  #writer: FrameWriter | undefined;

  /** `ownHandlers` take the frames that are not a forwarder's. */
  constructor(thread: LinkThread, mostBytes: number, ownHandlers: object) {
    this.forwarder = new Forwarder(this, thread);
    this.#thread = thread;
    this.#mostBytes = mostBytes;
    this.#handlers = { ...ownHandlers, ...this.forwarder.handlers };
  }

  get isOpen(): boolean {
    return this.#writer !== undefined;
  }

  send(...frame: [kind: string, ...parts: unknown[]]): void {
    const packet = encodeFrame(frame, this.#mostBytes);
    if (this.#held) this.#held.push(keep(packet));
    else this.#writer?.add(packet);
  }

  open(socket: Socket): void {
    this.#writer = new FrameWriter((message) => socket.send(message));
    for (const packet of this.#held ?? []) this.#writer.add(packet);
    this.#held = undefined;
  }

  /** Throws if the message is not made of frames. */
  receive(data: unknown): void {
    readFrames(data, (source, start) => {
      const [kind, ...parts] = decode(source, start, ALL_INLINE) as [string, ...unknown[]];
      try {
        this.#handlers[kind]?.(...(parts as never));
      } catch (error) {
        this.#thread.reportError('An observer threw', [], error);
      }
    });
  }

  /** Fails the calls that are held or out, and ends the observers that they have carried. */
  end(errorOf: (call: string) => Error = disconnected): void {
    this.#held = this.#writer = undefined;
    this.forwarder.end(errorOf);
  }
}
