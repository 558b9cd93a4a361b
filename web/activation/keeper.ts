// An activation ends, but some of what it has must outlast it: its stored state and reminders, or the memory that a
// movable grain takes to another worker. The keeper joins the activation to the parts of state/ that see to the
// first, and does the second itself. An app loads this file only if it needs one of them.

import { isObject } from '../base/options.js';
import type { Ending } from '../calls/calling-activation.js';
import { isObserver } from '../calls/observers.js';
import { referenceExporter } from '../calls/reference.js';
import { type Exporter, encode, type Importer } from '../codec/index.js';
import { OBSERVER, type ObserverToken, type Token } from '../protocol/envelope.js';
import { ChangeSet, commit } from '../state/change-set.js';
import { DeclaredTables, type InTurn } from '../state/declared-tables.js';
import { GrainState, type Lineage } from '../state/grain-state.js';
import type { StateOwner } from '../state/owner.js';
import { StagedReminders } from '../state/staged-reminders.js';
import type { Tables } from '../state/tables/tables.js';
import type { Table, TableOptions } from '../state/tables/types.js';
import type { GrainStore } from '../storage/store.js';
import type { RowChange } from '../storage/table-types.js';
import type { Guards } from '../storage/types.js';
import { adopted, initialStateOf } from './initial-state.js';
import type { ActivationView } from './request.js';
import type { StateWatch } from './state-watch.js';
import type { SavedTimer } from './timers.js';

/** What goes to another activation. */
export interface Luggage {
  state: unknown;
  timers: SavedTimer[];
  lineage: Lineage;
  guards: Guards | undefined;
  unsavedRows: RowChange[] | undefined;
  /** -Infinity if a save has failed, so that the state must not be used. */
  loadedAt: number;
}

type Kept = ActivationView & StateOwner & { watchState(): StateWatch | undefined };

export class Keeper {
  readonly state: GrainState;
  readonly reminders: StagedReminders;
  readonly changeSet: ChangeSet;
  readonly #activation: Kept;
  #declared: DeclaredTables | undefined;
  #tables: Tables | undefined;

