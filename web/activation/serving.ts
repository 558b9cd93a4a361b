import type { OutOfBand } from '../calls/out-of-band.js';
import type { SendingGrain } from '../calls/transport.js';
import type { Encoded, Importer } from '../codec/index.js';
import type { TypeInfo } from '../protocol/manifest.js';
import type { ActivationHost } from './host.js';
import type { Delivery, IncomingCall } from './mailbox.js';
import type { ActivationModules, OnDemand } from './modules.js';

/** Gives the value of a notice. It may be called once. */
export type ReadNotice = (importer?: Importer) => unknown;

/** The questions to callbacks that have no answer yet. An id is not used again soon, since a late one may come. */
export class PendingAnswers extends Map<number, (read: ReadNotice) => void> {
  #asked = 0;

  nextId(): number {
    this.#asked = (this.#asked + 1) | 0;
    return this.#asked;
  }
}

/** A silo, as the calls that it serves see it. */
export interface ServingThread extends ActivationHost {
  readonly outOfBand: OutOfBand;
  wake(): void;
  /** Reads the stored epoch, and so finds a clear that this thread has not heard of. It never rejects. */
  checkEpoch(): Promise<void>;
  /** `listener` is called once this thread's count of clears has reached this one. */
  whenCleared(clears: number, listener: () => void): void;
  /** By handle, the started calls that care when their caller changes them. */
  readonly watched: Map<number, () => void>;
  readonly pendingAnswers: PendingAnswers;
  readonly modules: ActivationModules;
  /** Resolves once it is in `modules`. */
  loadModule(name: OnDemand): Promise<void>;
  /** See pulse.ts. */
  readonly pulse: {
    readonly gated: Map<Pick<IncomingCall, 'noteRunning'>, number>;
    noteStart(type: TypeInfo): void;
    noteMoved(type: TypeInfo, key: string, stillMs: number): void;
  };
  /** Throws NOT_COPYABLE. */
  notify(to: number, kind: number, id: number, value: unknown, sender?: SendingGrain, root?: string): void;
  sendNotice(to: number, kind: number, id: number, encoded: Encoded, sender: SendingGrain): void;
  reply(delivery: Delivery, kind: number, encoded: Encoded, sender?: SendingGrain): void;
}

/** The grain that a call is for. */
export interface Addressee extends SendingGrain {
  readonly thread: ServingThread;
}
