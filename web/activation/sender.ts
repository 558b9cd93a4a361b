// A grain's references, callbacks and observers outlive the turn that made them. While they are in use the
// activation must stay where it is, and whatever comes back for them must run as one of its turns.

import { CallChains, type Chain } from '../calls/call-chain.js';
import type { CallingActivation, Cause, Ending } from '../calls/calling-activation.js';
import { Timer } from '../platform/timer-queue.js';
import type { TypeInfo } from '../protocol/manifest.js';
import type { ActivationView, Requests } from './request.js';

/** What a sender needs of its activation. */
interface Sending extends Pick<ActivationView, 'host' | 'group' | 'type' | 'key' | 'label' | 'requests'> {
  readonly isServing: boolean;
  /** Something that kept it from leaving has ended. */
  noteReleased(): void;
}

/** An activation as the source of calls: what they carry, and what they keep it waiting for. */
export class Sender implements CallingActivation {
  sentBytes = 0;
  /** Outgoing calls, delays, storage operations and own observers that have not ended. */
  retained = 0;
  /** The observers that the grain has passed on, and those that it was passed. Both end with the activation. */
  ownObservers: Set<Ending> | undefined;
  heldObservers: Set<Ending> | undefined;
  readonly #activation: Sending;
  #chains: CallChains | undefined;

  constructor(activation: Sending) {
    this.#activation = activation;
  }

  get type(): TypeInfo {
    return this.#activation.type;
  }

  get key(): string {
    return this.#activation.key;
  }

  get label(): string {
    return this.#activation.label;
  }

  get isServing(): boolean {
    return this.#activation.isServing;
  }

  get requests(): Requests {
    return this.#activation.requests;
  }

  get chains(): CallChains {
    const { host, group } = this.#activation;
    this.#chains ??= new CallChains(host.permits, () => group.notePermit());
    return this.#chains;
  }

  get chain(): Chain | undefined {
    return this.#chains?.onward;
  }

  retain(cause: Cause | undefined): void {
    this.retained++;
    if (cause) cause.awaits++;
  }

  release(cause: Cause | undefined): void {
    const activation = this.#activation;
    if (cause) cause.awaits--;
    // Outside a request, the resumed code may be many microtasks away from its next call or delay.
    if (this.retained === 1 && !activation.isServing)
      new Timer(activation.host.platform.pacing, () => this.#letGo()).set(1);
    else this.#letGo();
  }

  #letGo(): void {
    if (--this.retained === 0) this.#activation.noteReleased();
  }

  adopt(observer: Ending, isOwn: boolean): void {
    if (isOwn) this.retain(undefined);
    const side = isOwn ? 'ownObservers' : 'heldObservers';
    this[side] = (this[side] ?? new Set()).add(observer);
    observer.signal.addEventListener('abort', () => {
      this[side]?.delete(observer);
      if (isOwn) this.release(undefined);
      this.#activation.noteReleased();
    });
  }

  disposeObservers(): void {
    for (const observer of [...(this.ownObservers ?? []), ...(this.heldObservers ?? [])]) observer.dispose();
  }
}