  constructor(activation: Kept) {
    this.#activation = activation;
    this.changeSet = new ChangeSet([activation.type.name, activation.key]);
    this.state = new GrainState(activation, this.changeSet, () =>
      initialStateOf(activation, this.#declared !== undefined),
    );
    this.reminders = new StagedReminders(
      this.changeSet.grain,
      activation.host,
      activation.behaviour.autoSave === true,
    );
    this.changeSet.parts.push(this.state, this.reminders);
  }

  /** For a persistent grain that has just been constructed. */
  takeInitial(): void {
    const { instance } = this.#activation;
    // Its rows are stored with a state, so a grain that has only tables gets an empty one.
    if (this.#declared && instance && !('state' in instance)) instance.state = {};
    const { state: original, host } = this.#activation;
    const watch = isObject(original) && this.#activation.watchState();
    if (watch) watch.adopt = (state) => adopted(state, original, host.codec);
    this.#activation.state = original;
    this.state.noteInitial();
  }

  table(
    name: string,
    options: TableOptions<Record<string, unknown>> | undefined,
    inTurn: InTurn,
  ): Table<unknown> {
    this.#declared ??= new DeclaredTables(this.#activation);
    return this.#declared.declare(name, options, inTurn);
  }

  get tables(): Tables | undefined {
    return this.#declared?.opened;
  }

  /** Loads the code for tables if the grain has some. They may be used once `fill` has given them their contents. */
  #openTables<T>(fill: (tables?: Tables) => T): T | Promise<void> {
    const declared = this.#declared;
    if (!declared) return fill();
    return this.#activation.host.loadTables().then(async ({ Tables }) => {
      if (!this.#tables) {
        this.#tables = new Tables(this.#activation, this.changeSet, this.state, declared.options);
        this.state.rows = this.#tables;
        this.changeSet.parts.unshift(this.#tables);
      }
      await fill(this.#tables);
      declared.opened = this.#tables;
    });
  }

  /** For a persistent grain that has not brought its state. */
  load(): Promise<void> {
    return this.#openTables(() => this.state.read(true));
  }

  /** An operation for the storage queue, for a grain without `autoSave`. */
  async storeReminder(store: GrainStore, ...change: Parameters<StagedReminders['change']>): Promise<void> {
    const { type } = this.#activation;
    // An origin grain needs its guard against a takeover, which only a persistent one has from its load.
    const loadsGuards = type.isOrigin && !type.persists;
    if (loadsGuards) await this.state.load(store);
    this.reminders.change(...change);
    this.reminders.seal()();
    await commit(store.records, [this.changeSet]).catch((error) => {
      // A clear does not end a grain that has no stored state.
      if (loadsGuards && error.code === 'STATE_CLEARED') return this.storeReminder(store, ...change);
      throw error;
    });
  }

  /** The state in it is no copy. */
  pack(timers: SavedTimer[]): Luggage {
    const { state, storage } = this.#activation;
    return {
      state,
      timers,
      lineage: { ...this.state.lineage },
      guards: this.changeSet.guards,
      unsavedRows: this.tables?.unsaved,
      loadedAt: storage.failure ? -Infinity : this.state.loadedAt,
    };
  }

  /** Gives a new instance all but the timers. */
  unpack({ state, lineage, guards, loadedAt, unsavedRows = [] }: Luggage): Promise<void> | undefined {
    this.#activation.state = state;
    this.state.descendFrom(lineage, loadedAt);
    this.changeSet.guards = guards;
    return this.#openTables((tables) => void tables?.restore(unsavedRows));
  }

  /**
   * Sends the state to another worker, with the timers and those of `observers` that are in it. False if
   * that is not possible just now. Throws NOT_COPYABLE.
   */
  moveAway(timers: SavedTimer[], observers: ReadonlySet<Ending> | undefined): boolean {
    const { host, group, sender } = this.#activation;
    const standIns: Ending[] = [];
    const exporter: Exporter = {
      isState: true,
      exportValue(value) {
        const mayTravel = isObserver(value) && (value.signal.aborted || observers?.has(value));
        if (!mayTravel) return referenceExporter.exportValue(value);
        standIns.push(value);
        return host.observers.export(value, sender);
      },
    };
    if (!group.migration?.handOver(encode(this.pack(timers), 'this', host.codec, exporter))) return false;
    for (const standIn of standIns) host.observers.leave(standIn, sender);
    return true;
  }

  /** Restores what the grain brought. As `Migration.read`. */
  moveIn(restoreTimers: (timers: SavedTimer[]) => void): Promise<void> | undefined {
    const { host, group, sender } = this.#activation;
    const importer: Importer = {
      importValue: (token) =>
        (token as Token)[0] === OBSERVER
          ? host.observers.import(token as ObserverToken, sender)
          : host.importReference(token, sender),
    };
    let opening: Promise<void> | undefined;
    const arriving = group.migration?.read(importer, (luggage) => {
      opening = this.unpack(luggage as Luggage);
      restoreTimers((luggage as Luggage).timers);
    });
    return arriving ? arriving.then(() => opening) : opening;
  }

  /** After a move. Undefined if no other tab, clear, import or failed activation can have changed the record on the way. */
  checkStillStored(): Promise<boolean> | undefined {
    const { host, group, label } = this.#activation;
    const { state } = this;
    const isSure = !group.claim && !group.migration?.isRetry && state.loadedAt > host.storageChangedAt;
    if (!this.changeSet.guards || isSure) return undefined;
    if (state.loadedAt === -Infinity) return Promise.resolve(false);
    return Promise.resolve(host.openStore()).then(async (store) => {
      const { record, outdated } = await state.load(store);
      if (outdated) return false;
      if (record?.revision === state.revision) return true;
      const message = `The stored state of ${label} had been replaced when it moved to another worker, so it reloads. What it had not stored is lost.`;
      host.report({ kind: 'worker-lost', message, grains: [label] });
      return false;
    });
  }
}
