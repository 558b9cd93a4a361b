// Generates programs. A new feature is a row here, and a row of the same name where it is carried out:
// in `actions` (script.fixture.ts) for what a method does, or in `steps` (steps.fixture.ts) for a page.

import fc from 'fast-check';
import { Random } from '../../testing/random.js';
import { withTables } from './table-program.fixture.js';

export const TAKEOVER_MS = 1000;
export const CALL_TIMEOUT_MS = 400;
/** A stop's grace that must never run out. */
export const PATIENT_MS = 1_000_000;

const admissions = {
  Plain: {},
  Reentrant: { reentrant: true },
  Asking: { mayInterleave: (_method, [message]) => message?.interleaves === true },
};

const lives = {
  '': {},
  Idle: { idleTimeoutMs: 20 },
  Stateless: { stateless: true },
  Movable: { movable: true },
  MovableIdle: { movable: true, idleTimeoutMs: 20 },
  Persistent: { scope: 'runtime', persistent: true },
  PersistentMovable: { scope: 'runtime', persistent: true, movable: true },
  AutoSave: { scope: 'runtime', persistent: true, autoSave: true },
  AutoSaveMovable: { scope: 'runtime', persistent: true, autoSave: true, movable: true },
  Limited: { requestLimitMs: 30 },
  LimitedAutoSave: { scope: 'runtime', requestLimitMs: 30, persistent: true, autoSave: true },
  Origin: { scope: 'origin' },
  OriginLimited: { scope: 'origin', requestLimitMs: 30 },
  OriginPersistent: { persistent: true, movable: true },
  OriginAutoSave: { persistent: true, autoSave: true },
  OriginAutoSaveIdle: { scope: 'origin', persistent: true, autoSave: true, idleTimeoutMs: 20 },
};

export const isOrigin = ({ scope, persistent }) => (scope ? scope === 'origin' : Boolean(persistent));

/** The options of each grain type. */
export const grainTypes = Object.fromEntries(
  Object.entries(admissions).flatMap(([first, admission]) =>
    Object.entries(lives).map(([second, life]) => [first + second, { ...admission, ...life }]),
  ),
);

class Sealed {
  #text;
  constructor(text) {
    this.#text = text;
  }
  open() {
    return this.#text;
  }
}

class Parcel {
  contents = new Map([['sealed', new Sealed('v')]]);
  open() {
    return this.contents.get('sealed').open();
  }
}

export const classes = {
  Parcel,
  Sealed: {
    is: (value) => value instanceof Sealed,
    encode: (value) => value.open(),
    decode: (text) => new Sealed(text),
  },
};

/** A value of over 1/32 of the region travels out of band, and so does a Blob. */
export const values = {
  small: 'v',
  large: 'v'.repeat(20_000),
  outOfBand: 'v'.repeat(40_000),
  blob: new Blob(['v']),
  instance: new Parcel(),
};

const MOST_GRAINS = 4;

// The first choice is the one that a failure shrinks to.
const oneOf = fc.constantFrom;
const record = (fields) => fc.record(fields, { noNullPrototype: true });
const list = (item, maxLength) => fc.array(item, { maxLength, size: 'max' });
const grain = fc.nat(MOST_GRAINS - 1);
const nth = fc.nat(7);
const ms = oneOf(0, 1, 10, 50);
/** How many tasks the threads run before the page goes on. */
const tasks = oneOf(0, 0, 1, 3, 10, Infinity, Infinity);
const awaited = fc.boolean();
const size = oneOf('small', 'small', ...Object.keys(values));
const shape = { isolated: oneOf(true, true, true, false), workers: oneOf(1, 2, 2, 3, 3) };
/** Aims a step at the tab that last activated an origin grain. */
const atOwner = oneOf(false, true, true);
const access = oneOf('ordinary', 'ordinary', 'readOnly', 'alwaysInterleave');

/** Each row is a weight and the fields. Those that hold a script are left out at the deepest level. */
const actionRows = (inner) => ({
  change: [4, {}],
  changeAcrossAwait: [2, { ms }],
  changeLater: [2, { ms, from: oneOf('delay', 'listener') }],
  delay: [3, { ms }],
  sleep: [3, { ms }],
  linger: [0.5, { ms: oneOf(TAKEOVER_MS + 50, TAKEOVER_MS + 200) }],
  writeState: [4, { awaited }],
  readState: [3, { awaited }],
  clearState: [1, { awaited }],
  resizeState: [1, { size }],
  deactivate: [3, {}],
  setReminder: [1, { ms, tick: oneOf('quick', 'quick', 'quick', 'failing', 'failing', 'slow') }],
  readContext: [2, {}],
  callBack: [1, { size }],
  ask: [2, { size, ms, awaited: oneOf(true, true, false), fails: oneOf(false, false, true) }],
  yield: [4, { size, times: oneOf(1, 1, 1, 20) }],
  waitForEver: [2, {}],
  waitForAbort: [1, {}],
  throw: [1, {}],
  closeWorker: [0.3, {}],
  ...(inner && {
    bind: [2, { ms, times: oneOf(1, 1, 3), script: inner.script }],
    setTimer: [3, { access, ms, ticks: oneOf(1, 1, 3), awaited, script: inner.script }],
    send: [5, { request: inner.request, awaited: oneOf(false, true, true), reentry: fc.boolean() }],
  }),
});

