// Everything that the page and its workers say to each other outside the region.

import { watchAbort } from '../base/abort-listeners.js';
import type { Port } from '../platform/platform.js';
import type { Batch } from './batch.js';
import type { Manifest } from './manifest.js';
import type { Settings } from './settings.js';

export const PAGE_ID = 0;

export interface Boot {
  workerId: number;
  settings: Settings;
  module: WebAssembly.Module;
  /** Missing where the page is not isolated: the worker then makes its own. */
  memory: WebAssembly.Memory | undefined;
  /** The worker holds this Web Lock for as long as it lives. */
  lock: string;
  clock: ClockReading;
  /** The worker's end of the channel for `Control`. */
  control: Port;
}

/** The page's `timeOrigin` and `wallOrigin`, so that every worker can report on the page's clock. */
export type ClockReading = [timeOrigin: number, wallOrigin: number];

export interface Totals {
  arrived: number;
  completed: number;
  enqueued: number;
  migrations: number;
}

/** What a page that is not isolated cannot read from the region itself. */
export interface RegionReport {
  usedBytes: number;
  totals: Totals;
  activations: number;
}

/** A call that has been out for a while: `from` is serving `fromMethod`, and calls `to`. */
export interface Wait {
  from: string;
  fromMethod: string;
  to: string;
  toMethod: string;
  isQueued: boolean;
  /** `from` has taken calls from its mailbox that cannot start, and which their callers see as started. */
  keepsCalls?: boolean;
}

/** Grains that wait for each other, and the sentence that says how. */
export interface Cycle {
  grains: string[];
  story: string;
}

/** What a worker would lose if it ended now. */
export interface Unfinished {
  /** Those with a write under way, or an `onDeactivate` that has not ended. */
  grains: string[];
  isWriting: boolean;
}

/** What makes activations load their state again. `grains` are labels. */
export type StorageChange =
  [kind: 'cleared', epoch: string] | [kind: 'imported', revision: string, grains: string[]];

export interface CarriedState {
  bytes: Uint8Array;
  foreign: unknown[] | undefined;
  /** Of what was stored then, and the version of the grain's code. */
  revision: string | undefined;
  version: number | undefined;
}

export type StopStage = 'draining' | 'deactivating';

/** What the page calls on a worker, through Comlink, on a channel of their own. It keeps no order with posts. */
export interface Control {
  connect(workerId: number, port: Port): void;
  forget(lostWorkerId: number): void;
  setCycles(cycles: Cycle[]): void;
  unfinished(): Unfinished;
  // Only where the page is not isolated.
  inspect(): RegionReport | undefined;
}

/** One-way messages, by topic. */
export interface Posts {
  // From a worker to the page. `hosted` is a worker's first word, and it is told nothing before.
  hosted: Manifest;
  invalid: string;
  booted: { error: unknown } | null;
  locked: null;
  closing: null;
  pong: null;
  /** An encoded `Diagnostic`, and what it is about if it should not be repeated. */
  diagnostic: [bytes: Uint8Array, subject: string | undefined];
  waits: Wait[];
  /** Trace records, where the page cannot read the ring. */
  traced: [records: unknown[], dropped: number];
  /** A reminder is due then, on the wall clock. */
  due: number;
  /** An origin grain's type and key as JSON, and whether this worker now has its lock. */
  hosting: [grain: string, isHosted: boolean];
  // From the page to a worker.
  storage: StorageChange;
  /** The page is about to be frozen, so its origin grains should go to other tabs. */
  letGo: null;
  boot: Boot;
  /** 'draining' stops timers; 'deactivating' also ends each activation once it has no calls. */
  stop: StopStage;
  tracing: [isOn: boolean, clock: ClockReading];
  ping: null;
  // Between any two threads: see transport/out-of-band.ts.
  fetch: number;
  /** A payload that is only bytes and text, and so cannot fail to arrive. */
  text: [payloadId: number, bytes: Uint8Array | string, foreign: unknown[]];
  discard: number;
  label: number;
  payload: { bytes: Uint8Array; foreign: unknown[] | undefined } | string;
  // Only under a dev server: see page/hot-swap.ts.
  replaced: null;
  replacing: null;
  carried: [label: string, state: CarriedState | undefined];
  bring: string;
  // Only where the page is not isolated.
  /** The grains that have become active, or have stopped being so. */
  activations: Map<string, boolean>;
  batch: Batch;
}

// Posts use the worker's own port, which in Firefox and WebKit is three to seven times as fast as a channel.
// The app may use it too, so they are marked. Comlink ignores them.
const MARK = 'grainmill';

type Handlers = { [T in keyof Posts]?: (body: Posts[T]) => void };
type Topics = Record<string, ((body: never) => void)[] | undefined>;

/** A port gets one listener, since the browser's way to each costs as much as a small call. */
const listeners = new WeakMap<Port, { topics: Topics; users: number; onMessage(event: Event): void }>();

export function post<T extends keyof Posts>(
  port: Port,
  topic: T,
  body: Posts[T],
  transfer?: Transferable[],
): void {
  port.postMessage([MARK, topic, body], transfer);
}

function listenTo(port: Port) {
  const topics: Topics = Object.create(null);
  const onMessage = (event: Event) => {
    const { data } = event as MessageEvent;
    const handlers = data?.[0] === MARK ? topics[data[1]] : undefined;
    for (let index = 0; handlers && index < handlers.length; index++) handlers[index]?.(data[2] as never);
  };
  const listener = { topics, users: 0, onMessage };
  port.addEventListener('message', onMessage);
  listeners.set(port, listener);
  return listener;
}

export function listen(port: Port, handlers: Handlers, { signal }: { signal?: AbortSignal } = {}): void {
  if (signal?.aborted) return;
  const listener = listeners.get(port) ?? listenTo(port);
  const { topics } = listener;
  const entries = Object.entries(handlers);
  for (const [topic, handler] of entries) topics[topic] = [...(topics[topic] ?? []), handler];
  listener.users++;
  if (!signal) return;
  watchAbort(signal, () => {
    for (const [topic, handler] of entries) topics[topic] = topics[topic]?.filter((each) => each !== handler);
    if (--listener.users > 0) return;
    port.removeEventListener('message', listener.onMessage);
    listeners.delete(port);
  });
}
