// The root's last step. All tabs share one storage, whose commit checks and changes many records at once. So the
// shares of all the grains simply make one commit, and there is no log to recover from.

import type { Silo } from '../activation/silo.js';
import type { Listing } from '../calls/detour.js';
import type { Copy } from '../codec/index.js';
import { rerunError, type Ticket } from '../protocol/ticket.js';
import { isAsListed } from '../storage/listing.js';
import type { StorageCommit, StorageKey } from '../storage/provider.js';
import { OWN } from '../storage/record-keys.js';
import { DUE, timeIn } from '../storage/reminder-record.js';
import { commitWithReceipt, receiptsIn } from './receipts.js';
import { COMMITTED, STALE, UNKNOWN, type Verdict } from './signals.js';

/** A commit is expected to take less. */
const COMMIT_MS = 2000;

export const merged = (shares: StorageCommit[]): StorageCommit => ({
  checks: shares.flatMap(({ checks }) => checks),
  changes: shares.flatMap(({ changes }) => changes),
});

/** The share of a grain that has something to send. It stores nothing, but makes the run get a receipt. */
export const SENDING: StorageCommit = { checks: [], changes: [{ key: [OWN, ''], record: undefined }] };

const LISTED = 'listed ';

/**
 * Throws unless the keys are still as they were listed. Two transactions could each make a grain that the other has
 * missed, so those that list one type also check one record, and each that stores anything changes it.
 */
export async function checkListings(host: Silo, listings: Listing[]): Promise<StorageCommit | undefined> {
  if (listings.length === 0) return undefined;
  const { records } = await host.openStore();
  const keys = [...new Set(listings.map(([type]) => type))].map((type): StorageKey => [OWN, LISTED + type]);
  const found = await Promise.all(keys.map((key) => records.read(key, 'The keys')));
  if (!(await isAsListed(host, listings))) throw rerunError('unheld');
  return { checks: keys.map((key, at) => ({ key, revision: found[at]?.revision })), changes: [] };
}

/** When the first reminder that the commit sets is due. */
function firstDue({ changes }: StorageCommit): number {
  let first = Infinity;
  for (const { key, record } of changes)
    if (record && key[0] === OWN && key[1].startsWith(DUE)) first = Math.min(first, timeIn(key[1]));
  return first;
}

/** It never rejects. */
export async function commitAll(
  host: Silo,
  commit: StorageCommit,
  { receipt }: Ticket,
  result: Copy,
  what: string,
): Promise<[Verdict, error?: unknown]> {
  if (commit.checks.length + commit.changes.length === 0) return [COMMITTED];
  const dueAt = firstDue(commit);
  // This worker may be lost just after the commit, and the clock must ring all the same.
  if (dueAt < Infinity) host.noteDue(Math.max(dueAt, host.platform.wallClock() + COMMIT_MS));
  // A run that has only read may be made again, so it needs no receipt.
  const kept = commit.changes.length > 0 ? receipt : undefined;
  commit.changes = commit.changes.filter(({ key }) => key[0] !== OWN || key[1] !== '');
  for (const { key } of commit.changes.length > 0 ? commit.checks : [])
    if (key[0] === OWN && key[1].startsWith(LISTED))
      commit.changes.push({ key, record: { revision: host.platform.randomId() } });
  try {
    const { records } = await host.openStore();
    const isStored = await (kept
      ? commitWithReceipt(records, commit, kept, result, what)
      : records.commit(commit, what));
    if (!isStored) return [STALE, rerunError('stale')];
  } catch (error) {
    // A provider that has lost its connection may fail after it has written. Even a missing receipt does not rule that
    // out, since a caller that took this thread for lost may have read and deleted it.
    const ask = async () => kept && receiptsIn((await host.openStore()).records).bar(...kept);
    if (!(await ask().catch(() => {}))) return [UNKNOWN, error];
  }
  if (dueAt < Infinity) host.noteDue(dueAt);
  return [COMMITTED];
}
