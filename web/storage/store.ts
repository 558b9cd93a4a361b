import type { Copy } from '../codec/index.js';
import { exportPart, type Place } from './export.js';
import { importAll } from './import.js';
import { IndexedDbStorage } from './indexeddb.js';
import type { StorageKey, StorageProvider } from './provider.js';
import { initialKey, noteErased, ownerKey, Records, type StorageHost } from './records.js';
import { type ClaimedTick, Reminders } from './reminders.js';
import { unbarred } from './table-record.js';
import type { StateRecord } from './types.js';

export const defaultStorage = (host: StorageHost): StorageProvider =>
  new IndexedDbStorage(host.settings.name, host.platform.timers, () => host.checkNotFenced(), {
    durability: host.settings.durability,
    onBlocked(ms) {
      const message =
        `The database "${host.settings.name}" has kept a read or write waiting for ${ms} ms. Unless a large import is ` +
        'under way, another tab was probably frozen in the middle of a write. Show or close that tab.';
      host.report({ kind: 'storage-blocked', message, grains: [] }, 'storage');
    },
    onErased: (hasLostLocks) => noteErased(host, hasLostLocks),
  });

const subjectOf = (key: StorageKey) => `The state of ${key.join('/')}`;

/** What an activation reads and writes through. */
export type GrainStore = Pick<Store, 'records' | 'load'>;

/** One worker's storage: it loads for the activations, which write through a `ChangeSet`, and does what the page asks. */
export class Store {
  readonly reminders: Reminders;
  readonly records: Records;
  /** As the latest load found it. */
  #epoch: string | undefined;

  constructor(host: StorageHost, provider: StorageProvider) {
    this.records = new Records(host, provider);
    this.reminders = new Reminders(this.records);
  }

  /** `initial` is read only if it is asked for, and given only if there is no `record`. */
  async load(key: StorageKey, isOrigin: boolean, wantsInitial = false, records = this.records) {
    const what = subjectOf(key);
    const known = this.#epoch;
    const { deletions } = records.host;
    const read = () =>
      Promise.all([
        records.read<StateRecord>(key, what),
        wantsInitial ? records.read<StateRecord>(initialKey(key), what) : undefined,
      ]);
    const [guards, found] = await Promise.all([
      records.guardsOf(key, isOrigin, what),
      read(),
      this.records.snapshots.prepare(what),
    ]);
    this.#epoch = guards.epoch;
    // A clear or a deletion may have come between the reads, and the epoch would then vouch for a record that is gone.
    const isStale = guards.epoch !== known || deletions !== records.host.deletions;
    const [record, initial] = found.some(Boolean) && isStale ? await read() : found;
    return { record: unbarred(record), initial: record ? undefined : initial, guards };
  }

  /** From now on, no earlier activation of this origin grain can write. */
  async fence(key: StorageKey): Promise<void> {
    const record = { revision: this.records.host.platform.randomId() };
    await this.records.commit({ checks: [], changes: [{ key: ownerKey(key), record }] }, subjectOf(key));
  }

  /** What the page may ask for by name, through `Endpoint.system`. */
  readonly tasks = {
    keys: (type: string, prefix: string, first: string) => this.records.keys(type, prefix, first),
    claimDue: () => this.reminders.claimDue(),
    runReminder: (claim: ClaimedTick) => this.reminders.run(claim),
    clear: (clears: number) => this.records.clear(clears),
    export: (place: Place) => exportPart(this.records, place),
    renewExport: (id: string) => this.records.snapshots.renew(id),
    endExport: (id: string) => this.records.snapshots.end(id),
    import: (nextPart: () => Promise<Copy[]>, clears: number) => importAll(this.records, nextPart, clears),
  };
}
