import type { Database, Sqlite3Static } from '@sqlite.org/sqlite-wasm';

const FILES = 'grainmill-notes-index';
const ASK_EVERY_MS = 50;
const HAND_OVER_MS = 2_000;

export interface OpenDatabase {
  db: Database;
  file: string;
  isOnDisk: boolean;
  close(): void;
}

let loaded: Promise<Sqlite3Static> | undefined;

async function loadSqlite(): Promise<Sqlite3Static> {
  // These two would each start a worker of their own.
  Object.assign(globalThis, { sqlite3ApiConfig: { disable: { vfs: { opfs: true, 'opfs-wl': true } } } });
  const { default: init } = await import('@sqlite.org/sqlite-wasm');
  return init();
}

/**
 * Only one worker can have the files open. An activation that was ended by an erase, a restore or a takeover
 * has had no `onDeactivate`, so its worker is asked to let go. Resolves with the way to release the lock.
 */
function takeFiles(onAsked: () => void): Promise<() => void> {
  const channel = new BroadcastChannel(FILES);
  const asking = setInterval(() => channel.postMessage('let go'), ASK_EVERY_MS);
  return new Promise((resolve, reject) => {
    navigator.locks
      .request(FILES, { signal: AbortSignal.timeout(HAND_OVER_MS) }, () => {
        clearInterval(asking);
        channel.onmessage = onAsked;
        return new Promise<void>((release) => resolve(release));
      })
      .catch(reject)
      .finally(() => {
        clearInterval(asking);
        channel.close();
      });
  });
}

async function openOnDisk(sqlite: Sqlite3Static, wanted: string, schema: string): Promise<OpenDatabase> {
  let close = () => {};
  const release = await takeFiles(() => close());
  try {
    const options = { name: FILES, initialCapacity: 3, forceReinitIfPreviouslyFailed: true };
    const pool = await sqlite.installOpfsSAHPoolVfs(options);
    await pool.unpauseVfs();
    let db: Database | undefined;
    close = () => {
      close = () => {};
      db?.close();
      pool.pauseVfs();
      release();
    };
    // A second file is the journal of a write that a crash cut short, which this VFS does not roll back.
    const isSound = pool.getFileNames().join() === `/${wanted}` && wanted !== '';
    if (!isSound) await pool.wipeFiles();
    const file = isSound ? wanted : crypto.randomUUID();
    db = new pool.OpfsSAHPoolDb(`/${file}`);
    return { db: db.exec(schema), file, isOnDisk: true, close: () => close() };
  } catch (error) {
    close();
    release();
    throw error;
  }
}

/** In memory where there is no OPFS, as in Node and some private windows, or while a frozen tab has the files. */
export async function openDatabase(wanted: string, schema: string): Promise<OpenDatabase> {
  loaded ??= loadSqlite();
  const sqlite = await loaded;
  if (typeof globalThis.navigator?.storage?.getDirectory === 'function') {
    try {
      return await openOnDisk(sqlite, wanted, schema);
    } catch (error) {
      console.warn('The search index is kept in memory, because its files could not be opened.', error);
    }
  }
  const db = new sqlite.oo1.DB(':memory:').exec(schema);
  return { db, file: crypto.randomUUID(), isOnDisk: false, close: () => db.close() };
}
