// A grain need not await one storage operation before it asks for the next, and the first may have to wait for the
// storage's code to load. They must still take effect in order, and none long after the activation has ended.

import { GrainmillError } from '../base/error.js';
import { within } from '../platform/countdown.js';
import type { GrainStore } from '../storage/store.js';
import type { ActivationView } from './request.js';

const LAST_WRITES_MS = 5000;

export class StorageQueue {
  /** Resolves when the latest operation has ended. Undefined if none is under way. */
  last: Promise<unknown> | undefined;
  /** Once set, nothing more is read or written. */
  failure: { error: unknown } | undefined;
  readonly #activation: ActivationView;
  /** Operations in line that change what is stored. */
  #writes = 0;

  constructor(activation: ActivationView) {
    this.#activation = activation;
  }

  /** What the grain has in memory will not be stored. */
  fail(error: unknown): void {
    this.failure ??= { error };
  }

  /** For an activation that has ended. Its writes get some time to end, and after that none begins. */
  leaveBehind(): Promise<unknown> | undefined {
    if (!this.last || this.#writes === 0) return undefined;
    const { host, label } = this.#activation;
    const message = `The storage took more than ${LAST_WRITES_MS} ms after ${label} had been deactivated.`;
    return within(host.platform.timers, LAST_WRITES_MS, this.last, () =>
      this.fail(new GrainmillError('STORAGE_FAILED', message)),
    );
  }

  /** In a transaction, the grain reads and writes a draft. */
  async open(): Promise<GrainStore> {
    const { host, requests } = this.#activation;
    const store = await host.openStore();
    return requests.member?.draftOver(store) ?? store;
  }

  add(operation: (store: GrainStore) => Promise<void>, writes = 1): Promise<void> {
    this.#writes += writes;
    const run = async () => {
      const store = await this.open();
      if (this.failure) throw this.failure.error;
      try {
        await operation(store);
      } catch (error) {
        // A clear or another tab has ended this activation's right to write.
        if (/^(STATE_CLEARED|WORKER_LOST)$/.test((error as GrainmillError).code))
          this.#activation.discard(error);
        throw error;
      }
    };
    const result = this.last ? this.last.then(run) : run();
    const end = () => {
      this.#writes -= writes;
      if (this.last === last) this.last = undefined;
    };
    const last = result.then(end, end);
    this.last = last;
    return result;
  }
}
