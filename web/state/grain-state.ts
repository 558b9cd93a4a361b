// A grain's code goes on while its reads, writes and clears wait their turn. So by the time that a copy of
// `this.state` is written, the state may have been replaced, and the copy must be checked against the record that it
// really came from. This part of a change set keeps track of that, and for `autoSave` of what is stored already.

import { GrainmillError } from '../base/error.js';
import { hasNoState, naming } from '../calls/call-errors.js';
import { type Print, printOf, stateIn } from '../calls/print.js';
import { type Copy, hashOf } from '../codec/index.js';
import { initialKey, type Records } from '../storage/records.js';
import type { GrainStore } from '../storage/store.js';
import { copyOf, storedOf } from '../storage/stored-state.js';
import { pageDeletions, withTables } from '../storage/table-record.js';
import type { TablesHead } from '../storage/table-types.js';
import type { StateRecord, StorageChange } from '../storage/types.js';
import { type ChangeSet, commit, type Part, type Share } from './change-set.js';
import { addNewFields, type Fields, fieldsOf, missingFrom, noteField } from './fields.js';
import { isAsOutlined, type Outline, outlineOf } from './outline.js';
import type { Persistence, StateOwner } from './owner.js';
import { upgraded } from './upgrade.js';

const MOST_OUTLINED_BYTES = 1024;

/**
 * The records that a state descends from. A write moves it on. A read or a clear begins a new lineage, so a copy
 * that was taken before then is checked against the old one.
 */
export interface Lineage {
  /** Undefined if there was no record. */
  revision: string | undefined;
  /** In that case, the revision of the initial value that was kept, if one was. */
  initial?: string | undefined;
  /** That record's head, if the grain has rows. */
  tables?: TablesHead | undefined;
  /** How many copies of this lineage are still to be written. */
  writes: number;
}

/** One write. */
interface Draft {
  /** The record to write: the state's, or the unlisted one of an initial value. 'none' is for other parts' sake. */
  target: 'state' | 'initial' | 'none';
  /** Undefined deletes the record. */
  copy?: Copy;
  deleted?: string[][];
  lineage: Lineage;
  /** It is the first write of its lineage, after a `clearState` that was not stored by itself. */
  isFirst?: boolean;
  /** Each stages what another part had changed when the copy was taken. */
  others: (() => void)[];
  /** The new record's, once it has been prepared. */
  revision?: string;
  tables?: TablesHead | undefined;
  written?: Promise<void>;
  /** The queue's `last` when the write joined it, until it begins. While they are equal, a later draft may merge in. */
  place?: Promise<unknown>;
}

/** What the state needs of a grain's `Tables`, whose rows are read and written with it. */
interface Rows {
  readonly changeCount: number;
  readonly hasUnsealed: boolean;
  readonly head: TablesHead | undefined;
  load(records: Records, record: StateRecord | undefined): Promise<(lineage: Lineage) => void>;
  takeBack(): void;
}

export class GrainState implements Part {
  /** Only if the grain declares tables. Otherwise any rows that are stored stay as they are. */
  rows: Rows | undefined;
  /** When the latest load began, on the wall clock. */
  loadedAt = Infinity;
  /** Of the state in memory. */
  lineage: Lineage = { revision: undefined, writes: 0 };
  /** As of the latest operation that has ended. It differs only while a clear waits. */
  #stored = this.lineage;
  readonly #owner: StateOwner;
  readonly #queue: StateOwner['storage'];
  readonly #changeSet: ChangeSet;
  readonly #makeInitial: () => unknown;
  #fields: Fields | undefined;
  #clears = 0;
  /** With `autoSave`: a `clearState` waits for the next save, whose write takes the place of whatever is stored. */
  #isClearing = false;
  /** The revision that the instance began with. */
  #first: string | undefined;
  /** A write has shown that the stored record is no longer the one that the state descends from. */
  #isStale = false;
  /** For `autoSave`: what is stored once `#latest` has been written. Undefined if that is not known. */
  #saved: Print | undefined;
  /** `#saved` is an initial value that has not been kept yet. */
  #isUnkept = false;
  #outlined: { print: Print; outline: Outline | undefined } | undefined;
  #latest: Draft | undefined;
  #staged: Draft | undefined;

  constructor(owner: StateOwner, changeSet: ChangeSet, makeInitial: () => unknown) {
    this.#owner = owner;
    this.#queue = owner.storage;
    this.#changeSet = changeSet;
    this.#makeInitial = makeInitial;
  }

  /** For a new instance, whose state is still its initial value. */
  noteInitial(): void {
    this.#fields = fieldsOf(this.#owner.state);
  }

  get revision(): string | undefined {
    return this.lineage.revision;
  }

