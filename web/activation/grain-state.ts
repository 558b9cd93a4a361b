// What `this.state` is, at which revision, and how it loads, saves and moves.

import { GrainmillError } from '../base/error.js';
import type { Ending } from '../calls/calling-activation.js';
import { isObserver } from '../calls/observers.js';
import { referenceExporter } from '../calls/reference.js';
import { type Exporter, encode, type Importer } from '../codec/index.js';
import { OBSERVER, type ObserverToken, type Token } from '../protocol/envelope.js';
import type { StoredKey, StoredRecord } from '../storage/provider.js';
import { initialStateOf } from './initial-state.js';
import type { Scope } from './request.js';
import { recordOf, stateOf } from './stored-record.js';
import type { SavedTimer } from './timers.js';

/**
 * The stored revision that a state descends from: undefined if there was no record. A write moves it on.
 * A read or a clear begins a new one, so a copy that was taken before then is checked against the old.
 */
interface Lineage {
  revision: string | undefined;
  /** Writes of copies from it that have not ended. */
  writes: number;
}

interface MigrationState {
  state: unknown;
  timers: SavedTimer[];
  revision: string | undefined;
}

const lineageFrom = (revision: string | undefined): Lineage => ({ revision, writes: 0 });

/** For a grain that is persistent or movable. Its storage operations run one after another. */
export class GrainState {
  readonly #scope: Scope;
  #lineage = lineageFrom(undefined);
  /** While a clear is under way: the state that it clears, and what a state assigned since descends from. */
  #clearing: { state: unknown; lineage: Lineage } | undefined;
  #last: Promise<unknown> | undefined;
  #isStale = false;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** Undefined if no storage operation is under way. */
  whenIdle(): Promise<unknown> | undefined {
    return this.#last;
  }

  /** Whether this error, leaving a method, shows that the grain's memory is out of date. */
  isOutdatedBy(error: unknown): boolean {
    return this.#isStale && error instanceof GrainmillError && error.code === 'STATE_CONFLICT';
  }

  #inOrder(operation: () => Promise<void>): Promise<void> {
    const result = Promise.resolve(this.#last).then(operation);
    const end = () => {
      if (this.#last === last) this.#last = undefined;
    };
    const last = result.then(end, end);
    this.#last = last;
    return result;
  }

  get #key(): StoredKey {
    return [this.#scope.type.name, this.#scope.key];
  }

  #replace(state: () => unknown, lineage: Lineage): void {
    const { instance } = this.#scope;
    if (instance) instance.state = state();
    this.#lineage = lineage;
    this.#isStale = false;
  }

  /** `isNew` for an instance that still has its initial state. */
  read(isNew = false): Promise<void> {
    return this.#inOrder(async () => {
      const record = await this.#scope.host.storage.read(this.#key);
      // The writes behind this read will commit, and the state is what they were copied from.
      const isOvertaken = this.#lineage.writes > 0 && this.#lineage.revision === record?.revision;
      if (isOvertaken || (isNew && !record)) return;
      const state = () => (record ? stateOf(this.#scope, record) : initialStateOf(this.#scope));
      this.#replace(state, lineageFrom(record?.revision));
    });
  }

  async #store(lineage: Lineage, record: StoredRecord | undefined): Promise<void> {
    try {
      await this.#scope.host.storage.write(this.#key, lineage.revision, record);
    } catch (error) {
      this.#isStale ||= lineage === this.#lineage && (error as GrainmillError).code === 'STATE_CONFLICT';
      throw error;
    }
  }

  /** Copies the state now. Throws NOT_COPYABLE. */
  write(): Promise<void> {
    const record = recordOf(this.#scope);
    const clearing = this.#clearing;
    const lineage =
      clearing && clearing.state !== this.#scope.instance?.state ? clearing.lineage : this.#lineage;
    lineage.writes++;
    return this.#inOrder(async () => {
      try {
        await this.#store(lineage, record);
        lineage.revision = record.revision;
      } finally {
        lineage.writes--;
      }
    });
  }

  clear(): Promise<void> {
    const clearing = { state: this.#scope.instance?.state, lineage: lineageFrom(undefined) };
    this.#clearing = clearing;
    return this.#inOrder(async () => {
      try {
        await this.#store(this.#lineage, undefined);
      } finally {
        if (this.#clearing === clearing) this.#clearing = undefined;
      }
      const isAssigned = clearing.lineage.writes > 0;
      this.#replace(
        () => (isAssigned ? this.#scope.instance?.state : initialStateOf(this.#scope)),
        clearing.lineage,
      );
    });
  }

  /**
   * Sends the state to another worker, with the timers and those of `observers` that are in it. False if
   * that is not possible just now. Throws NOT_COPYABLE.
   */
  moveAway(timers: SavedTimer[], observers: ReadonlySet<Ending> | undefined): boolean {
    const scope = this.#scope;
    const { host } = scope;
    const standIns: ObserverToken[] = [];
    const exporter: Exporter = {
      exportValue(value) {
        const mayTravel = isObserver(value) && (value.signal.aborted || observers?.has(value));
        if (!mayTravel) return referenceExporter.exportValue(value);
        const token = host.observers.export(value, scope);
        standIns.push(token);
        return token;
      },
    };
    const moving: MigrationState = { state: scope.instance?.state, timers, revision: this.#lineage.revision };
    if (!scope.group.migration.handOver(encode(moving, 'this', host.codec, exporter))) return false;
    for (const token of standIns) host.observers.leave(token, scope);
    return true;
  }

  /** Restores what the grain brought. As `Migration.read`. */
  moveIn(restoreTimers: (timers: SavedTimer[]) => void): Promise<void> | undefined {
    const scope = this.#scope;
    const { host } = scope;
    const importer: Importer = {
      importValue(value) {
        const token = value as Token;
        return token[0] === OBSERVER
          ? host.observers.import(token, scope)
          : host.importReference(token, scope);
      },
    };
    return scope.group.migration.read(importer, (moved) => {
      const { state, timers, revision } = moved as MigrationState;
      const { instance } = scope;
      if (instance && (state !== undefined || 'state' in instance)) instance.state = state;
      this.#lineage = lineageFrom(revision);
      restoreTimers(timers);
    });
  }
}
