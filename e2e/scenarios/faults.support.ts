// What the topics about faults share. They reach IndexedDB with the raw API, as other code would.

export const settled = <T>(request: IDBRequest<T>) =>
  new Promise<T>((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

export function openDatabase(name: string, version?: number, store = 'grains'): Promise<IDBDatabase> {
  const request = indexedDB.open(name, version);
  request.onupgradeneeded = () => request.result.createObjectStore(store);
  return settled(request);
}

export async function putRecords(name: string, records: [key: string[], record: unknown][]): Promise<void> {
  const database = await openDatabase(name, 1);
  const transaction = database.transaction('grains', 'readwrite');
  for (const [key, record] of records) transaction.objectStore('grains').put(record, key);
  await new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  database.close();
}

export async function getRecord(name: string, type: string, key: string) {
  const database = await openDatabase(name);
  const record = await settled(database.transaction('grains').objectStore('grains').get([type, key]));
  database.close();
  return record;
}

export const recordOf = (state: unknown, version = 1) => ({
  revision: 'raw',
  version,
  state,
  references: [],
});

/** A call's result, or the code of its error. */
export const outcome = (call: Promise<unknown>) => call.catch((error) => error.code ?? error);

export const range = (length: number) => Array.from({ length }, (_, index) => index);

/** A promise, and the function that resolves it. */
export function gate(): { opened: Promise<void>; open(): void } {
  const { promise, resolve } = Promise.withResolvers<void>();
  return { opened: promise, open: () => resolve() };
}

export const ONE_WORKER = { default: { maxConcurrency: 1 } };
