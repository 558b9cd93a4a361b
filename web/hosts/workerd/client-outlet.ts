// All that a gateway sends to one client. The engine takes whatever is sent, and does not say how much of it waits. So
// now and then a mark goes along, which the client sends back, and which it cannot know without having read that far.

import type { Packet } from '../../protocol/header.js';
import type { FrameOf, ToForwarder } from '../../remote/frames.js';
import { encodeFrame, FrameWriter, type ToClient } from '../../remote/socket.js';
import type { Attachment, ClientSocket, ObjectHost } from './engine.js';

/** How many marks it takes to reach the limit. */
const MARKS = 32;

export class ClientOutlet {
  readonly #host: ObjectHost;
  readonly #socket: ClientSocket;
  readonly #attachment: Attachment;
  readonly #writer: FrameWriter;
  readonly #onOverflow: () => void;
  #unmarked: number;
  #isClosed = false;

  /** After a hibernation, what was sent since the last mark is not known, and is taken to be the most that it can be. */
  constructor(host: ObjectHost, socket: ClientSocket, attachment: Attachment, onOverflow: () => void) {
    this.#host = host;
    this.#socket = socket;
    this.#attachment = attachment;
    this.#writer = new FrameWriter((message) => socket.send(message));
    this.#onOverflow = onOverflow;
    this.#unmarked = attachment.context ? this.#markBytes : 0;
  }

  get #markBytes(): number {
    return this.#host.app.limits.unreadBytes / MARKS;
  }

  send(...frame: FrameOf<ToForwarder & ToClient>): void {
    this.pass(encodeFrame(frame, Infinity));
  }

  /** For a frame that is encoded already. */
  pass(packet: Packet, start = 0): void {
    if (this.#isClosed) return;
    this.#writer.add(packet, start);
    this.#unmarked += packet.length;
    if (this.#unmarked < this.#markBytes) return;
    const { marks } = this.#attachment;
    if (marks.reduce((sum, [, bytes]) => sum + bytes, 0) >= this.#host.app.limits.unreadBytes) {
      this.#onOverflow();
      return;
    }
    const mark = this.#host.platform.randomId();
    marks.push([mark, this.#unmarked]);
    this.#unmarked = 0;
    this.#socket.save(this.#attachment);
    this.send('mark', mark);
  }

  noteRead(mark: string): void {
    const { marks } = this.#attachment;
    const read = marks.splice(0, marks.findIndex(([each]) => each === mark) + 1);
    if (read.length > 0) this.#socket.save(this.#attachment);
  }

  close(refusal?: ToClient['refused']): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    if (refusal) this.#writer.add(encodeFrame(['refused', ...refusal], Infinity));
    this.#writer.flush();
    // The engine goes on delivering what the client sends until it has closed its end too.
    this.#socket.save({ ...this.#attachment, context: undefined });
    this.#socket.close();
  }
}