const stepRows = ({ request, script }, inner) => ({
  send: [14, { request }],
  burst: [2, { grain, size, count: oneOf(2, 2, 10, 30) }],
  abortedBurst: [1.5, { grain, count: oneOf(3, 10, 10, 30, 200), tasksBefore: tasks }],
  queue: [0.3, { grain }],
  crowd: [2, { rounds: oneOf(2, 8) }],
  converse: [0.7, { grain, other: grain }],
  chat: [5, { grain, request: inner.request, awaited: list(awaited, 4) }],
  giveUp: [2, { nth }],
  pass: [3, { ms: oneOf(1, 10, 60, 300) }],
  recall: [2, { threads: oneOf(3, 1) }],
  loseWorker: [1, { nth }],
  failStorage: [1, { operation: oneOf('write', 'write', 'read') }],
  writeElsewhere: [2, { grain }],
  clearStorage: [1, {}],
  deleteDatabase: [0.5, {}],
  importStorage: [1, { grain, count: oneOf(1, 2), hasReminder: fc.boolean() }],
  exportStorage: [1, {}],
  watch: [2, { grain, ms, isChanged: fc.boolean() }],
  unwatch: [0.5, { nth }],
  hook: [2, { grain, hook: oneOf('onActivate', 'onDeactivate'), script, fails: fc.boolean() }],
  stop: [0.3, { graceMs: oneOf(0, 20, 200, PATIENT_MS) }],
});

/** From the shortest wait in which a takeover begins to one in which it surely ends. */
const pastTakeover = oneOf(1500, 100, 150, 250, 500, 500);

/** Further steps, for a program with several tabs. */
const tabRows = ({ request }) => ({
  open: [0.5, shape],
  stop: [2, { atOwner, graceMs: oneOf(PATIENT_MS, PATIENT_MS, PATIENT_MS, 0, 200) }],
  crash: [1, { atOwner }],
  freeze: [2, { atOwner, isWarned: oneOf(false, false, true) }],
  thaw: [1, { nth }],
  lag: [2, { atOwner, tasksBefore: tasks }],
  outwait: [2, { ms: pastTakeover }],
  takeOver: [2, { atOwner, request, isAsleep: fc.boolean(), tasksBefore: tasks, ms: pastTakeover }],
});

/**
 * The programs of one seed. It leaves out some rows and favours others, since a fault that needs three
 * features together is rarely met by programs that use a little of everything.
 */
export function programs(seed) {
  const random = new Random(seed);
  const factors = {};
  const factorOf = (name) => (factors[name] ??= [0, 0, 1, 1, 4][random.below(5)]);
  const choice = (rows, always, common) =>
    fc.oneof(
      ...Object.entries(rows).map(([name, [weight, fields]]) => ({
        weight: Math.ceil(10 * weight * (factorOf(name) || Number(name === always))),
        arbitrary: record({ do: fc.constant(name), ...fields, ...common }),
      })),
    );
  const level = (inner, length) => {
    const script = list(choice(actionRows(inner), 'change'), length);
    const request = record({
      kind: oneOf('call', 'call', 'call', 'call', 'oneWay', 'stream', 'stream', 'task', 'taskStream'),
      grain,
      access,
      /** What `mayInterleave` answers. */
      interleaves: oneOf(false, false, true),
      size,
      hasContext: fc.boolean(),
      limit: oneOf('none', 'none', 'none', 'signal', 'signal', 'timeout'),
      reads: oneOf('all', 'all', 'one', 'none'),
      script,
      /** A generator's `finally`. */
      cleanUp: list(choice(actionRows(), 'change'), 1),
    });
    return { script, request };
  };
  const inner = level(level(undefined, 2), 3);
  const parts = level(inner, 5);
  const theme = ['any', 'any', 'any', 'moving', 'moving', 'tabs', 'origin', 'origin'][random.below(8)];
  const hasTabs = theme === 'tabs' || theme === 'origin';
  const step = hasTabs
    ? choice({ ...stepRows(parts, inner), ...tabRows(parts) }, 'send', { tasks, tab: nth })
    : choice(stepRows(parts, inner), 'send', { tasks });
  const isMoving = theme === 'moving';
  const fits = (options) => (isMoving ? options.movable : theme !== 'origin' || isOrigin(options));
  const types = Object.keys(grainTypes).filter((type) => fits(grainTypes[type]));
  return record({
    ...shape,
    ...(hasTabs && { otherTabs: fc.array(record(shape), { minLength: 1, maxLength: 2 }) }),
    /** Filters that only pass the call on: outgoing in the page and in workers, and incoming. */
    filtered: oneOf(false, false, true),
    quantumMs: oneOf(2, 0, 20),
    /** Mostly none, so that a call which is forgotten hangs, and does not pass for one that timed out. */
    callTimeoutMs: oneOf(...Array(7).fill(Infinity), CALL_TIMEOUT_MS),
    /** Grains then gather on one worker, and have reason to move later. */
    startsRecalled: fc.boolean(),
    grains: fc.array(oneOf(...types), {
      minLength: 1,
      maxLength: isMoving ? MOST_GRAINS : 1 + random.below(MOST_GRAINS),
    }),
    steps: list(step, 20),
  }).map((program) => withTables(program, seed));
}
