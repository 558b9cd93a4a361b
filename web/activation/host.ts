// What an activation needs of the silo that it lives in, and of its group.

import type { Permits } from '../calls/call-chain.js';
import type { CallingActivation } from '../calls/calling-activation.js';
import type { IncomingFilters } from '../calls/filters/incoming.js';
import type { Observers } from '../calls/observers.js';
import type { Ref, TaskOptions } from '../calls/types.js';
import type { Encoded, Importer } from '../codec/index.js';
import type { Platform } from '../platform/platform.js';
import type { Diagnostic } from '../protocol/diagnostic.js';
import type { TypeInfo } from '../protocol/manifest.js';
import type { StopStage } from '../protocol/settings.js';
import type { Persistence } from '../state/owner.js';
import type * as tables from '../state/tables/index.js';
import type { StorageHost } from '../storage/records.js';
import type { Store } from '../storage/store.js';
import type { Grain, Instance } from './grain.js';
import type { Intake } from './lifecycle.js';
import type { Turns } from './turns.js';

interface Carried {
  readonly label: string;
  readonly sender: CallingActivation;
  readonly instance: Instance | undefined;
  readonly behaviour: Behaviour;
  readonly host: ActivationHost;
  /** Of the stored record that its state comes from. */
  readonly revision: string | undefined;
  /** Only to be used if it is persistent. */
  readonly keeper: { readonly tables: Pick<tables.Tables, 'unsaved' | 'restore'> | undefined };
}

export interface Carrier {
  /** Before `onActivate`. */
  bring(activation: Carried): Promise<void> | undefined;
  /** After `onDeactivate`. */
  take(activation: Carried): Promise<unknown> | undefined;
}

/** An origin grain's right to be active on this worker. */
export interface Claim {
  /** Nothing may run until the lock is known to be still held. The group is scheduled then. */
  mustWait(): boolean;
  /** Without it, the grain's calls are forwarded to the tab that has it. */
  readonly isHeld: boolean;
  /** Another tab waits for the lock, and would get it if the grain let go of it to move. */
  readonly isShared: boolean;
  /** Forwards some calls. 'done' if the group is no longer needed here. */
  forward(): boolean | 'done';
  /** Undefined if the right is certain. Otherwise rejects if it has been lost. */
  confirm(): Promise<void> | undefined;
  /** What the end of a deactivation must wait for, if anything. */
  whenHeard(): Promise<unknown> | undefined;
  /** The group's activation has ended, and so have its writes. */
  noteEnded(): void;
}

/** The part of a grain type that stays in the worker. */
export interface Behaviour {
  /** A scheduler's tasks have no class: their instance is the object that holds them. */
  grainClass?: new () => Grain;
  tasks?: Instance;
  mayInterleave?(method: string, args: readonly unknown[]): boolean;
  persistence?: Persistence;
  autoSave?: boolean;
  /** Only under a dev server: takes an activation's state to the next version of the code. */
  carrier?: Carrier;
  isMovable: boolean;
  idleTimeoutMs: number;
  /** It is persistent, and the app has set no `idleTimeoutMs`. */
  idlesByDefault?: boolean;
  requestLimitMs: number;
}

/** A silo, as its activations see it. */
export interface ActivationHost extends StorageHost {
  /** `listener` is called once this thread's count of clears has reached this one. */
  whenCleared(clears: number, listener: () => void): void;
  readonly platform: Platform;
  readonly dispatcher: { readonly turns: Pick<Turns, 'now' | 'begin' | 'extend'> };
  readonly workerId: number;
  readonly config: unknown;
  readonly incomingFilters: IncomingFilters | undefined;
  /** When this worker last heard of a clear or an import, on the wall clock. */
  readonly storageChangedAt: number;
  readonly observers: Observers;
  /** Undefined until the runtime stops. */
  readonly stage: StopStage | undefined;
  /** Rejects with STORAGE_FAILED. */
  openStore(): Store | Promise<Store>;
  loadTables(): Promise<typeof tables>;
  /** The name that a class or task was hosted under. For anything else, words that name nothing. */
  nameOf(value: unknown, kind: 'grains' | 'tasks'): string;
  reference(typeName: string, key: unknown, from: CallingActivation | undefined): Ref;
  importReference(token: unknown, from: CallingActivation): Ref;
  runTask(name: string, args: unknown, options: TaskOptions | undefined, from: CallingActivation): unknown;
  readonly permits: Permits;
  /** Whether the grain is part of a suspected deadlock, which has its own report. */
  isInCycle(label: string): boolean;
  /** `subject` marks a diagnostic that is not worth repeating. */
  report(diagnostic: Diagnostic, subject?: string): void;
}

/** What a movable grain takes to another worker, beside its mailbox. */
export interface Migration {
  /** Whether the grain has come from another worker, and has not yet been activated here. */
  readonly hasArrived: boolean;
  /** Whether an activation with this state has failed. */
  readonly isRetry: boolean;
  /** Gives `use` the state that it brought: at once, or else the promise says when. That rejects if it was lost. */
  read(importer: Importer, use: (state: unknown) => void): Promise<void> | undefined;
  /** An activation has failed. True if the state is kept for another. */
  keepForRetry(): boolean;
  drop(): void;
  /** False if there is no room for the state just now, or no other worker. */
  handOver(state: Encoded): boolean;
}

/** Stands between a grain's queue and its activation. See transactions/lock.ts. */
export interface TransactionLock {
  /** As `RequestQueue.next`. `first` is a `Request` that the queue has given already. */
  next(intake: Intake, first?: object): object | undefined;
  /** What the next activation begins with, after a transaction has been undone. */
  readonly checkpoint: object | undefined;
  dropCheckpoint(): void;
  /** The activation has ended. */
  noteEnded(error: unknown): void;
}

/** A `Group`, as its activation sees it. */
export interface WorkItemGroup {
  readonly type: TypeInfo;
  readonly key: string;
  /** Has `Activation.step` called soon. */
  schedule(): void;
  /** Its run goes on until `step` has nothing to do, so it need not be scheduled. */
  readonly isRunning: boolean;
  /** Ends the present run after this turn. */
  yield(): void;
  /** The turn has ended without waiting for anything. */
  endedAtOnce(): void;
  /** Requests and hooks that have outlasted their first turn, which keep the worker watched. */
  countRequests(change: 1 | -1): void;
  /** Has the silo's pulses look at it, until it is active and nothing in it is suspended. */
  setSurveyed(isSurveyed: true): void;
  /** Calls that could not start before may be able to now. */
  reconsider(): void;
  /** A call that waits may carry a permit which it did not know when it was classified. */
  notePermit(): void;
  /** Whether calls wait that this activation has kept from starting. */
  readonly keepsCallsWaiting: boolean;
  /** The activation has ended. The next must not load what `writing` is about to replace. */
  noteEnded(writing: Promise<unknown> | undefined): void;
  /** Undefined where there is no other thread to move to. */
  readonly migration?: Migration;
  readonly claim: Claim | undefined;
  /** Made when the first transaction comes. It outlives an activation, as the queue does. */
  transactionLock: TransactionLock | undefined;
}
