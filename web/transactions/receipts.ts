// The stored side of runs.ts. A line's receipt has the serial number of the latest run that has committed or been
// barred. A run commits only over a lower number, so whichever of its commit and its bar comes second fails.

import type { Copy } from '../codec/index.js';
import type { StorageCommit, StorageKey, StorageRecord } from '../storage/provider.js';
import { OWN } from '../storage/record-keys.js';
import type { Records } from '../storage/records.js';
import { madeAt, RECEIPT_LIFE_MS } from './receipt-names.js';

interface Receipt extends StorageRecord {
  serial: number;
  /** Left out if the run was barred. */
  result?: Copy;
}

const PREFIX = 'receipt ';
const WHAT = 'The outcome of a transaction';
const MOST_REMEMBERED = 10_000;

const keyOf = (line: string): StorageKey => [OWN, PREFIX + line];

/** By line, the revision that this thread wrote last. It only saves a read: a wrong one has the commit refused. */
const written = new WeakMap<Records, Map<string, string>>();
const swept = new WeakSet<Records>();

/** Stores the changes with their receipt. False if a check has failed, or the run has been barred. */
export async function commitWithReceipt(
  records: Records,
  { checks, changes }: StorageCommit,
  [line, serial]: [string, number],
  result: Copy,
  what: string,
): Promise<boolean> {
  const key = keyOf(line);
  const record: Receipt = { revision: `${serial}`, serial, result };
  const remembered = written.get(records) ?? new Map<string, string>();
  written.set(records, remembered);
  const known = remembered.get(line);
  // A run that comes late must not pass over the receipt of a later one.
  for (let revision = Number(known) < serial ? known : undefined; ; ) {
    const commit = { checks: [...checks, { key, revision }], changes: [...changes, { key, record }] };
    if (await records.commit(commit, what)) break;
    const found = await records.read<Receipt>(key, WHAT);
    if (found?.revision === revision || (found && found.serial >= serial)) return false;
    revision = found?.revision;
  }
  if (remembered.size >= MOST_REMEMBERED) remembered.clear();
  remembered.set(line, record.revision);
  return true;
}

export const receiptsIn = (records: Records) => ({
  /** As for a `ReceiptDesk`. */
  async bar(line: string, serial: number): Promise<Copy | undefined> {
    const key = keyOf(line);
    const record: Receipt = { revision: `${serial} barred`, serial };
    for (;;) {
      const found = await records.read<Receipt>(key, WHAT);
      if (found && found.serial >= serial) return found.result;
      const checks = [{ key, revision: found?.revision }];
      if (await records.commit({ checks, changes: [{ key, record }] }, WHAT)) return undefined;
    }
  },

  /** The first time, it also deletes those that have grown old. */
  async forget(lines: string[]): Promise<void> {
    const gone = [...lines];
    if (!swept.has(records)) {
      swept.add(records);
      const limit = records.host.platform.wallClock() - RECEIPT_LIFE_MS;
      for await (const name of records.ownKeys(PREFIX)) {
        const line = name.slice(PREFIX.length);
        if (madeAt(line) > limit) break;
        gone.push(line);
      }
    }
    const changes = gone.map((line) => ({ key: keyOf(line), record: undefined }));
    await records.commit({ checks: [], changes }, WHAT);
  },
});
