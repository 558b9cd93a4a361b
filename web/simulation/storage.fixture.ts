import { storageFailed } from '../storage/provider.js';
import { NEVER } from './history.fixture.js';

/** Stands between the workers and their storage: records what is written, fails, and plays another runtime. */
export class WatchedStorage {
  /** How many of the next operations fail. */
  failures = { read: 0, write: 0 };
  #world;
  #latest;

  constructor(world) {
    this.#world = world;
  }

  wrap(storage) {
    this.#latest = storage;
    const guarded =
      (operation, verb, perform) =>
      async (key, ...rest) => {
        this.#latest = storage;
        if (this.failures[operation] === 0) return perform(storage, key, ...rest);
        this.failures[operation]--;
        await storage.read(key);
        const { history } = this.#world;
        const at = history.note(`the storage fails to ${operation} ${key.join('/')}`);
        history.grains[key[1]].hasStorageFailed = true;
        if (operation === 'read') history.grains[key[1]].failedAt.push(at);
        throw storageFailed('simulation', key, verb, new Error('planned'));
      };
    return {
      read: guarded('read', 'read from', this.#read),
      write: guarded('write', 'written to', this.#write),
    };
  }

  /** Adds a mark to what is stored. It borrows a worker's connection, and is lost with that. */
  async writeElsewhere({ type, key }) {
    const storage = this.#latest;
    if (!storage) return;
    const found = await this.#read(storage, [type, key]);
    const mark = ++this.#world.marks;
    const state = { marks: [...(found?.state.marks ?? []), mark] };
    const record = { revision: `elsewhere ${mark}`, version: 1, state, references: [] };
    await this.#write(storage, [type, key], found?.revision, record, true).catch((error) => {
      if (error.code !== 'STATE_CONFLICT' && error.code !== 'STORAGE_FAILED') throw error;
    });
  }

  #read = async (storage, key) => {
    const record = await storage.read(key);
    // Its writer may have been lost before it heard.
    if (record) this.#noteCommitted(this.#world.history.versions.get(record.revision));
    return record;
  };

  #write = async (storage, key, expected, record, isForeign = false) => {
    const { versions, grains } = this.#world.history;
    const version = {
      grain: grains[key[1]],
      isForeign,
      replaces: versions.get(expected),
      /** Undefined for a deletion. */
      marks: record && [...record.state.marks],
      committedAt: NEVER,
    };
    versions.set(record?.revision ?? version, version);
    await storage.write(key, expected, record);
    this.#noteCommitted(version);
  };

  #noteCommitted(version) {
    if (version.committedAt !== NEVER) return;
    const { grain, marks, isForeign } = version;
    const what = marks ? `stored as [${marks}]` : 'deleted';
    version.committedAt = this.#world.history.note(
      `${grain.name} is ${what}${isForeign ? ' by another runtime' : ''}`,
    );
  }
}
