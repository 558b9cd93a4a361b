// A page's workers end with it, so a write that is still on its way to one would be lost, where a plain IndexedDB write
// is kept. So the page counts its calls to persistent grains, and while it is ending it blocks until they have settled.

import { aFunction, checkValue } from '../../base/options.js';
import { cannotAssume } from '../../calls/call-errors.js';
import type { UnsavedCalls } from '../../calls/thread.js';
import type { Live, LiveState } from '../../live/live-store.js';
import type { PageEndpoint } from '../pool/page-endpoint.js';

/** In all, however many listeners make calls. */
const MOST_WAIT_MS = 250;
/** Without isolation a page that blocks hears no reply, and can only give its worker this long. */
const BLIND_WAIT_MS = 150;

type Listener = (state: LiveState<number>) => void;

/** Behind `runtime.unsaved`. Listeners hear of it in a microtask, and so never within a call. */
export class LiveCount {
  readonly live: Live<number>;
  readonly #subscriptions = new Set<{ listener: Listener; seen: LiveState<number> }>();
  #count = 0;
  #state: LiveState<number> = { status: 'ready', value: 0 };
  #isDue = false;

  constructor() {
    const read = () => this.#read();
    this.live = {
      get current() {
        return read();
      },
      assume: cannotAssume,
      subscribe: (listener) => {
        checkValue("subscribe's listener", listener, aFunction);
        const subscription = { listener, seen: read() };
        listener(subscription.seen);
        this.#subscriptions.add(subscription);
        this.add(0);
        return () => void this.#subscriptions.delete(subscription);
      },
    };
  }

  #read(): LiveState<number> {
    if (this.#state.value !== this.#count) this.#state = { status: 'ready', value: this.#count };
    return this.#state;
  }

  add(change: number): void {
    this.#count += change;
    if (this.#isDue || this.#subscriptions.size === 0) return;
    this.#isDue = true;
    // One microtask each, so that a listener that throws keeps no other from hearing.
    queueMicrotask(() => {
      this.#isDue = false;
    });
    for (const each of this.#subscriptions)
      queueMicrotask(() => {
        if (each.seen === this.#read() || !this.#subscriptions.has(each)) return;
        each.seen = this.#read();
        each.listener(each.seen);
      });
  }
}

export class Unsaved implements UnsavedCalls {
  /** After a hot reload, the first runtime's. */
  count = new LiveCount();
  readonly #endpoint: PageEndpoint;
  #sent = 0;
  /** Undefined unless the page is ending. */
  #leftMs: number | undefined;
  /** Whether a call has been made since the last wait. */
  #hasNew = false;

  constructor(endpoint: PageEndpoint) {
    const { platform, types, ending } = endpoint;
    this.#endpoint = endpoint;
    if (!types.some(({ persists }) => persists)) return;
    endpoint.caller.unsaved = this;
    platform.onEnding?.((isEnding) => {
      this.#leftMs = isEnding ? MOST_WAIT_MS : undefined;
      this.#wait();
    }, ending.signal);
  }

  noteFiltered(change: 1 | -1): void {
    this.count.add(change);
  }

  noteSent(change: 1 | -1): void {
    this.count.add(change);
    this.#sent += change;
    if (change < 0 || this.#leftMs === undefined || this.#hasNew) return;
    // The call is from a listener that came after ours. A microtask runs as soon as that has returned.
    this.#hasNew = true;
    queueMicrotask(() => this.#wait());
  }

  #wait(): void {
    this.#hasNew = false;
    if (this.#leftMs === undefined) return;
    const endpoint = this.#endpoint;
    const { platform, settings, transport } = endpoint;
    const began = platform.timers.now();
    const end = began + Math.min(this.#leftMs, settings.isolated ? Infinity : BLIND_WAIT_MS);
    for (const { payloadId, handle, target } of endpoint.caller.sent.values()) {
      if (payloadId === undefined || !target.type.persists) continue;
      const server = transport.serverOf?.(handle, target);
      if (server) endpoint.outOfBand.sendAhead(server, payloadId);
    }
    while (this.#sent > 0 && !endpoint.isClosed && platform.timers.now() < end) {
      transport.flush?.();
      endpoint.step();
    }
    this.#leftMs -= platform.timers.now() - began;
  }
}
