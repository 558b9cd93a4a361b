// All that this folder knows of the activation whose changes it stores.

import type { CallingActivation } from '../calls/calling-activation.js';
import type { StorageHost } from '../storage/records.js';
import type { GrainStore } from '../storage/store.js';
import type { Reviver } from '../storage/stored-state.js';

export interface Persistence {
  version: number;
  upgrade?(stored: unknown, fromVersion: number): unknown;
}

export interface StateOwner {
  readonly label: string;
  readonly type: { readonly isOrigin: boolean };
  /** What the references in a loaded state are bound to. */
  readonly sender: CallingActivation;
  readonly host: Reviver & Pick<StorageHost, 'platform' | 'reportError'>;
  readonly behaviour: { persistence?: Persistence; autoSave?: boolean };
  /** Undefined while the constructor runs, and once the activation has ended. */
  readonly instance: object | undefined;
  /** The instance's, reached in a way that is not taken for a touch by the grain's code. */
  state: unknown;
  /** Whether the grain's code has reached for its state since this was last made false. */
  isStateTouched: boolean;
  readonly isDisposed: boolean;
  /** Aborts when it has ended. */
  readonly signal: AbortSignal;
  /** Whether the code that runs now is part of something whose end counts as a change, or is a reader's. */
  readonly requests: { readonly isAccountedFor: boolean; readonly isReading: boolean };
  /** With `autoSave`, `hint` has the grain saved soon unless the end of a request will. */
  readonly stateWatch: { hint(): void } | undefined;
  /** Runs its storage operations one after another. */
  readonly storage: {
    readonly last: Promise<unknown> | undefined;
    readonly failure: { error: unknown } | undefined;
    open(): Promise<GrainStore>;
    add(operation: (store: GrainStore) => Promise<void>, writes?: number): Promise<void>;
    fail(error: unknown): void;
  };
  /** Is told when the state is replaced, for the live values that show it. */
  readonly changes: { note(): void } | undefined;
  /** Only an origin grain has a claim: its right to be active in this tab. */
  readonly group: {
    readonly isRunning: boolean;
    readonly claim?: { confirm(): Promise<void> | undefined; whenHeard(): Promise<unknown> | undefined };
  };
  /** The state in memory is no longer what is stored, so the next activation must load it. */
  reload(): void;
}
