// The public types of grains.

import type { AnyFunction, Config, Filter, Reserved } from '../calls/types.js';
import type { Classes, ErrorClasses } from '../codec/index.js';
import type { StorageProvider } from '../storage/provider.js';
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
  /** Classes whose instances arrive as instances. Give `start` the same ones. */
  classes?: Classes;
  /** In each list, the first is the outermost. */
  filters?: { incoming?: Filter[]; outgoing?: Filter[] };
  /** Where persistent grains and reminders are kept. Called in each worker. Default: IndexedDB, which it may wrap. */
  storage?: (runtime: { name: string; config: Config; defaultStorage: StorageProvider }) => StorageProvider;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` must fit
type Upgraded<S> = S | void | Promise<S | void>;

type Methods<G> = {
  [M in keyof G as M extends Reserved ? never : G[M] extends AnyFunction ? M : never]?:
    | 'readOnly'
    | 'alwaysInterleave'
    | 'transaction';
};

/** Declare it as `static options: GrainOptions<Doc> = { … }`. It is merged over the base class's. */
export interface GrainOptions<G = Record<string, AnyFunction>> {
  /** Default 'default'. */
  scheduler?: string;
  /** Every request starts at once, and they interleave at each `await`. */
  reentrant?: boolean;
  /**
   * For example `{ total: 'readOnly', cancel: 'alwaysInterleave', pay: 'transaction' }`. Other methods are ordinary.
   * What a transaction changes, in every grain that it reaches, is stored whole or not at all.
   */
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
        /** It returns the state for this version, or nothing if it has changed `stored` in place. */
        upgrade?(stored: unknown, fromVersion: number): Upgraded<G extends { state: infer S } ? S : unknown>;
      };
  /** Whatever changes `this.state` is saved, and replies wait for that. Implies `persistent`. */
  autoSave?: boolean;
  /** 'origin': one activation among all tabs that share the runtime's `name`. Not with `stateless`. It is the default if persistent. */
  scope?: 'runtime' | 'origin';
  /** Default: 15 minutes if persistent or stateless, else never. */
  idleTimeoutMs?: number;
  /**
   * A request or `onActivate` that lasts longer fails with TIMEOUT, and its activation is abandoned: its
   * `ctx` throws, and the waiting calls go, in order, to a new one. Default Infinity.
   */
  requestLimitMs?: number;
  /** Calls beyond this many waiting fail with OVERLOADED. Default 1,000,000. */
  maxQueuedCalls?: number;
}
