// What the page and its one worker post to each other where they share no memory.

import type { Source } from '../codec/index.js';
import type { Packet } from '../core/index.js';

/** What the page asks of the worker. The worker's frames carry a message's kind instead. */
export const SEND = 0;
export const CANCEL = 1;
export const ABORT = 2;
export const CONSUME = 3;
export const NOTIFY = 4;
/** The page has read another CREDIT_NOTICES notices. */
export const CREDIT = 5;
export const CREDIT_NOTICES = 256;

const FRAME_WORDS = 6;
/** A batch this large goes at once, so that neither side has to copy a huge one. */
const MOST_FRAMES = 2048;
const MOST_BYTES = 1 << 20;

export interface Batch {
  /** Per frame: what, id, flags, two more numbers, and the payload's length. */
  frames: Int32Array;
  payloads: Uint8Array;
  /** One for each SEND. */
  keys: string[];
}

export class BatchWriter {
  readonly #post: (batch: Batch) => void;
  #frames: number[] = [];
  #keys: string[] = [];
  #payloads = new Uint8Array(1024);
  #length = 0;

  constructor(post: (batch: Batch) => void) {
    this.#post = post;
  }

  get isEmpty(): boolean {
    return this.#frames.length === 0;
  }

  add(what: number, id: number, flags: number, a: number, b: number, packet: Packet, key?: string): void {
    const end = this.#length + packet.length;
    if (end > this.#payloads.length) {
      const larger = new Uint8Array(end * 2);
      larger.set(this.#payloads);
      this.#payloads = larger;
    }
    this.#payloads.set(packet.bytes.subarray(0, packet.length), this.#length);
    this.#length = end;
    this.#frames.push(what, id, flags, a, b, packet.length);
    if (key !== undefined) this.#keys.push(key);
    if (end >= MOST_BYTES || this.#frames.length >= MOST_FRAMES * FRAME_WORDS) this.flush();
  }

  flush(): void {
    if (this.isEmpty) return;
    const frames = new Int32Array(this.#frames);
    const batch = {
      frames,
      payloads: this.#payloads.slice(0, this.#length),
      keys: this.#keys,
    };
    this.#frames = [];
    this.#keys = [];
    this.#length = 0;
    this.#post(batch);
  }
}

export class BatchReader implements Source {
  readonly bytes: Uint8Array;
  readonly view: DataView;
  /** Where the current frame's payload starts. */
  offset = 0;
  readonly #frames: Int32Array;
  #at = 0;

  constructor({ frames, payloads }: Batch) {
    this.#frames = frames;
    this.bytes = payloads;
    this.view = new DataView(payloads.buffer);
  }

  get isDone(): boolean {
    return this.#at === this.#frames.length;
  }

  /** Of the current frame. */
  word(index: 0 | 1 | 2 | 3 | 4): number {
    return this.#frames[this.#at + index] as number;
  }

  get length(): number {
    return this.#frames[this.#at + FRAME_WORDS - 1] as number;
  }

  advance(): void {
    this.offset += this.length;
    this.#at += FRAME_WORDS;
  }
}
