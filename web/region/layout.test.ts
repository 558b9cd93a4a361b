import { expect, test } from 'vitest';
import * as layout from '../../core-as/layout.js';
import * as header from '../protocol/header.js';
import { MOVABLE, PLAIN, SHARED } from '../protocol/manifest.js';

test('the core and the protocol give the same numbers to what both read', () => {
  const { RESULT, THROWN, DROPPED, LOST, UNSERVED, NOTICE, NO_ROOM, MAILBOX_FULL, NO_ENTRY } = header;
  const kinds = { RESULT, THROWN, DROPPED, LOST, UNSERVED, NOTICE };
  expect({ ...layout }).toMatchObject({ ...kinds, NO_ROOM, MAILBOX_FULL, NO_ENTRY, PLAIN, MOVABLE, SHARED });
  expect({ ...layout }).toMatchObject({
    MAX_THREADS: header.MAX_THREADS,
    MAX_SCHEDULERS: header.MAX_SCHEDULERS,
  });
  expect(header.SMALLEST_PAYLOAD).toBe(64 - layout.M_PAYLOAD);
});
