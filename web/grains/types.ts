// The public types of grains.

import type { AnyFunction, GrainRef, Reply, Reserved, TaskOptions } from '../calls/types.js';
import type { ErrorClasses } from '../codec/index.js';
import type { Grain } from './grain.js';

export interface App {
  /** The key names the type on the wire and in storage, so minifying is harmless. */
  grains: Record<string, new () => Grain>;
  tasks: Record<string, (...args: never[]) => unknown>;
}

export interface Hosting<G, T> {
  grains?: G;
  tasks?: T;
  /** Error classes that keep `instanceof` across threads. Give `start` the same ones. */
  errors?: ErrorClasses;
}

type Methods<G> = {
  [M in keyof G as M extends Reserved ? never : G[M] extends AnyFunction ? M : never]?:
    | 'readOnly'
    | 'alwaysInterleave';
};

/** Declare it as `static options: GrainOptions<Doc> = { … }`. It is merged over the base class's. */
export interface GrainOptions<G = Record<string, AnyFunction>> {
  /** Default 'default'. */
  scheduler?: string;
  /** Every request starts at once, and they interleave at each `await`. */
  reentrant?: boolean;
  /** For example `{ total: 'readOnly', cancel: 'alwaysInterleave' }`. Other methods are ordinary. */
  methods?: Methods<G>;
  /** True lets this call start at once. If it throws, the call fails. */
  mayInterleave?(method: keyof Methods<G>, args: readonly unknown[]): boolean;
  /** One key is served by up to one activation on every worker. */
  stateless?: boolean;
  /** The grain keeps everything in `this.state`, and so may change workers. */
  movable?: boolean;
  /** `this.state` is loaded before `onActivate`, and saved by `ctx.writeState()`. `true` is version 1. */
  persistent?:
    | boolean
    | {
        version: number;
        upgrade(stored: unknown, fromVersion: number): G extends { state: infer S } ? S : unknown;
      };
  /** Default: 15 minutes if persistent or stateless, else never. */
  idleTimeoutMs?: number;
  /** Calls beyond this many waiting fail with OVERLOADED. Default 1,000,000. */
  maxQueuedCalls?: number;
}

export interface TimerOptions {
  dueMs: number;
  /** From the end of one tick to the start of the next. Default: one tick only. */
  periodMs?: number;
  /** Whether a tick counts as use, against `idleTimeoutMs`. */
  keepAlive?: boolean;
}

/** A grain's way to the runtime. Its methods throw once the grain has been deactivated. */
export interface GrainContext<Self = Grain> {
  readonly type: string;
  readonly key: string;
  readonly workerId: number;
  grain<G extends Grain>(type: new () => G, key: string): GrainRef<G>;
  /** This grain's own reference. */
  self<G extends Grain>(): GrainRef<G>;
  /** Runs a function given to `host` on any free worker. */
  run<P extends unknown[], R>(task: (...args: P) => R, args: NoInfer<P>, options?: TaskOptions): Reply<R>;
  /** The code after it is a new turn. `delay(0)` lets other grains run. */
  delay(ms: number, signal?: AbortSignal): Promise<void>;
  /** Calls one of this grain's methods under that method's rules. Replaces the method's earlier timer. */
  setTimer(method: keyof Self & string, options: TimerOptions): void;
  clearTimer(method: keyof Self & string): void;
  /**
   * Saves `this.state` as it is now, and resolves once that is committed. Rejects with STATE_CONFLICT if
   * another runtime wrote meanwhile; if that error leaves the method, the grain's next call reloads it.
   */
  writeState(): Promise<void>;
  /** Loads `this.state` again. */
  readState(): Promise<void>;
  /** Deletes what is stored, and sets `this.state` as in a new grain. */
  clearState(): Promise<void>;
  /** Deactivates when the running requests end. Queued calls go, in order, to the next activation. */
  requestDeactivation(): void;
}

export type DeactivationReason = 'requested' | 'idle' | 'moved' | 'stopped';
