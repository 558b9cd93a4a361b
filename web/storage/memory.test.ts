import { expect, test } from 'vitest';
import { contract } from './contract.fixture.js';
import { MemoryRecords, MemoryStorage } from './memory.js';

test.each(Object.entries(contract))('in memory, %s', (_title, check) => {
  const records = new MemoryRecords();
  const open = () => new MemoryStorage(records, async () => {});
  return check(expect, open(), open());
});
