// In a transaction a grain saves as it always does, but into a draft: records that only it can see, over the real
// ones. So its state, tables and reminders need know nothing of transactions. The draft then gives the checks and
// changes of all those saves as one commit. If that never happens, the activation that believed in them is dropped.

import type { StorageCommit, StorageKey, StorageProvider, StorageRecord } from '../storage/provider.js';
import { PAGE_LENGTH } from '../storage/record-keys.js';
import { Records } from '../storage/records.js';

const nameOf = (key: StorageKey) => JSON.stringify(key);
const compare = ([type, key]: StorageKey, [otherType, otherKey]: StorageKey) =>
  type === otherType ? (key < otherKey ? -1 : Number(key > otherKey)) : type < otherType ? -1 : 1;

export class Draft extends Records {
  readonly #real: Records;
  /** What the real records must be: the first check of each key that had not been written here. */
  readonly #checks = new Map<string, StorageCommit['checks'][number]>();
  readonly #changes = new Map<string, StorageCommit['changes'][number]>();

  constructor(real: Records) {
    // Every method that would reach the provider is replaced below.
    super(real.host, {} as StorageProvider);
    this.#real = real;
  }

  get hasChanges(): boolean {
    return this.#changes.size > 0;
  }

  get asCommit(): StorageCommit {
    return { checks: [...this.#checks.values()], changes: [...this.#changes.values()] };
  }

  override async read<T extends StorageRecord>(key: StorageKey, what: string): Promise<T | undefined> {
    const change = this.#changes.get(nameOf(key));
    return change ? (structuredClone(change.record) as T | undefined) : this.#real.read(key, what);
  }

  override async list(first: StorageKey, limit = PAGE_LENGTH): Promise<StorageKey[]> {
    const changes = [...this.#changes.values()].filter(({ key }) => compare(key, first) >= 0);
    const real = await this.#real.list(first, limit + changes.length);
    return [
      ...real.filter((key) => !this.#changes.has(nameOf(key))),
      ...changes.flatMap(({ key, record }) => (record ? [key] : [])),
    ]
      .sort(compare)
      .slice(0, limit);
  }

  override async commit({ checks, changes }: StorageCommit): Promise<boolean> {
    for (const check of checks) {
      const name = nameOf(check.key);
      const change = this.#changes.get(name);
      if (change && change.record?.revision !== check.revision) return false;
      if (!change && !this.#checks.has(name)) this.#checks.set(name, check);
    }
    for (const change of changes) this.#changes.set(nameOf(change.key), change);
    return true;
  }
}
