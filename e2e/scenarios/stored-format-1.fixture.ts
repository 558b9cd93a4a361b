// A database in stored format 1. Users have such data: every release must open this, so never edit it.

const owner = { type: 'Store', key: 'plain' };
const friend = { type: 'Store', key: 'ключ/🌾' };
const inOldState = { type: 'Store', key: 'plain' };
const shared = { label: 'shared' };
const cycle: Record<string, unknown> = {};
cycle.self = cycle;

export const richState = {
  numbers: [0, -0, 1.5, Number.NaN, Number.POSITIVE_INFINITY, 2n ** 70n],
  text: '\uFEFFlone \uD800 surrogate',
  nothing: [null, undefined],
  when: new Date(86_400_000),
  pattern: /a+/giu,
  bytes: new Uint8Array([1, 2, 255]),
  map: new Map<unknown, unknown>([[1, new Set(['a', true])]]),
  twice: [shared, shared],
  cycle,
};

export const records: [key: [type: string, key: string], record: object][] = [
  [['Store', 'plain'], { revision: '1', version: 1, state: { count: 7 }, references: [] }],
  [['Store', ''], { revision: '2', version: 1, state: null, references: [] }],
  [['Store', 'ключ/🌾'], { revision: '18446744073709551615', version: 1, state: richState, references: [] }],
  [
    ['Store', 'linked'],
    {
      revision: '4',
      version: 1,
      state: { owner, friends: new Map([['best', friend]]), lookalike: { type: 'Store', key: 'plain' } },
      references: [owner, friend],
    },
  ],
  [
    ['Profile', 'old'],
    {
      revision: '5',
      version: 1,
      state: { name: 'Ada Lovelace', store: inOldState },
      references: [inOldState],
    },
  ],
];
