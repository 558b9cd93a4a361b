// The calling end of one socket. It takes calls before the socket has opened, and holds their frames until then. So a
// call that is given up meanwhile is known not to have run, and one that was out when the socket closed may have.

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
  /** Until it opens. A call's frame is kept under its id. */
  #held: Map<unknown, Packet> | undefined = new Map();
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
    const [kind, id] = frame;
    const packet = encodeFrame(frame, this.#mostBytes);
    if (!this.#held) this.#writer?.add(packet);
    else if (kind === 'cancel' && this.#held.delete(id))
      queueMicrotask(() => this.forwarder.bounce(id as number));
    else this.#held.set(kind === 'call' ? id : frame, keep(packet));
  }

  open(socket: Socket): void {
    this.#writer = new FrameWriter((message) => socket.send(message));
    for (const packet of this.#held?.values() ?? []) this.#writer.add(packet);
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
