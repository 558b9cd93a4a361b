// What one grain has to do with the storage in a transaction: it writes to a draft, hands that over as its share of
// the commit, and then stores nothing until it knows the outcome.

import type { Activation } from '../activation/activation.js';
import { rerunError } from '../protocol/ticket.js';
import type { StorageCommit, StorageKey } from '../storage/provider.js';
import { EPOCH, ownerKey } from '../storage/record-keys.js';
import type { Records } from '../storage/records.js';
import type { GrainStore, Store } from '../storage/store.js';
import { Checkpoint, type Heir, markKey } from './checkpoint.js';
import { Draft } from './draft.js';

const isKey = (one: StorageKey, other: StorageKey) => one[0] === other[0] && one[1] === other[1];

export class Part {
  readonly #activation: Activation;
  readonly #heir: Heir;
  /** Only for a persistent grain, since no other can be undone. */
  readonly #checkpoint: Checkpoint | undefined;
  readonly #outcome: Promise<void>;
  #resolve = () => {};
  #reject = (_error: unknown) => {};
  #isPrepared = false;
  #store: (GrainStore & { records: Draft }) | undefined;

  /** No write may be under way. */
  constructor(activation: Activation, heir: Heir) {
    this.#activation = activation;
    this.#heir = heir;
    this.#outcome = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    if (!activation.type.persists) return;
    this.#checkpoint = new Checkpoint(activation);
    // A request that interleaves may be woken by the transaction's code, and see what that has changed.
    activation.gate?.waitFor(this.#outcome);
  }

  draftOver(store: Store): GrainStore {
    if (!this.#store) {
      const records = new Draft(store.records);
      this.#store = { records, load: (key, isOrigin, wants) => store.load(key, isOrigin, wants, records) };
    }
    return this.#store;
  }

  /** Whether the grain would be wrong if it went on as it is after the transaction had failed. */
  get hasChanged(): boolean {
    const activation = this.#activation;
    return (
      this.isWriting ||
      activation.storage.failure !== undefined ||
      (this.#checkpoint as Checkpoint).differsFrom(activation)
    );
  }

  get canUndo(): boolean {
    return this.#checkpoint !== undefined;
  }

  /** Whether it has written to the draft, or is about to. */
  get isWriting(): boolean {
    const isUnderWay = this.#activation.whenWritten() !== undefined && !this.#isPrepared;
    return isUnderWay || this.#store?.records.hasChanges === true;
  }

  /** With `autoSave`, puts what has changed so far into the draft. If that fails, so does `prepare`. */
  save(): void {
    const activation = this.#activation;
    try {
      if (activation.behaviour.autoSave) activation.keeper.state.save()?.catch(() => {});
    } catch (error) {
      activation.storage.fail(error);
    }
  }

  /** Its share of the commit. */
  async prepare(): Promise<StorageCommit> {
    const activation = this.#activation;
    const { storage, behaviour, host } = activation;
    if (!this.#checkpoint && !this.#store && !storage.last) return { checks: [], changes: [] };
    const saving = behaviour.autoSave ? activation.keeper.state.save() : undefined;
    const taking = new Promise<StorageCommit>((resolve, reject) => {
      const wait = () => {
        this.#isPrepared = true;
        resolve(this.#store?.records.asCommit ?? { checks: [], changes: [] });
        return this.#outcome.catch(() => {});
      };
      storage.add(wait).catch(reject);
    });
    const [share] = await Promise.all([taking, saving]);
    return this.#checkpoint ? this.#guarded(share, (await host.openStore()).records) : share;
  }

  /** Adds the checks which show that the grain is still as the transaction saw it, and is still this activation's. */
  async #guarded({ checks, changes }: StorageCommit, records: Records): Promise<StorageCommit> {
    const activation = this.#activation;
    const heir = this.#heir;
    if (activation.isDisposed) throw rerunError('lost');
    const { grain, guards } = activation.keeper.changeSet;
    const guarding = [{ key: EPOCH, revision: guards?.epoch }];
    if (guards?.owner) guarding.push({ key: ownerKey(grain), revision: guards.owner[0] });
    const own = checks.filter(({ key }) => !guarding.some((guard) => isKey(guard.key, key)));
    if (!own.some(({ key }) => isKey(key, grain)))
      own.push({ key: grain, revision: this.#checkpoint?.revision });
    if (changes.length === 0) return { checks: [...own, ...guarding], changes };

    // A clear deletes the mark, and so does a new owner's load. So it stands for the guards from then on.
    const key = markKey(grain);
    const revision = heir.mark ?? activation.host.platform.randomId();
    if (heir.mark === undefined) {
      const marking = { checks: guarding, changes: [{ key, record: { revision } }] };
      if (!(await records.commit(marking, `The state of ${activation.label}`))) throw rerunError('stale');
      if (!activation.isDisposed) heir.mark = revision;
    }
    return { checks: [...own, { key, revision }], changes };
  }

  /** The grain goes on as it is. */
  keep(): void {
    this.#resolve();
  }

  /** The activation has ended, so whatever waited for the outcome fails. */
  drop(error: unknown): void {
    if (this.#checkpoint) this.#reject(error);
    else this.#resolve();
  }

  /** As `Checkpoint.undo`. */
  undo(isSure: boolean, error: unknown): void {
    this.#checkpoint?.undo(this.#activation, this.#heir, isSure, error);
  }
}
