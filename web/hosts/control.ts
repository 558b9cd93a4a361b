// Everything that the page and its workers say to each other outside the region.

import type { Copy } from '../codec/index.js';
import type { Port } from '../platform/platform.js';
import type { Cycle, Pulse, Unfinished, Wait } from '../protocol/diagnostic.js';
import type { Manifest } from '../protocol/manifest.js';
import { postsOf } from '../protocol/posts.js';
import type { Erasures, Settings, StopStage } from '../protocol/settings.js';
import type { RowChange } from '../storage/table-types.js';
import type { StorageChange } from '../storage/types.js';
import type { TraceEvent, TraceRecord } from '../trace/types.js';
import type { Batch } from './batch.js';
import type { ClockReading } from './platform.js';
import type { ComingChange } from './storage-news.js';

/** The core's code, and the memory that it works on. */
export interface Region {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
}

export interface Boot {
  workerId: number;
  settings: Settings;
  /** Missing where the page is not isolated: the worker then has plain mailboxes, and runs no Wasm. */
  region: Region | undefined;
  /** The worker holds this Web Lock for as long as it lives. */
  lock: string;
  /** The page's, so that every worker can report on the page's clock. */
  clock: ClockReading;
}

export interface Totals {
  arrived: number;
  completed: number;
  enqueued: number;
  migrations: number;
}

/** What a page that is not isolated must ask its worker for. */
export interface Report extends Omit<Totals, 'migrations'> {
  usedBytes: number;
  activations: number;
}

export interface CarriedState extends Copy {
  /** The revision of the grain's stored record when it left, and the version of its code. */
  revision: string | undefined;
  version: number | undefined;
  /** What it had changed in its tables and not saved. */
  rows: RowChange[] | undefined;
}

/** What the page can ask a worker, and what it gets. */
export interface Answers {
  nothing: undefined;
  unfinished: Unfinished | undefined;
  /** Undefined where the page is isolated. */
  report: Report | undefined;
}

/** One-way messages, by topic. */
export interface Posts {
  // From a worker to the page. `hosted` is a worker's first word, and it is told nothing before.
  hosted: Manifest;
  invalid: string;
  booted: { error: unknown } | null;
  locked: null;
  closing: null;
  /** Answers the oldest `ping`. */
  pong: Answers[keyof Answers];
  /** An encoded `Diagnostic`, and what it is about if it should not be repeated. */
  diagnostic: [bytes: Uint8Array, subject: string | undefined];
  waits: Wait[];
  /** The page passes it on to the other workers. */
  pulse: Pulse;
  /** Trace records, where the page is not isolated. */
  traced: TraceRecord[];
  /** For a trace. It is rare enough to need no ring. */
  event: TraceEvent;
  /** A reminder is due then, on the wall clock. */
  due: number;
  /** An origin grain's type and key as JSON, and whether this worker now has its lock. */
  hosting: [grain: string, isHosted: boolean];
  /** Origin grains, named as above, that have a newer version in another tab. The page passes them on to every worker. */
  outdated: string[];
  /** The site's data was cleared, and this worker's Web Locks no longer keep out those of a new tab. */
  locksLost: null;
  // Both ways.
  erasures: Erasures;
  /** A grain's record may have been made or deleted. */
  keys: null;
  // From the page to a worker.
  storage: StorageChange;
  changing: ComingChange;
  /** The page is about to be frozen, so its origin grains should go to other tabs. */
  letGo: null;
  boot: Boot;
  stop: StopStage;
  tracing: [isOn: boolean, clock: ClockReading];
  ping: keyof Answers;
  /** A channel to another worker. */
  connect: [workerId: number, port: Port];
  /** The id of a worker that is lost. */
  forget: number;
  cycles: Cycle[];
  // Only under a dev server: see dev/hot-swap.ts.
  replaced: null;
  replacing: null;
  carried: [label: string, state: CarriedState | undefined];
  bring: string;
  // Only where the page is not isolated.
  /** Has the worker load the code of a plain silo. It answers with null, or with why it could not. */
  loadPlain: null;
  plainLoaded: string | null;
  /** The grains that have become active, or have stopped being so. */
  activations: Map<string, boolean>;
  batch: Batch;
}

export const { post, listen } = postsOf<Posts>();