  /** Unlike `revision`, it does not run ahead of a clear that waits. */
  get storedRevision(): string | undefined {
    return this.#stored.revision;
  }

  /** Roughly what a comparison costs. */
  get savedBytes(): number {
    return this.#saved?.bytes.length ?? 0;
  }

  /** For a state that another activation had loaded, and with `autoSave` had stored. */
  descendFrom(lineage: Lineage, loadedAt: number): void {
    this.lineage = this.#stored = lineage;
    this.#first = lineage.revision;
    this.loadedAt = loadedAt;
    this.#takeAsSaved();
  }

  /** Whether this error, leaving a method, shows that the grain's memory is out of date. */
  isOutdatedBy(error: unknown): boolean {
    return this.#isStale && error instanceof GrainmillError && error.code === 'STATE_CONFLICT';
  }

  /** Also true while the first load is under way, since that may bring what the change has replaced. */
  isReplacedBy([kind, revision]: StorageChange): boolean {
    return revision !== (kind === 'cleared' ? this.#changeSet.guards?.epoch : this.#first);
  }

  // As a part of the change set.

  /** Puts the state, as it is now, into the next commit. Throws NOT_COPYABLE. */
  stage(draft: Draft = this.#draft('state', this.#copy())): void {
    this.#staged = draft;
    for (const stage of draft.others) stage();
  }

  /** Undefined unless the state's record is part of the commit that is being prepared. */
  get stagedWrite(): { lineage: Lineage; isClear: boolean } | undefined {
    const draft = this.#staged;
    return draft?.target === 'state' ? { lineage: draft.lineage, isClear: !draft.copy } : undefined;
  }

  async prepare(records: Records): Promise<Share | undefined> {
    const draft = this.#staged;
    if (!draft || draft.target === 'none') return undefined;
    if (draft.target === 'initial') return this.#prepareInitial(records, draft);
    const { lineage } = draft;
    const key = this.#changeSet.grain;
    const record = this.#recordOf(draft, this.#owner.host.platform.randomId());
    draft.tables = record && (this.rows ? this.rows.head : draft.isFirst ? undefined : lineage.tables);
    const dropsRows = !record || (draft.isFirst && !this.rows);
    const changes = dropsRows && lineage.tables ? await pageDeletions(records, key) : [];
    changes.unshift({ key, record: record && withTables(record, draft.tables) });
    if (!record || lineage.initial) changes.push({ key: initialKey(key), record: undefined });
    return {
      subject: `state of ${this.#owner.label}`,
      check: { key, revision: lineage.revision },
      changes,
      noticesClear: lineage.revision !== undefined,
      conflict: (isDeleted) => this.conflict(lineage, isDeleted),
    };
  }

  /** Its revision is a hash, so that tabs which keep the same value have no conflict. */
  async #prepareInitial(records: Records, draft: Draft): Promise<Share | undefined> {
    const { label, behaviour } = this.#owner;
    const { bytes } = draft.copy as Copy;
    const hash = hashOf({ bytes, length: bytes.length }, (behaviour.persistence as Persistence).version);
    const record = this.#recordOf(draft, `${hash}`);
    const key = initialKey(this.#changeSet.grain);
    const revision = (await records.read(key, `The state of ${label}`))?.revision;
    if (revision === draft.revision) return undefined;
    if (revision && revision !== draft.lineage.initial) throw this.conflict(draft.lineage, false);
    return { subject: `state of ${label}`, check: { key, revision }, changes: [{ key, record }] };
  }

  #recordOf(draft: Draft, revision: string): StateRecord | undefined {
    const { host, behaviour } = this.#owner;
    const { version } = behaviour.persistence as Persistence;
    const { copy, deleted } = draft;
    draft.revision = copy && revision;
    return copy && { revision, version, ...(deleted?.length && { deleted }), ...storedOf(host.codec, copy) };
  }

  conflict(lineage: Lineage, isDeleted: boolean): GrainmillError {
    this.#isStale ||= lineage === this.#stored;
    const cause = isDeleted ? 'was deleted, alone or with its database,' : 'was written by another tab';
    return new GrainmillError(
      'STATE_CONFLICT',
      `The stored state of ${this.#owner.label} ${cause} since it was read here. Call again, or use ctx.readState().`,
    );
  }

  committed(): void {
    const { target, lineage, revision, tables } = this.#staged ?? {};
    if (lineage && target === 'state') Object.assign(lineage, { revision, tables, initial: undefined });
    else if (lineage && target === 'initial') lineage.initial = revision;
    this.#staged = undefined;
  }

  discarded(): void {
    this.#staged = undefined;
  }

  // Reading.

