// An import is one commit, however many grains it names. It checks nothing but the epoch: with a check on any record
// that a running grain or a reminder keeps changing, a large import would be refused again and again.

import { GrainmillError } from '../base/error.js';
import type { Copy } from '../codec/index.js';
import { LONGEST_KEY } from '../protocol/manifest.js';
import { type Entry, refusalOf, unpack } from './parcel.js';
import type { StorageCommit, StorageKey } from './provider.js';
import { EPOCH, initialKey, OWN, PAGE } from './record-keys.js';
import type { Records, StorageHost } from './records.js';
import { DUE, PARKED, reminderAt, replacement } from './reminder-record.js';
import { type TablesBackup, unbarred, withTables } from './table-record.js';
import type { TablesHead } from './table-types.js';
import type { StateRecord, StorageChange, StoredState } from './types.js';

const WHAT = 'The import';

/** Why no call could use this entry, if none could. A type that is not hosted may be again, so that is no reason. */
export function objectionTo(host: StorageHost, { type, key, version }: Entry): string | undefined {
  if (type === '' && !host.hosts(type)) return 'has an empty type. Give the name that its class has in host';
  if (key.length > LONGEST_KEY)
    return `has a key of over ${LONGEST_KEY} characters, which no call can name. Shorten it`;
  const known = host.versionOf(type) ?? Infinity;
  if (version > known)
    return `has version ${version}, and this code knows only up to ${known}. Import it with the newer code`;
  return undefined;
}

/** An initial value was only read, so by itself it replaces nothing: a state that is stored takes its place. */
const replacesGrain = ({ isInitial, reminders }: Entry) => !isInitial || reminders !== undefined;

function changesFor(entry: Entry, revision: string, head?: TablesHead): StorageCommit['changes'] {
  const { type, key, version, stored, deleted, isInitial, reminders = [] } = entry;
  const grain: StorageKey = [type, key];
  const record: StateRecord | undefined = stored && {
    revision,
    version,
    ...(deleted && { deleted }),
    ...stored,
  };
  const initial = { key: initialKey(grain), record: isInitial ? record : undefined };
  if (!replacesGrain(entry)) return [initial];
  const due = reminders.map(({ method, dueAt, periodMs, ...rest }) => ({
    ...rest,
    ...reminderAt(method, dueAt, periodMs),
  }));
  return [
    ...(record && !isInitial
      ? [{ key: grain, record: withTables(record, head) }]
      : [{ key: grain, record: undefined }, initial]),
    ...replacement(grain, undefined, due, revision).changes,
  ];
}

/**
 * The old pages, and the old reminders' entries in the indexes. An entry that is written after this look is dropped
 * when it falls due. Nothing leads to such a page, and its record is used again or deleted with the grain's others.
 */
async function leftoversOf(records: Records, replaced: Set<string>): Promise<StorageKey[]> {
  const found: StorageKey[] = [];
  for (const prefix of [PAGE, DUE, PARKED])
    for await (const name of records.ownKeys(prefix)) {
      const [type, key] = JSON.parse(name.slice(name.indexOf('['), name.lastIndexOf(']') + 1));
      if (replaced.has(JSON.stringify([type, key]))) found.push([OWN, name]);
    }
  return found;
}

/** One grain's entries. */
interface Incoming {
  first: Entry;
  rows?: ReturnType<TablesBackup['importRows']>;
}

async function addRows(
  host: StorageHost,
  grain: Incoming,
  { type, key, version, tables = [] }: Entry,
  name: string,
) {
  grain.rows ??= (await host.loadTables()).importRows([type, key], version, host.platform.randomId());
  try {
    for (const [table, rows] of tables)
      for (const [key, row] of rows) grain.rows.add(table, key, row as StoredState);
  } catch (error) {
    const { code, message } = error as GrainmillError;
    throw new GrainmillError(code, `${name}: ${message}`);
  }
}

/** What this build's own export has marked as unusable is accepted, but not in the place of a record that it can use. */
async function isExcused(records: Records, entry: Entry): Promise<boolean> {
  if (!entry.isUnusable) return false;
  const old = unbarred(await records.read<StateRecord>([entry.type, entry.key], WHAT));
  return !old || objectionTo(records.host, { ...entry, version: old.version }) !== undefined;
}

async function readAll(records: Records, nextPart: () => Promise<Copy[]>): Promise<Incoming[]> {
  const { host } = records;
  const grains: Incoming[] = [];
  let index = 0;
  for (let part = await nextPart(); part.length > 0; part = await nextPart())
    for (const parcel of part) {
      const { tables, ...entry } = unpack<Entry>(parcel);
      const name = refusalOf(index++, `${entry.type}/${entry.key}`);
      if (!entry.isContinued) {
        const objection = objectionTo(host, entry);
        if (objection && !(await isExcused(records, entry)))
          throw new GrainmillError('INVALID_OPTION', `${name} ${objection}.`);
        grains.push({ first: entry });
      }
      if (tables) await addRows(host, grains.at(-1) as Incoming, { ...entry, tables }, name);
    }
  return grains;
}

/** `nextPart` gives entries that `ImportReader` has checked. Gives the revision of all that it wrote, and when the first reminder is due. */
export async function importAll(
  records: Records,
  nextPart: () => Promise<Copy[]>,
  clears: number,
): Promise<[revision: string, dueAt: number]> {
  const { host } = records;
  const revision = host.platform.randomId();
  const epoch = await records.readEpoch(WHAT);
  const written: StorageCommit['changes'] = [];
  const labels: string[] = [];
  const replaced = new Set<string>();
  let dueAt = Infinity;
  for (const { first, rows } of await readAll(records, nextPart)) {
    const [head, pages = []] = rows ? await rows.finish() : [];
    for (const [name, version] of Object.entries(first.tableVersions ?? {}))
      Object.assign(head?.tables.find((table) => table.name === name) ?? {}, { version });
    labels.push(`${first.type}/${first.key}`);
    if (replacesGrain(first)) replaced.add(JSON.stringify([first.type, first.key]));
    for (const change of [...changesFor(first, revision, head), ...pages]) written.push(change);
    for (const reminder of first.reminders ?? []) dueAt = Math.min(dueAt, reminder.dueAt);
  }
  // A provider is never given two changes of one record.
  const rewritten = new Set(written.flatMap(({ key, record }) => (record && key[0] === OWN ? key[1] : [])));
  const leftovers = (await leftoversOf(records, replaced)).filter(([, name]) => !rewritten.has(name));
  const commit: StorageCommit = {
    checks: [{ key: EPOCH, revision: epoch }],
    changes: [...written, ...leftovers.map((key) => ({ key, record: undefined }))],
  };
  const change: StorageChange = ['imported', revision, labels];
  const store = async () => host.settings.clears <= clears && records.commit(commit, WHAT);
  if (await host.announce(change, store)) return [revision, dueAt];
  await records.readEpoch(WHAT);
  throw new GrainmillError(
    'STATE_CLEARED',
    'Nothing was imported: the storage was cleared meanwhile. Import again if that is meant.',
  );
}
