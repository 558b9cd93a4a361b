// The public types of a runtime.

import type { Config, Filter, GrainRef, Reply, TaskOptions, Untyped } from '../calls/types.js';
import type { Classes, ErrorClasses } from '../codec/index.js';
import type { Live } from '../live/live-store.js';
import type { Diagnostic } from '../protocol/diagnostic.js';
import type { ResourceManager, SchedulerPolicy } from '../resource-manager/index.js';
import type { ExportedGrain } from '../storage/types.js';
import type { TraceEvent } from '../trace/types.js';

/** What `host` returns, as far as the page needs to know. */
export interface HostedApp {
  grains: Record<string, new () => object>;
  tasks: Record<string, (...args: never[]) => unknown>;
}

export interface StartOptions {
  /** Makes one worker whose entry calls `host`. */
  worker: () => Worker;
  /** By name. `default` need not be listed: it exists if a grain type uses it or tasks are hosted. */
  schedulers?: Record<string, SchedulerOptions>;
  /** Default: one manager shared by the whole page. */
  resourceManager?: ResourceManager;
  /** Runtimes of one name share stored state and origin grains, across tabs. Default 'grainmill'. */
  name?: string;
  /** Size of the shared region, from 1 MiB to 1 GiB. Default 64 MiB. */
  memoryBytes?: number;
  /** How long a call may run, or wait in a queue that stands still. Default 30,000; Infinity turns it off. */
  callTimeoutMs?: number;
  /** Error classes that keep `instanceof` across threads. Give `host` the same ones. */
  errors?: ErrorClasses;
  /** Classes whose instances arrive as instances. Give `host` the same ones. */
  classes?: Classes;
  /** Copied to every worker before its first grain is made, and read as `ctx.config`. */
  config?: Config;
  /** The first is the outermost. */
  filters?: { outgoing?: Filter[] };
  /** An error's stack also shows where the failed call was made. It costs a stack capture for each call. */
  callerStacks?: boolean;
  /** How long a tab that hosts an origin grain may be silent before it is taken over. Default 5,000, and 10,000 in WebKit. */
  takeoverMs?: number;
  /** For the default storage. 'strict': a write is acknowledged once it would survive a power cut. Default 'strict'. */
  durability?: 'strict' | 'relaxed';
  /** Default: console.warn. */
  onDiagnostic?: (diagnostic: Diagnostic) => void;
}

/** What is left once the platform knows how to make a worker. */
export type RuntimeOptions = Omit<StartOptions, 'worker'>;

export interface SchedulerOptions extends Partial<SchedulerPolicy> {
  /** How long one grain keeps a worker while others wait; checked between turns. Default 2; 0 is one turn. */
  quantumMs?: number;
  /** A longer turn is reported. Default 1,000. */
  longTurnMs?: number;
  /** A longer turn gets its worker replaced. Default Infinity. */
  turnLimitMs?: number;
}

export interface MapOptions extends TaskOptions {
  /** The most tasks that are out at once. Default: as many as keep the scheduler's workers busy. */
  concurrency?: number;
}

export interface Runtime<A extends HostedApp> {
  /** A reference, which costs no message. The grain is activated by its first call. */
  grain<T extends keyof A['grains'] & string>(
    type: T,
    key: string,
  ): 0 extends 1 & A ? Untyped : GrainRef<InstanceType<A['grains'][T]>>;
  /** Runs a hosted function on any free worker. */
  run<T extends keyof A['tasks'] & string>(
    task: T,
    args: Parameters<A['tasks'][T]>,
    options?: TaskOptions,
  ): Reply<ReturnType<A['tasks'][T]>>;
  /**
   * Runs a task on each input, which is a list of its arguments, and gives the results in order. It reads only as many
   * inputs ahead as keep the scheduler's workers busy. The first failure, an abort, or leaving the loop cancels the rest.
   */
  map<T extends keyof A['tasks'] & string>(
    task: T,
    inputs: Iterable<Parameters<A['tasks'][T]>> | AsyncIterable<Parameters<A['tasks'][T]>>,
    options?: MapOptions,
  ): AsyncIterable<Awaited<ReturnType<A['tasks'][T]>>>;
  /** False where the page is not cross-origin isolated and one worker runs everything. */
  readonly isolated: boolean;
  readonly resourceManager: ResourceManager;
  /** What is stored under this runtime's `name`. It activates no grain. */
  readonly storage: {
    /** The keys of one type that have stored state, in order. */
    keys(type: keyof A['grains'] & string, options?: { prefix?: string }): AsyncIterable<string>;
    /** All state and reminders, as values that `import` takes, here or in any later release. */
    export(): AsyncIterable<ExportedGrain>;
    /** All or nothing. It replaces the records that it names, and their activations reload in every tab. */
    import(grains: Iterable<ExportedGrain> | AsyncIterable<ExportedGrain>): Promise<void>;
    /** Deletes all state and reminders, in every tab and for good. */
    clear(): Promise<void>;
  };
  /** How many of this page's calls to persistent grains have not settled: for "Saving…", and a guard on leaving. */
  readonly unsaved: Live<number>;
  inspect(): Promise<Snapshot>;
  /** Delivers events in batches until the returned function is called and its promise resolves. */
  trace(listener: (events: TraceEvent[]) => void): () => Promise<void>;
  /** Serves accepted calls for up to `graceMs` (default 5,000), deactivates, then ends the workers. */
  stop(options?: { graceMs?: number }): Promise<void>;
}

export interface Snapshot {
  hardwareThreads: number;
  /** Those that this runtime hosts, each as `Type/key`. */
  originGrains: string[];
  memory: { usedBytes: number; totalBytes: number };
  schedulers: {
    name: string;
    policy: SchedulerPolicy;
    /** Calls since the start. */
    arrived: number;
    completed: number;
    /** Calls that have not started yet. */
    enqueued: number;
    migrations: number;
    processors: {
      id: number;
      hardwareThread: number;
      borrowed: boolean;
      active: boolean;
      /** Null until the processor first gets work. */
      workerId: number | null;
      activations: number;
    }[];
  }[];
}
