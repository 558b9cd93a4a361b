// Rows must be saved, taken back and cleared exactly when the state is. So they have no record of their own to be
// checked: their head is stored in the state's record, and they follow the state's lineage. This part of the change set
// works out that head for each write of the state, and the pages that go with it.
//
// A few changes only lengthen a log in the head, so that they cost one record. When that is full, a commit flushes it
// into the trees. A flush writes over pages, so no read runs beside one.

import { GrainmillError } from '../../base/error.js';
import type { Records } from '../../storage/records.js';
import { raised } from '../../storage/table-record.js';
import type { RowChange, StoredRow, TablesHead, Trees } from '../../storage/table-types.js';
import type { StateRecord } from '../../storage/types.js';
import type { ChangeSet, Part, Share } from '../change-set.js';
import type { GrainState, Lineage } from '../grain-state.js';
import type { StateOwner } from '../owner.js';
import { Contents, changesBetween, type Point } from './contents.js';
import { Declaration } from './declaration.js';
import { changesOf, type Flush, type Forest, flushOf, withChanges } from './forest.js';
import { decodeKey } from './keys.js';
import { Pages, StalePage } from './pages.js';
import { mapRange, rangeOf, ranksOf } from './query.js';
import { find, type Link } from './tree.js';
import type { Query, RowKey, TableOptions } from './types.js';

/** The first read after an activation applies the log, which may take a page for each row and index. */
const LOG_LENGTH = 32;
const LOG_BYTES = 8192;

const fitsLog = (log: RowChange[]) =>
  log.length <= LOG_LENGTH && log.reduce((sum, [, key, , size]) => sum + key.length + size, 0) <= LOG_BYTES;

export class Tables implements Part {
  /** Counts the puts and deletes. */
  changeCount = 0;
  readonly #owner: StateOwner;
  readonly #changeSet: ChangeSet;
  readonly #state: GrainState;
  readonly #declared: Map<string, Declaration>;
  readonly #pages: Pages;
  readonly #subject: string;
  readonly #contents = new WeakMap<Lineage, Contents>();
  /** Contents whose rebuilt trees have been given to a write. */
  readonly #sealedRebuilds = new WeakSet<Contents>();
  /** What must end before the next forest is made. */
  #line: Promise<unknown> = Promise.resolve();
  readonly #reads = new Set<Promise<unknown>>();
  #letReadsGo: (() => void) | undefined;
  #prepared: { contents: Contents; point: Point; head: TablesHead | undefined; flush?: Flush } | undefined;

  /** Throws INVALID_OPTION. */
  constructor(
    owner: StateOwner,
    changeSet: ChangeSet,
    state: GrainState,
    options: Map<string, TableOptions<Record<string, unknown>> | undefined>,
  ) {
    this.#owner = owner;
    this.#changeSet = changeSet;
    this.#state = state;
    this.#declared = new Map([...options].map(([name, each]) => [name, new Declaration(owner, name, each)]));
    this.#subject = `tables of ${owner.label}`;
    this.#pages = new Pages(changeSet.grain, async (key) =>
      (await owner.storage.open()).records.read(key, `The ${this.#subject}`),
    );
    if (owner.signal.aborted) this.#pages.close();
    else owner.signal.addEventListener('abort', () => this.#pages.close());
  }

  // Their contents.

  #completed(forest: Forest): Forest {
    const missing = [...this.#declared].filter(([name]) => !forest.some((table) => table.name === name));
    return [...forest, ...missing.map(([, { empty }]) => empty)];
  }

  /** A table that the code no longer declares stays as it is. */
  #open(head: TablesHead | undefined): Contents {
    const pages = this.#pages;
    const contents = new Contents(pages, head, (forest) => this.#completed(forest));
    if (
      !head?.tables.some(
        (table) => this.#declared.get(table.name)?.fits(table, table.version ?? head.version) === false,
      )
    )
      return contents;
    contents.rebuild = async () => {
      const forest = await withChanges(pages, head.tables, head.log);
      return Promise.all(
        forest.map(
          (table) =>
            this.#declared.get(table.name)?.fitted(pages, table, table.version ?? head.version) ?? table,
        ),
      );
    };
    return contents;
  }

