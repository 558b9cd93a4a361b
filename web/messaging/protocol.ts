// Everything that the page and its workers say to each other outside the region.

import type { Batch } from './batch.js';

/** How a request is admitted. */
export const ORDINARY = 0;
export const READ_ONLY = 1;
export const FREE = 2;
export type Access = typeof ORDINARY | typeof READ_ONLY | typeof FREE;

/** The index of a method that is not on the class's prototype: its name travels in the envelope. */
export const BY_NAME = 0xffff;
export const PAGE_ID = 0;

export interface MethodInfo {
  name: string;
  index: number;
  access: Access;
  isStream: boolean;
}

export interface TypeManifest {
  name: string;
  schedulerName: string;
  trait: number;
  maxQueuedCalls: number;
  /** The access of a method that is not listed. */
  access: Access;
  /** Whether `mayInterleave` may free a call that its method does not. */
  asks: boolean;
  methods: MethodInfo[];
}

/** What `host` was given. Every worker of a runtime must report the same. */
export interface Manifest {
  grains: TypeManifest[];
  tasks: MethodInfo[];
}

export interface SchedulerSettings {
  name: string;
  quantumMs: number;
  longTurnMs: number;
  turnLimitMs: number;
}

/** The same for every thread of a runtime. */
export interface Settings {
  name: string;
  memoryBytes: number;
  callTimeoutMs: number;
  schedulers: SchedulerSettings[];
  isolated: boolean;
  /** The page's, so that every worker can report on the page's clock. */
  timeOrigin: number;
}

export interface Boot {
  workerId: number;
  settings: Settings;
  module: WebAssembly.Module;
  /** Missing where the page is not isolated: the worker then makes its own. */
  memory: WebAssembly.Memory | undefined;
  /** The worker holds this Web Lock for as long as it lives. */
  lock: string;
}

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
}

/** Grains that wait for each other, and the sentence that says how. */
export interface Cycle {
  grains: string[];
  story: string;
}

/** What the page calls on a worker, through Comlink. */
export interface Control {
  boot(boot: Boot): void;
  connect(workerId: number, port: MessagePort): void;
  forget(lostWorkerId: number): void;
  setCycles(cycles: Cycle[]): void;
  /** 'draining' stops timers; 'deactivating' also ends each activation once it has no calls. */
  stop(stage: 'draining' | 'deactivating'): void;
  // Only where the page is not isolated.
  inspect(): RegionReport | undefined;
  setTracing(tracing: boolean): void;
}

/** One-way messages, by topic. */
export interface Posts {
  // From a worker to the page. `hosted` is a worker's first word, and it is told nothing before.
  hosted: Manifest;
  invalid: string;
  locked: null;
  closing: null;
  pong: null;
  /** An encoded `Diagnostic`, and what it is about if it should not be repeated. */
  diagnostic: [bytes: Uint8Array, subject: string | undefined];
  waits: Wait[];
  /** Trace records, where the page cannot read the ring. */
  traced: [records: unknown[], dropped: number];
  // Between any two threads: see parcels.ts.
  fetch: number;
  label: number;
  parcel: { bytes: Uint8Array; foreign: unknown[] | undefined } | string;
  // Only where the page is not isolated.
  ping: null;
  /** The grains that have become active, or have stopped being so. */
  census: Map<string, boolean>;
  batch: Batch;
}

export interface Port {
  postMessage(message: unknown, transfer: Transferable[]): void;
  addEventListener(type: string, listener: (event: Event) => void, options?: AddEventListenerOptions): void;
}

// The app and Comlink use the same ports.
const MARK = 'grainmill';

export function post<T extends keyof Posts>(
  port: Port,
  topic: T,
  body: Posts[T],
  transfer: Transferable[] = [],
): void {
  port.postMessage([MARK, topic, body], transfer);
}

export function listen(
  port: Port,
  handlers: { [T in keyof Posts]?: (body: Posts[T]) => void },
  options?: AddEventListenerOptions,
): void {
  const listener = (event: Event) => {
    const { data } = event as MessageEvent;
    if (data?.[0] === MARK) handlers[data[1] as keyof Posts]?.(data[2] as never);
  };
  port.addEventListener('message', listener, options);
}
