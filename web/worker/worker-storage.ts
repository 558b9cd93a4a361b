import type { ActivationHost } from '../activation/host.js';
import { snapshotOf, stateOf, storedOf } from '../activation/stored-record.js';
import type { Hosting } from '../activation/types.js';
import { GrainmillError } from '../base/error.js';
import { aFunction, checkValue } from '../base/options.js';
import { within } from '../platform/countdown.js';
import { post } from '../protocol/control.js';
import type { StorageProvider } from '../storage/provider.js';
import type { Store } from '../storage/store.js';
import type { StorageHost } from '../storage/types.js';
import type { WorkerServices } from './services.js';

/** The code that only apps with storage load. */
export interface StorageModule {
  Store: typeof Store;
  defaultStorage(host: StorageHost): StorageProvider;
}

type Storing = ActivationHost &
  Pick<WorkerServices, 'platform' | 'settings' | 'checkNotFenced'> &
  Pick<StorageHost, 'tick'>;

/** Rejects with STORAGE_FAILED. */
export async function openStore(
  worker: Storing,
  load: () => Promise<StorageModule>,
  custom: Hosting<unknown, unknown>['storage'],
): Promise<Store> {
  const { platform, config } = worker;
  const { name } = worker.settings;
  const host: StorageHost = {
    name,
    error: (code, message, cause) => new GrainmillError(code, message, cause === undefined ? {} : { cause }),
    checkNotFenced: () => worker.checkNotFenced(),
    randomId: platform.randomId,
    wallClock: platform.wallClock,
    within: (ms, promise, expire) => within(platform.timers, ms, promise, expire),
    storedOf: (state, label) => storedOf(worker, snapshotOf(worker, state, label)),
    stateOf: (stored, label) => stateOf(worker, stored, label),
    reportError: (what, grains, error) => worker.reportError(what, grains, error),
    tick: (type, key, method) => worker.tick(type, key, method),
    noteDue: (at) => post(platform.page, 'due', at),
  };
  try {
    const module = await load();
    const defaultStorage = module.defaultStorage(host);
    const provider = custom ? custom({ name, config, defaultStorage }) : defaultStorage;
    for (const method of ['read', 'list', 'commit', 'clear'] as const)
      checkValue(`The provider's ${method}`, provider?.[method], aFunction);
    return new module.Store(host, provider);
  } catch (error) {
    throw host.error('STORAGE_FAILED', `The storage could not be opened (${error}).`, error);
  }
}
