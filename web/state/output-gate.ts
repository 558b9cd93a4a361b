// A caller who has seen a result will act on it, so a result must not show what a crash could still take back. The
// gate holds back replies, stream items and live values, in order: with `autoSave` until the state that they could
// have seen is committed, whoever changed it, and in an origin grain until it is sure that no other tab has taken over.

import type { GrainState } from './grain-state.js';
import type { StateOwner } from './owner.js';

/** Comparing a state of this size costs more than holding a reply back, so readers that run in a row share one. */
const LARGE_BYTES = 1024;

export class OutputGate {
  readonly #owner: StateOwner;
  readonly #state: () => Pick<GrainState, 'save' | 'savedBytes'>;
  /** What the next output must wait for. A failure stays here for good. */
  #latest: Promise<unknown> | undefined;
  #saving: Promise<void> | undefined;
  /** Lets the outputs go that wait for the next comparison. */
  #releaseShared: ((saving: Promise<void> | undefined) => void) | undefined;
  /** After one failure, every save fails with the same error. */
  #hasReported = false;

  /** `state` is a function because the gate outlasts the activation, and must not keep its state. */
  constructor(owner: StateOwner, state: () => GrainState) {
    this.#owner = owner;
    this.#state = state;
  }

  /** Compares the state with what is stored. Gives the write that is new, if there is one. */
  #compare(): Promise<void> | undefined {
    const owner = this.#owner;
    if (!owner.behaviour.autoSave || owner.isDisposed) return undefined;
    let saving: Promise<void> | undefined;
    try {
      saving = this.#state().save();
    } catch (error) {
      owner.storage.fail(error);
      saving = Promise.reject(error);
    }
    this.#releaseShared?.(saving);
    this.#releaseShared = undefined;
    if (!saving || saving === this.#saving) return undefined;
    this.#saving = saving;
    saving.catch(() => owner.reload());
    this.waitFor(saving);
    return saving;
  }

  /** For a change that no output waits for, so that a failure must be reported. */
  save(): void {
    this.#compare()?.catch((error) => {
      const { host, label, isDisposed } = this.#owner;
      if (isDisposed || this.#hasReported) return;
      this.#hasReported = true;
      host.reportError(`The state of ${label} could not be saved`, [label], error);
    });
  }

  /** After a failure nothing is written, and whoever waited for that write has been told. */
  saveUnlessFailed(): void {
    if (!this.#owner.storage.failure) this.save();
  }

  /** Makes the comparison that outputs wait for, if any do: before other code may change the state, or run instead. */
  endSharing(): void {
    if (this.#releaseShared) this.#compare();
  }

  /** Holds back every later output until this has resolved. If it rejects, they all fail. */
  waitFor(promise: Promise<unknown>): void {
    const latest = this.#latest ? Promise.all([this.#latest, promise]) : promise;
    this.#latest = latest;
    latest.then(
      () => {
        if (this.#latest === latest) this.#latest = undefined;
      },
      () => {},
    );
  }

  /** What an output must wait for, if anything. It fails as that does. */
  pass(isReader = false): Promise<unknown> | undefined {
    const { group, behaviour, isDisposed } = this.#owner;
    const mayShare = isReader && behaviour.autoSave && group.isRunning && !isDisposed;
    if (!mayShare || this.#state().savedBytes < LARGE_BYTES) this.#compare();
    else if (!this.#releaseShared) this.waitFor(new Promise((release) => (this.#releaseShared = release)));
    const confirming = group.claim?.confirm();
    if (confirming) this.waitFor(confirming);
    return this.#latest;
  }

  /** At the end of a deactivation. */
  close(): Promise<unknown> | undefined {
    this.saveUnlessFailed();
    const whenHeard = () => this.#owner.group.claim?.whenHeard();
    return this.#latest ? this.#latest.then(whenHeard, whenHeard) : whenHeard();
  }
}
