// Storage as it is written by hand: one `put`, and an answer when that is committed.

import { expose } from 'comlink';
import { openDB } from 'idb';

const opening = openDB('bench by hand', 1, { upgrade: (database) => database.createObjectStore('records') });

expose({
  async save(count: number) {
    await (await opening).put('records', { count }, 'one');
    return count;
  },
});
