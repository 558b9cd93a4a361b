// The bank's programs: a few accounts in up to three tabs, what the pages ask of them, and what goes wrong meanwhile.

import fc from 'fast-check';

export const TAKEOVER_MS = 1000;

const upTo = (max) => fc.integer({ min: 0, max });
/** Each value with its weight. It shrinks towards the first. */
const weighted = (weights) =>
  fc.constantFrom(...Object.entries(weights).flatMap(([value, weight]) => Array(weight).fill(value)));
const rarely = fc.integer({ min: 0, max: 4 }).map((number) => number === 4);
const account = upTo(3);
const tabShape = fc.record({
  isolated: upTo(3).map((number) => number > 0),
  workers: fc.integer({ min: 1, max: 3 }),
});

const transfer = {
  /** The root is the first account, or a grain that is not persistent. */
  root: weighted({ account: 6, Desk: 1, Teller: 1 }),
  accounts: fc.array(account, { minLength: 2, maxLength: 4, size: 'max' }),
  shape: weighted({ inTurn: 3, atOnce: 2, chain: 2, unawaited: 1, throughTeller: 1 }),
  pause: weighted({ none: 5, delay: 2, sleep: 1 }),
  failure: weighted({ none: 8, atRoot: 1, atLast: 1, caught: 1 }),
  limit: weighted({ none: 8, timeout: 1, abort: 1 }),
  ms: fc.constantFrom(1, 10, 150),
  notifies: rarely,
  reminds: rarely,
  isLarge: rarely,
};

const stepsBy = [
  [14, 'transfer', transfer],
  [1, 'strand', { ...transfer, how: weighted({ crash: 1, lose: 1, freeze: 1 }), victim: upTo(2) }],
  [3, 'audit', { root: weighted({ Desk: 1, Teller: 1 }), notifies: rarely }],
  [2, 'read', { account, interleaves: fc.boolean() }],
  [2, 'deposit', { account }],
  // An ordinary request that waits for another account, and so can close a circle.
  [1, 'ask', { account, other: account }],
  [2, 'watch', { isInTurn: fc.boolean(), atAccount: rarely }],
  [1, 'deactivate', { account }],
  [3, 'pass', { ms: fc.constantFrom(1, 10, 100, 400, TAKEOVER_MS + 600) }],
  [1, 'recall', { threads: upTo(2) }],
  [2, 'lose', { nth: upTo(2) }],
  [1, 'crash', {}],
  [1, 'stop', { graceMs: fc.constantFrom(5000, 0) }],
  [2, 'freeze', { isWarned: rarely }],
  [1, 'thaw', {}],
  [
    2,
    'spoilCommit',
    { how: weighted({ fails: 1, failsAfter: 1, isLate: 3 }), ms: fc.constantFrom(10, 150, 2000) },
  ],
  [
    1,
    'erase',
    { how: weighted({ clear: 1, import: 2 }), accounts: fc.array(account, { minLength: 1, maxLength: 2 }) },
  ],
];

const step = fc.oneof(
  ...stepsBy.map(([weight, name, fields]) => ({
    weight,
    arbitrary: fc.record({
      do: fc.constant(name),
      tab: upTo(2),
      /** How many tasks each tab runs before the next step. */
      tasks: fc.constantFrom(0, 0, 0, 2, 5, 10, 20, 40, 80, Infinity),
      ...fields,
    }),
  })),
);

export const programs = fc.record({
  tabs: fc.oneof(
    { weight: 1, arbitrary: fc.array(tabShape, { minLength: 1, maxLength: 2 }) },
    { weight: 3, arbitrary: fc.tuple(tabShape, tabShape, tabShape) },
  ),
  accounts: fc.array(
    fc.record({
      type: weighted({ Saving: 3, Movable: 2, Manual: 1, Reentrant: 1, Booked: 2 }),
      home: upTo(3),
    }),
    { minLength: 2, maxLength: 4, size: 'max' },
  ),
  filtered: rarely,
  steps: fc.array(step, { minLength: 1, maxLength: 14, size: 'max' }),
});
