// Reaches IndexedDB with the raw API, as other code would.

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
