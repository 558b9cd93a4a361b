import type { MethodInfo, TypeInfo } from '../protocol/manifest.js';
import type { CallChains, Chain } from './call-chain.js';
import type { Detour } from './detour.js';
import type { RequestContext } from './types.js';

/** Whose code it is that awaits the runtime. If no request is known, the activation's `requests` stand for it. */
export interface Cause {
  /** Its calls, delays and storage operations that have not ended. */
  awaits: number;
  /** How often the runtime has resumed it. */
  turns: number;
}

/** Code that waits for its activation's next turn. */
export interface Turn {
  /** The method on whose behalf it runs, for traces. */
  readonly during: MethodInfo;
  readonly cause: Cause | undefined;
  run(): void;
}

/** A grain's part in a transaction, as seen by what must not happen before the commit. */
export interface Deferring {
  /** `effect` runs after the commit, or never. `otherwise` runs if the transaction is undone. */
  defer(effect: () => void, otherwise?: () => void): void;
  /** The same for a callback or an observer, with copies of its arguments. What it gives rejects if it is awaited. */
  deferCall(callback: (...args: unknown[]) => unknown, args: unknown[]): Promise<unknown>;
}

/** The code that an activation runs, as the calls which that code makes see it. */
export interface CallingRequests {
  /** The method of its latest turn. */
  readonly during: MethodInfo;
  /** Of the code that runs now. */
  readonly cause: Cause;
  /** The current request's, if that is known. */
  readonly context: RequestContext | undefined;
  /** The count of clears that the code which runs now works under. Undefined stands for its thread's. */
  readonly clears?: number | undefined;
  /** The way that a call takes if it is made now, where that is not the usual one. */
  readonly detour?: Detour | undefined;
  /** Only while the grain is part of a transaction. */
  readonly member?: Deferring | undefined;
  /** Once the activation has ended, the turn runs at once. */
  enqueue(turn: Turn): void;
}

/** An activation, as seen by the references and observers that are bound to it. The page has none. */
export interface CallingActivation {
  readonly type: TypeInfo;
  readonly key: string;
  /** `Type/key`. */
  readonly label: string;
  readonly requests: CallingRequests;
  /** The re-entry permits of the calls that it serves, which its own calls pass on. */
  readonly chain: Chain | undefined;
  readonly chains: CallChains;
  /** Roughly the room that its calls take in their mailboxes. */
  sentBytes: number;
  /** Keeps it where it is, until `release`. A `cause` awaits something that will end by itself. */
  retain(cause: Cause | undefined): void;
  release(cause: Cause | undefined): void;
  /** It has passed this observer on, or was passed it. */
  adopt(observer: Ending, isOwn: boolean): void;
}

/** An observer or a stand-in for one, as the activation that must dispose of it sees it. */
export interface Ending {
  readonly signal: AbortSignal;
  dispose(): void;
}

/** Runs user code as a turn of `activation`, or at once on the page. */
export function asTurn(activation: CallingActivation | undefined, run: () => void, cause?: Cause): void {
  if (activation) activation.requests.enqueue({ during: activation.requests.during, cause, run });
  else run();
}
