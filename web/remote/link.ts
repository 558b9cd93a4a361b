// A grain may be hosted where no mailbox of this runtime reaches. Its calls then travel as frames, and this folder
// asks only one thing of whatever carries them: a link. Who the peer is, how it was found, and which grains it
// has are the business of the link's user.

import type { Permits } from '../calls/call-chain.js';
import type { Caller } from '../calls/caller.js';
import type { CallingThread } from '../calls/thread.js';
import type { Observer } from '../calls/types.js';
import type { CodecOptions } from '../codec/index.js';
import type { StopStage } from '../protocol/settings.js';
import type { Frame } from './frames.js';

/** An ordered channel to one peer. Each frame arrives once, until the peer is gone. */
export interface Link {
  /** Tells this peer from the thread's others. */
  readonly peer: string;
  /** Throws if the frame cannot travel. Does nothing once the peer is gone. */
  send(...frame: Frame): void;
  /** For a thread that an observer can reach over several links: what to use in place of this link's stand-in. */
  unite?(standIn: Observer<unknown[]>, id: number, name: string | undefined): Observer<unknown[]>;
  onFrame?(frame: unknown): void;
  /** Called once, after the last frame that will arrive. */
  onGone?(): void;
}

/** The thread at this end of a link. */
export interface LinkThread extends Pick<CallingThread, 'importReference' | 'reportError'> {
  readonly settings: { readonly id: string; readonly epoch?: string | undefined };
  /** Reads the stored epoch, and so finds a clear that this thread has not heard of. */
  checkEpoch?(): Promise<void>;
  readonly codec: CodecOptions;
  /** Gives the name that the peer's `unite` gets. */
  readonly observerNames?: { nameOf(observer: Observer<unknown[]>): string };
  /** Undefined until the runtime stops. */
  readonly stage: StopStage | undefined;
}

/** One that also serves its peer's calls. */
export interface ServingLinkThread extends LinkThread {
  readonly caller: Caller;
  readonly permits: Permits;
}

/** Only the link's user knows what an app calls the peer, and what the way out is. */
export interface LinkErrors {
  /** Opens the report of a frame that could not be handled. */
  readonly unreadable: string;
  peerGone(call: string): Error;
  noSuchMethod(grain: string, kind: 'method' | 'stream', name: string): Error;
  /** The grain stopped being offered while a stream of it was open. */
  streamCut(grain: string): Error;
}
