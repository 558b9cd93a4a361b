// A stream runs some items ahead of its reader. If those are large, they alone would pass what a client may leave
// unread. So a stream to a client also pauses after so many bytes, until the client shows that it has them.

import { STREAM_AHEAD } from '../../calls/stream-reader.js';

export class StreamLead {
  readonly #mostBytes: number;
  #sent = 0;
  #consumed = 0;
  /** Sent since the client was last heard from. */
  #bytes = 0;

  constructor(mostBytes: number) {
    this.#mostBytes = mostBytes;
  }

  /** What the stream is told that its reader has taken. It pauses when it is too far ahead of that. */
  get consumed(): number {
    return this.#bytes < this.#mostBytes ? this.#consumed : this.#sent - STREAM_AHEAD;
  }

  /** True if the stream must now pause. */
  noteItem(bytes: number): boolean {
    const wasRunning = this.#bytes < this.#mostBytes;
    this.#sent++;
    this.#bytes += bytes;
    return wasRunning && this.#bytes >= this.#mostBytes;
  }

  noteConsumed(items: number): void {
    this.#consumed = Math.max(this.#consumed, items);
    this.#bytes = 0;
  }
}