  /** Renews the guards, and leaves `this.state` alone. `outdated` is the error if the old guards no longer held. */
  async load(store: GrainStore) {
    const { host, type, group, behaviour } = this.#owner;
    const loadedAt = host.platform.wallClock();
    const { guards, ...found } = await store.load(this.#changeSet.grain, type.isOrigin, behaviour.autoSave);
    // A tab that was frozen while it loaded may have read the next owner's guard, and would take it for its own.
    if (type.isOrigin) await group.claim?.confirm();
    const outdated = this.#changeSet.outdatedBy(guards);
    this.#changeSet.guards = guards;
    this.loadedAt = loadedAt;
    return { ...found, outdated };
  }

  /** `isNew` for an instance that still has its initial state. */
  read(isNew = false): Promise<void> {
    const owner = this.#owner;
    const clears = this.#clears;
    const asked = isNew ? undefined : this.#takeBack();
    this.#storeClear();
    const rowChanges = this.rows?.changeCount;
    return this.#queue.add(async (store) => {
      const { record, initial, outdated } = await this.load(store);
      if (outdated) throw outdated;
      if (isNew) this.#first = record?.revision;
      const found = record ?? initial;
      const loaded = found && (await upgraded(owner, found));
      const takeRows = this.rows && (await this.rows.load(store.records, record));
      if (asked && clears === this.#clears && rowChanges !== this.rows?.changeCount) return;
      // A change that the grain has made since it asked is not the read's to drop: its request will be told it is saved.
      if (asked && owner.instance && clears === this.#clears && this.#printIfAutoSaved(asked) !== asked)
        return;
      // The writes behind this read will commit, and the state is what they were copied from.
      if (this.#stored.writes > 0 && this.#stored.revision === record?.revision) return;
      const isChange = record?.revision !== this.revision;
      this.#stored = {
        revision: record?.revision,
        initial: initial?.revision,
        tables: record?.tables,
        writes: 0,
      };
      takeRows?.(this.#stored);
      this.#isStale = false;
      if (clears !== this.#clears || !owner.instance) return;
      this.lineage = this.#stored;
      if (loaded || !isNew) owner.state = loaded ? loaded.state : this.#makeInitial();
      // What an upgrade or a new field brings may be random, so it is stored before it is shown.
      this.#saved = this.#latest = undefined;
      if (record && record.version === owner.behaviour.persistence?.version) {
        this.#takeAsSaved();
        for (const path of record.deleted ?? []) noteField(this.#fields, path);
      }
      if (loaded)
        addNewFields(owner.state, this.#fields, found.deleted ?? [], loaded.rebuilt, this.#makeInitial);
      if (!record) this.#takeAsSaved();
      // The request that asked for this may have ended, and then nothing else would wake the live values.
      if (isChange) owner.changes?.note();
    }, 0);
  }

  /** With `autoSave`, at once, so that a change which comes during the read does not save what was to be taken back. */
  #takeBack(): Print | undefined {
    const owner = this.#owner;
    const saved = this.#saved;
    if (saved?.isExact) this.rows?.takeBack();
    if (!saved?.isExact || this.#printIfAutoSaved(saved) === saved) return this.#printIfAutoSaved(saved);
    const { host, sender } = owner;
    owner.state = stateIn(saved, host.codec, (type, key) => host.reference(type, key, sender));
    return this.#printIfAutoSaved(saved);
  }

  // Writing.

  #print(earlier = this.#saved): Print {
    const { host, state, label } = this.#owner;
    const known = this.#outlined;
    if (known && known.print === earlier && known.outline && isAsOutlined(state, known.outline))
      return known.print;
    try {
      const print = printOf(state, host.codec, true, earlier);
      // Only once it has been found unchanged, so that a grain which is always written to pays nothing.
      const isWorthIt = print === earlier && print.bytes.length < MOST_OUTLINED_BYTES;
      if (!isWorthIt) this.#outlined = undefined;
      else if (known?.print !== print || known.outline) this.#outlined = { print, outline: outlineOf(state) };
      return print;
    } catch (error) {
      throw naming(label, error);
    }
  }

  #copy(print?: Print): Copy {
    const { host, state, label } = this.#owner;
    return print?.isWhole ? print : copyOf(host.codec, state, label);
  }

  #draft(target: Draft['target'], copy?: Copy): Draft {
    const deleted = copy && missingFrom(this.#owner.state, this.#fields);
    return { target, copy, deleted, lineage: this.lineage, others: this.#changeSet.seal() };
  }

  /** `save` writes no state until it differs from what it is now. One that cannot be copied fails there. */
  #takeAsSaved(): void {
    this.#isUnkept = this.revision === undefined;
    this.#saved = this.#printIfAutoSaved();
  }

  #printIfAutoSaved(earlier?: Print): Print | undefined {
    try {
      return this.#owner.behaviour.autoSave ? this.#print(earlier) : undefined;
    } catch {
      return undefined;
    }
  }

  /** `isClear` takes the lineage to check only when its turn has come, since a read ahead of it may change that. */
  #write(draft: Draft, isClear = false): Promise<void> {
    const { lineage } = draft;
    lineage.writes++;
    draft.isFirst = this.#isClearing;
    this.#isClearing = false;
    draft.written = this.#queue.add(async (store) => {
      draft.place = undefined;
      if (isClear) draft.lineage = this.#stored;
      if (draft.isFirst) this.#stored = Object.assign(lineage, { ...this.#stored, writes: lineage.writes });
      this.stage(draft);
      try {
        await commit(store.records, [this.#changeSet]);
      } catch (error) {
        if (this.#latest === draft) this.#saved = this.#latest = undefined;
        throw error;
      } finally {
        lineage.writes--;
        if (isClear) this.#stored = Object.assign(lineage, { ...draft.lineage, writes: lineage.writes });
      }
    });
    this.#latest = draft;
    return draft.written;
  }

  /** Copies the state now. Throws NOT_COPYABLE. */
  write(): Promise<void> {
    const { instance, label, behaviour } = this.#owner;
    if (!instance)
      throw new GrainmillError(
        'INVALID_OPERATION',
        `${label} has no state to write while it is being constructed. Write in onActivate.`,
      );
    if (!('state' in instance)) throw hasNoState(label);
    const print = behaviour.autoSave ? this.#print() : undefined;
    const isChanged = print !== this.#saved || (print && this.rows?.hasUnsealed);
    const draft = this.#draft('state', this.#copy(print));
    if (isChanged) this.#owner.changes?.note();
    this.#saved = print;
    this.#isUnkept = false;
    return this.#write(draft);
  }

  /**
   * For `autoSave`: writes whatever is not stored yet, and gives the write that an output must wait for. Drafts that
   * wait become one, and after a failure nothing more is written. Throws NOT_COPYABLE.
   */
  save(): Promise<void> | undefined {
    const { failure } = this.#queue;
    if (failure) throw failure.error;
    const print = this.#print();
    const isChanged = print !== this.#saved || this.rows?.hasUnsealed === true;
    if (!isChanged) this.#storeClear();
    const { last } = this.#queue;
    const keepsInitial = this.#isUnkept && this.#owner.isStateTouched;
    // A write of the state that is still under way may be refused, and the other parts must not be stored without it.
    const followsState =
      this.lineage.writes > 0 && this.#latest?.target === 'state' && this.#changeSet.hasUnsealed;
    const target =
      isChanged || followsState || !(print.isExact || this.#isUnkept)
        ? 'state'
        : keepsInitial
          ? 'initial'
          : 'none';
    const latest = this.#latest;
    if (target === 'none' && !this.#changeSet.hasUnsealed) return last && latest?.written;
    const draft = this.#draft(target, target === 'none' ? undefined : this.#copy(print));
    this.#saved = print;
    this.#isUnkept &&= target === 'none';
    if (isChanged) this.#owner.changes?.note();
    if (last && latest?.place === last && latest.lineage === draft.lineage) {
      latest.others.push(...draft.others);
      if (draft.copy) Object.assign(latest, { target, copy: draft.copy, deleted: draft.deleted });
      return latest.written;
    }
    this.#write(draft).catch((error) => this.#queue.fail(error));
    draft.place = this.#queue.last;
    return draft.written;
  }

  /** For a `clearState` that no new state has followed. */
  #storeClear(): void {
    if (this.#isClearing) this.#write(this.#draft('state')).catch((error) => this.#queue.fail(error));
  }

  /** The state is a new initial value at once, so whatever the grain does to it next is written behind the deletion. */
  clear(): Promise<void> {
    const owner = this.#owner;
    const { state: before } = owner;
    const earlier = this.lineage;
    const fresh = owner.instance && this.#makeInitial();
    const lineage: Lineage = { revision: undefined, writes: 0 };
    this.#clears++;
    this.lineage = lineage;
    owner.state = fresh;
    owner.isStateTouched = false;
    owner.changes?.note();
    this.#takeAsSaved();
    // A request is one commit, or a crash could keep the deletion and lose what was to replace it.
    this.#isClearing = owner.behaviour.autoSave === true;
    if (this.#isClearing) return Promise.resolve();
    return this.#write(this.#draft('state'), true).catch((error) => {
      // Nothing was deleted, so the state comes back, unless the grain has gone on with the new one.
      if (this.lineage === lineage && lineage.writes === 0 && owner.state === fresh) {
        this.lineage = this.#stored = earlier;
        this.#isUnkept = false;
        owner.state = before;
        owner.changes?.note();
      }
      throw error;
    });
  }
}
