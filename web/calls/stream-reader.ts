import { Fifo } from '../base/fifo.js';
import { allowProxies, unproxied } from '../base/proxied.js';

/** The producer runs at most this many items ahead of the consumer. */
export const STREAM_AHEAD = 16;

type Step = IteratorResult<unknown>;

export interface StreamSource {
  consumed(items: number): void;
  /** True begins the wait for one item afresh. */
  setWaiting(isWaiting: boolean): void;
  close(): void;
}

/** The caller's end of a stream. */
export class StreamReader implements AsyncIterableIterator<unknown> {
  readonly #source: StreamSource;
  #items = new Fifo<unknown>();
  readonly #waiting = new Fifo<(step: Step | Promise<Step>) => void>();
  /** Set once the producer has ended. It gives the last step: the returned value, or the error. */
  #ending: (() => Promise<Step>) | undefined;
  #consumed = 0;

  constructor(source: StreamSource) {
    this.#source = source;
    allowProxies(this);
  }

  /** The functions that feed a reader, which its user must not see. */
  static feed(reader: StreamReader) {
    // In a grain, items that came before an abort may still be queued as turns.
    let isDiscarded = false;
    return {
      push(item: unknown): void {
        if (isDiscarded || reader.#ending) return;
        reader.#items.push(item);
        reader.#serve();
        reader.#source.setWaiting(reader.#waiting.length > 0);
      },
      end: (value: unknown) => reader.#end(async () => ({ done: true, value })),
      fail: (error: unknown) => reader.#end(() => Promise.reject(error)),
      discard(): void {
        isDiscarded = true;
        reader.#items = new Fifo();
      },
    };
  }

  #end(ending: () => Promise<Step>): void {
    this.#ending ??= ending;
    this.#serve();
  }

  #serve(): void {
    while (this.#waiting.length > 0) {
      if (this.#items.length > 0) {
        this.#waiting.shift()?.({ done: false, value: this.#items.shift() });
        if (++this.#consumed % (STREAM_AHEAD / 2) === 0) this.#source.consumed(this.#consumed);
      } else if (this.#ending) {
        this.#waiting.shift()?.(this.#ending());
        this.#ending = ended;
      } else {
        return;
      }
    }
  }

  next(): Promise<Step> {
    const reader = unproxied(this);
    return new Promise((resolve) => {
      reader.#waiting.push(resolve);
      reader.#serve();
      if (reader.#waiting.length === 1) reader.#source.setWaiting(true);
    });
  }

  async return(value?: unknown): Promise<Step> {
    const reader = unproxied(this);
    reader.#items = new Fifo();
    reader.#ending = ended;
    reader.#serve();
    reader.#source.close();
    return { done: true, value };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}

const ended = async (): Promise<Step> => ({ done: true, value: undefined });
