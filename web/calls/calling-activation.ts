import type { MethodInfo } from '../protocol/manifest.js';

/** Code that waits its turn in a work item group. */
export interface Turn {
  /** The method on whose behalf it runs, for traces. */
  readonly during: MethodInfo;
  run(): void;
}

/** An activation, as seen by the references and observers that are bound to it. The page has none. */
export interface CallingActivation {
  /** `Type/key`. */
  readonly label: string;
  /** The method of its latest turn. */
  readonly during: MethodInfo;
  /** The re-entry permits of the calls that it serves, which its own calls pass on. */
  readonly chain: number[] | undefined;
  /** Admits calls that carry this permit, until `revoke`. */
  permit(): number;
  revoke(permit: number): void;
  /** Keeps it where it is, until `release`. */
  retain(): void;
  release(): void;
  /** Once it has ended, the turn runs at once. */
  enqueue(turn: Turn): void;
  /** It has passed this observer on, or was passed it. */
  adopt(observer: Ending, isOwn: boolean): void;
}

export interface Ending {
  readonly signal: AbortSignal;
  dispose(): void;
}

/** Runs user code as a turn of `from`, or at once on the page. */
export function asTurn(from: CallingActivation | undefined, run: () => void): void {
  if (from) from.enqueue({ during: from.during, run });
  else run();
}