  #contentsOf(lineage = this.#state.lineage): Contents {
    const contents = this.#contents.get(lineage) ?? this.#open(lineage.tables);
    this.#contents.set(lineage, contents);
    return contents;
  }

  /** For a record that has been read: makes any index or upgrade that it lacks. Gives what ties it to its lineage. */
  async load(records: Records, record: StateRecord | undefined) {
    const contents = this.#open(record?.tables);
    if (contents.rebuild)
      await contents
        .forestAt(contents.last)
        .catch((error) => this.#explain(records, { revision: record?.revision, writes: 0 }, error));
    return (lineage: Lineage) => void this.#contents.set(lineage, contents);
  }

  /** For a grain that goes on in another activation without having saved. */
  get unsaved(): RowChange[] {
    const { stored, last } = this.#contentsOf();
    return changesBetween(stored, last) as RowChange[];
  }

  restore(unsaved: RowChange[]): void {
    const contents = this.#contentsOf();
    for (const change of unsaved) if (this.#declared.has(change[0])) contents.add(change);
  }

  /** Drops the changes that no write has been given. */
  takeBack(): void {
    const contents = this.#contentsOf();
    contents.last = contents.sealed;
  }

  /** Always throws. A stale page shows that someone else has written, and the records show who. */
  async #explain(records: Records, lineage: Lineage, error: unknown): Promise<never> {
    if (!(error instanceof StalePage)) throw error;
    const { grain } = this.#changeSet;
    const what = `The ${this.#subject}`;
    const record = await records.read(grain, what);
    const outdated = this.#changeSet.outdatedBy(
      await records.guardsOf(grain, this.#owner.type.isOrigin, what),
    );
    if (outdated) throw outdated;
    if (record?.revision !== lineage.revision) throw this.#state.conflict(lineage, !record);
    throw new GrainmillError(
      'STORAGE_FAILED',
      `${what} lack a page: other code has changed the storage. Import a backup, or use ctx.clearState().`,
    );
  }

  // What the grain's code calls.

  #add(change: RowChange): void {
    this.#contentsOf().add(change);
    this.changeCount++;
    // A request that may write is saved and shown when it ends. Any other code has no end that would be noticed.
    const { behaviour, requests, stateWatch, changes } = this.#owner;
    if (behaviour.autoSave) stateWatch?.hint();
    else if (!requests.isAccountedFor || requests.isReading) changes?.note();
  }

  #declaration(name: string): Declaration {
    return this.#declared.get(name) as Declaration;
  }

  put(name: string, key: unknown, row: unknown): void {
    this.#add(this.#declaration(name).putting(key, row));
  }

  delete(name: string, key: unknown): void {
    this.#add([name, this.#declaration(name).keyOf(key), undefined, 0]);
  }

  async #read<T>(name: string, use: (table: Trees<Link>) => Promise<T>): Promise<T> {
    const { lineage } = this.#state;
    const contents = this.#contentsOf(lineage);
    const point = contents.last;
    const making = this.#line.then(() => contents.forestAt(point));
    this.#line = making.catch(() => {});
    const reading = making.then((forest) => use(forest.find((table) => table.name === name) as Trees<Link>));
    this.#reads.add(reading);
    try {
      return await reading.finally(() => this.#reads.delete(reading));
    } catch (error) {
      if (!(error instanceof StalePage)) throw error;
      // In the grain's own line, so that none of its writes is under way, and so that a clear or a takeover ends it.
      const { storage, behaviour } = this.#owner;
      const explaining = storage.add(({ records }) => this.#explain(records, lineage, error), 0);
      return explaining.finally(() => behaviour.autoSave && this.#owner.reload()) as Promise<never>;
    }
  }

  async get(name: string, key: unknown): Promise<unknown> {
    const declaration = this.#declaration(name);
    const text = declaration.keyOf(key);
    const row = await this.#read(name, ({ root }) => find(this.#pages, root, text));
    return row === undefined ? undefined : declaration.valueOfRow(row as StoredRow);
  }

  async list(name: string, query?: Query): Promise<[RowKey, unknown][]> {
    const declaration = this.#declaration(name);
    const range = rangeOf(declaration.empty, query);
    return this.#read(name, (table) =>
      mapRange(this.#pages, table, range, (text, keyAt, row) => [
        decodeKey(text, keyAt),
        declaration.valueOfRow(row),
      ]),
    );
  }

  async count(name: string, query?: Query): Promise<number> {
    const range = rangeOf(this.#declaration(name).empty, query);
    const [from, to] = await this.#read(name, (table) => ranksOf(this.#pages, table, range));
    return to - from;
  }

  // As a part of the change set. It comes before the state, which then asks for `head`.

  get hasUnsealed(): boolean {
    const contents = this.#contentsOf();
    return (
      contents.last !== contents.sealed ||
      (contents.rebuild !== undefined && !this.#sealedRebuilds.has(contents))
    );
  }

  seal(): () => void {
    const contents = this.#contentsOf();
    const point = contents.last;
    contents.sealed = point;
    this.#sealedRebuilds.add(contents);
    return () => {
      contents.staged = point;
    };
  }

  /** Waits for the reads that have begun, and holds later ones back until the commit has ended. */
  async #holdReads(): Promise<void> {
    if (this.#letReadsGo) return;
    this.#line = new Promise<void>((resolve) => {
      this.#letReadsGo = resolve;
    });
    await Promise.allSettled(this.#reads);
  }

  async prepare(records: Records): Promise<Share | undefined> {
    const { lineage, isClear } = this.#state.stagedWrite ?? {};
    if (!lineage) return undefined;
    if (isClear) return this.#holdReads().then(() => undefined);
    const contents = this.#contentsOf(lineage);
    const { head, staged: point } = contents;
    const version = this.#owner.behaviour.persistence?.version as number;
    const headOf = (rest: Omit<TablesHead, 'version'>) =>
      rest.tables.length > 0
        ? raised({ ...rest, version: head?.version ?? version }, version, (name) => this.#declared.has(name))
        : undefined;
    const log = changesBetween(contents.base, point) as RowChange[];
    // The heads differ after a `clearState` that is not stored. This write then replaces the rows, as it does the state.
    if (head === lineage.tables && !contents.rebuild && fitsLog(log)) {
      const tables = this.#completed(head?.tables ?? []).filter(
        ({ name, root }) => root || log.some(([table]) => table === name),
      );
      const next = { nextPage: head?.nextPage ?? 0, tables: tables as TablesHead['tables'], log };
      this.#prepared = { contents, point, head: headOf(next) };
      return undefined;
    }
    await this.#holdReads();
    const flush = await contents
      .forestAt(point)
      .then((forest) => flushOf(this.#pages, lineage.tables, forest, records.host.platform.randomId()))
      .catch((error) => this.#explain(records, lineage, error));
    const { tables, nextPage } = flush;
    this.#prepared = { contents, point, flush, head: headOf({ nextPage, tables, log: [] }) };
    const { grain } = this.#changeSet;
    return {
      subject: this.#subject,
      check: { key: grain, revision: lineage.revision },
      changes: changesOf(grain, flush),
    };
  }

  /** For the state's record. Undefined if there are no rows. */
  get head(): TablesHead | undefined {
    return this.#prepared?.head;
  }

  committed(): void {
    const { contents, point, head, flush } = this.#prepared ?? {};
    if (point) contents?.noteStored(point, head, flush !== undefined);
    for (const [id, record] of flush?.written ?? []) {
      if (record) this.#pages.keep(id, record.revision, record);
      else this.#pages.forget(id);
    }
    this.discarded();
  }

  /** What was staged stays so, and goes with the next write of the state. */
  discarded(): void {
    this.#letReadsGo?.();
    this.#prepared = this.#letReadsGo = undefined;
  }
}
