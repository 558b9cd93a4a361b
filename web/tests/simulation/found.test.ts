// Programs that once broke a guarantee. A seed would mean another program as soon as the generator changes.

import { expect, test } from 'vitest';
import { fakeTheClock, runProgram } from './runner.fixture.js';

const call = (script, more) => ({
  kind: 'call',
  grain: 0,
  access: 'ordinary',
  size: 'small',
  reads: 'all',
  script,
  cleanUp: [],
  ...more,
});
const send = (request, tasks = 0) => ({ do: 'send', request, tasks });
const watch = { do: 'watch', grain: 0, tasks: Infinity };
const pass = { do: 'pass', ms: 300 };
const stream = (script, more) => call(script, { kind: 'stream', ...more });
const items = (times) => ({ do: 'yield', size: 'small', times });
const deadlock = (grain) => call([{ ...send(call([], { grain })), awaited: true }], { grain });
/** Its step awaits a call to the second grain, which is deadlocked. */
const stuckStream = [
  send(deadlock(1), Infinity),
  send(stream([{ ...send(call([], { grain: 1 })), awaited: true }]), Infinity),
];

const programs = {
  'a near call that is lost with its worker does not count as unfinished': {
    grains: ['Reentrant'],
    steps: [{ do: 'chat', grain: 0, request: call([{ do: 'closeWorker' }]), awaited: [] }],
  },
  "a request's calls do not pass for those of a live run that holds its grain": {
    seeds: 40,
    filtered: true,
    grains: ['ReentrantAutoSave'],
    steps: [
      { do: 'watch', grain: 0, ms: 0, tasks: 0 },
      { do: 'converse', grain: 0, other: 0 },
    ],
  },
  "a stop does not wait out its grace for a grain whose onActivate('moved') has failed": {
    seeds: 12,
    workers: 2,
    grains: ['PlainMovable', 'PlainMovable'],
    steps: [
      { do: 'pass', ms: 1 },
      { do: 'crowd', rounds: 2, tasks: Infinity },
      { do: 'hook', grain: 1, hook: 'onActivate', script: [], fails: true },
      { do: 'recall', threads: 3, tasks: Infinity },
      { do: 'stop', graceMs: 1_000_000 },
    ],
  },
  'a tab whose worker was replaced still hears that its database is deleted': {
    isolated: false,
    grains: ['PlainAutoSave'],
    steps: [
      send(call([]), Infinity),
      { do: 'clearStorage', tasks: Infinity },
      { do: 'loseWorker', nth: 0, tasks: Infinity },
      pass,
      { do: 'deleteDatabase' },
    ],
  },
  'a bound handler that waits behind an endless step runs, and lets its grain leave': {
    steps: [
      send(
        stream([{ do: 'deactivate' }, { do: 'bind', ms: 0, times: 1, script: [] }, { do: 'waitForEver' }]),
      ),
    ],
  },
  'a call whose argument is on its way does not overtake one that a stopping owner gives back': {
    seeds: 12,
    otherTabs: [{ isolated: true, workers: 1 }],
    grains: ['AskingOrigin'],
    steps: [
      send(call([{ do: 'delay', ms: 50 }]), Infinity),
      { ...send(call([])), tab: 1 },
      { ...send(call([], { size: 'blob' }), Infinity), tab: 1 },
      { do: 'stop', graceMs: 200, tab: 0 },
    ],
  },
  'an import ends an activation that has read it by itself': {
    seeds: 40,
    grains: ['ReentrantOriginPersistent'],
    steps: [
      send(call([{ do: 'delay', ms: 10 }, { do: 'change' }]), Infinity),
      { do: 'importStorage', grain: 0, count: 1, hasReminder: false, tasks: 10 },
      send(call([{ do: 'readState', awaited: false }])),
    ],
  },
  'the late look at an import does not end a new activation whose clearState waits': {
    seeds: 12,
    grains: ['PlainOriginPersistent'],
    steps: [
      send(call([{ do: 'sleep', ms: 0 }])),
      send(call([{ do: 'clearState', awaited: false }])),
      send(call([]), Infinity),
      { do: 'importStorage', grain: 0, count: 1, hasReminder: false, tasks: 0 },
    ],
  },
  'a call whose argument comes after its tab has become the owner is still asked about': {
    seeds: 12,
    otherTabs: [{ isolated: true, workers: 1 }],
    grains: ['AskingOriginAutoSaveIdle'],
    steps: [
      send(
        call([{ do: 'setTimer', access: 'ordinary', ms: 0, ticks: 1, awaited: true, script: [] }], {
          interleaves: true,
          size: 'blob',
        }),
      ),
      { do: 'importStorage', grain: 0, count: 1, hasReminder: false, tasks: 0 },
      { do: 'abortedBurst', grain: 0, count: 3, tasksBefore: 10, tasks: 0, tab: 1 },
    ],
  },
  'a step that has asked to leave is waited for while a call that it does not await is out': {
    grains: ['Plain', 'Plain'],
    steps: [
      send(stream([{ do: 'waitForEver' }])),
      send(stream([send(call([])), { do: 'deactivate' }, { do: 'waitForEver' }], { grain: 1 })),
    ],
  },
  'a stream that ends as a background turn begins does not pass that turn for saved': {
    seeds: 12,
    grains: ['PlainAutoSave'],
    steps: [
      send(stream([{ do: 'delay', ms: 50 }], { access: 'readOnly' })),
      send(call(Array(2).fill({ do: 'changeLater', ms: 50 }), { access: 'alwaysInterleave' })),
      { ...watch, tasks: 0 },
    ],
  },
  'a clear beside setReminder does not end an origin grain that has no stored state': {
    seeds: 12,
    grains: ['PlainOrigin'],
    steps: [
      send(call([]), Infinity),
      send(
        call([
          { do: 'setReminder', ms: 0 },
          { do: 'sleep', ms: 10 },
        ]),
        2,
      ),
      { do: 'clearStorage' },
    ],
  },
  ...Object.fromEntries(
    ['clearState', 'writeState'].map((operation) => [
      `after onActivate('moved') has begun ${operation} and failed, the next call meets no conflict`,
      {
        seeds: 12,
        workers: 2,
        grains: ['PlainMovable', 'PlainAutoSaveMovable'],
        steps: [
          { do: 'pass', ms: 1 },
          { do: 'crowd', rounds: 2, tasks: Infinity },
          { do: 'hook', grain: 1, hook: 'onActivate', script: [{ do: operation }], fails: true },
          { do: 'recall', threads: 3 },
        ],
      },
    ]),
  ),
  'a live value sees work that has outlasted its request, beside a reader': {
    steps: [
      watch,
      send(call([{ do: 'changeLater', ms: 10 }]), Infinity),
      send(call([{ do: 'sleep', ms: 50 }], { access: 'readOnly' })),
    ],
  },
  'a reader shows no unsaved change of work that has outlasted its request': {
    grains: ['PlainAutoSave'],
    steps: [
      send(
        call(
          [
            { do: 'sleep', ms: 1 },
            { do: 'changeLater', ms: 1 },
          ],
          { access: 'alwaysInterleave' },
        ),
      ),
      send(call([{ do: 'sleep', ms: 50 }], { access: 'readOnly' })),
    ],
  },
  'a closed stream is left behind though its own call is kept for mayInterleave': {
    grains: ['Asking'],
    steps: [send(stream([send(call([], { size: 'outOfBand' })), { do: 'waitForEver' }]))],
  },
  'a live value sees a clear that ends beside a reader': {
    grains: ['ReentrantAutoSave'],
    steps: [
      watch,
      send(call([{ do: 'delay', ms: 50 }], { access: 'readOnly' }), Infinity),
      send(call([{ do: 'changeAcrossAwait', ms: 10 }, { do: 'clearState' }]), Infinity),
    ],
  },
  "a grain's out-of-band argument arrives without isolation": {
    isolated: false,
    steps: [send(call([send(call([], { size: 'outOfBand' }))]))],
  },
  'a grain moves with what a read has left that outlasted its onDeactivate': {
    workers: 2,
    quantumMs: 0,
    startsRecalled: true,
    seeds: 20,
    grains: ['AskingPersistentMovable', 'PlainMovable', 'PlainMovable', 'ReentrantPersistentMovable'],
    steps: [
      { do: 'crowd', rounds: 2, tasks: 0 },
      {
        do: 'hook',
        grain: 0,
        hook: 'onDeactivate',
        script: [{ do: 'readState' }, { do: 'change' }],
        tasks: 0,
      },
    ],
  },
  'a stream keeps its place behind an incoming filter': {
    filtered: true,
    grains: ['Reentrant'],
    steps: [send(call([], { kind: 'stream' })), send(call([])), send(call([]))],
  },
  'onDeactivate does not get the context of a request that still runs': {
    grains: ['Reentrant'],
    steps: [
      send(call([{ do: 'delay', ms: 5000 }], { hasContext: true }), Infinity),
      {
        do: 'hook',
        grain: 0,
        hook: 'onDeactivate',
        script: [{ do: 'readContext' }, { do: 'delay', ms: 0 }, { do: 'readContext' }],
      },
      { do: 'stop', graceMs: 0 },
    ],
  },
  "a generator's finally does not get the context of another stream at a deactivation": {
    grains: ['Reentrant'],
    steps: [
      send(call([{ do: 'waitForEver' }], { kind: 'stream', hasContext: true })),
      send(
        call([{ do: 'yield', size: 'small', times: 40 }], {
          kind: 'stream',
          reads: 'none',
          cleanUp: [{ do: 'readContext' }],
        }),
        Infinity,
      ),
      send(call([{ do: 'deactivate' }]), Infinity),
    ],
  },
  "a generator's finally has its context when a deactivation comes just after an item": {
    steps: [
      send(stream([], { cleanUp: [{ do: 'deactivate' }] })),
      send(
        stream([items(1)], {
          access: 'alwaysInterleave',
          hasContext: true,
          cleanUp: [{ do: 'readContext' }],
        }),
      ),
    ],
  },
  'a deactivation that one stream asks for does not wait for another of its method': {
    filtered: true,
    grains: ['Reentrant', 'Plain'],
    steps: [...stuckStream, send(stream([{ do: 'deactivate' }]), Infinity)],
  },
  "a deactivation that a filtered generator's finally asks for may wait for any step": {
    filtered: true,
    grains: ['Reentrant', 'Plain'],
    steps: [...stuckStream, send(stream([], { cleanUp: [{ do: 'deactivate' }] }), Infinity)],
  },
  "a deactivation that an unfiltered generator's finally asks for waits for no other step": {
    grains: ['Reentrant', 'Plain'],
    steps: [...stuckStream, send(stream([], { cleanUp: [{ do: 'deactivate' }] }), Infinity)],
  },
  'a deactivation that is asked for after an await may wait for any step': {
    grains: ['Reentrant', 'Plain'],
    steps: [...stuckStream, send(stream([{ do: 'sleep', ms: 10 }, { do: 'deactivate' }]), Infinity)],
  },
  'a permit is passed on until the generator that it came with has returned': {
    isolated: false,
    grains: ['PlainAutoSaveMovable'],
    steps: [
      send(
        call([
          { ...send(stream([], { access: 'readOnly', size: 'large', reads: 'none' })), reentry: true },
          send(call([{ ...send(call([])), awaited: true }], { kind: 'oneWay' })),
        ]),
      ),
    ],
  },
  'a live value follows a change that outlasts its request': {
    steps: [watch, send(call([{ do: 'changeLater', ms: 200 }]), Infinity), pass],
  },
  'a live value follows a read that outlasts its request': {
    grains: ['PlainPersistent'],
    steps: [
      send(call([{ do: 'change' }, { do: 'writeState', awaited: true }, { do: 'change' }]), Infinity),
      watch,
      pass,
      send(call([{ do: 'readState' }])),
    ],
  },
  'a live value that waits to try again leaves no timer after stop': {
    grains: ['PlainPersistent'],
    steps: [{ do: 'failStorage', operation: 'read' }, watch, { do: 'stop', graceMs: 0 }],
  },
};

fakeTheClock();

/** Fails if a run breaks a guarantee. */
async function historiesOf(program, seeds = 3) {
  const histories = [];
  for (let seed = 1; seed <= seeds; seed++) {
    const { violation, history } = await runProgram(
      { isolated: true, workers: 1, quantumMs: 2, grains: ['Plain'], ...program },
      seed,
    );
    expect(violation, `${history}`).toBeUndefined();
    histories.push(history);
  }
  return histories;
}

test.each(Object.entries(programs))('%s', async (_, program) => {
  await historiesOf(program, program.seeds);
});

test('a failed save ends a stream of a grain that cannot leave yet, and is reported once', async () => {
  const script = [{ do: 'sleep', ms: 10 }, { do: 'change' }, items(40)];
  const steps = [
    send(stream(script, { access: 'alwaysInterleave' }), Infinity),
    send(deadlock(0), Infinity),
    { do: 'failStorage', operation: 'write' },
  ];
  for (const history of await historiesOf({ grains: ['PlainAutoSave'], steps })) {
    expect(history.requests[0].outcome).toBe('STORAGE_FAILED');
    const reports = history.diagnostics.filter(({ message }) => message.includes('could not be saved'));
    expect(reports).toHaveLength(1);
  }
});

test('with autoSave, a change before clearState does not conflict with the deletion', async () => {
  const steps = [
    send(call([{ do: 'change' }]), Infinity),
    send(call([{ do: 'change' }, { do: 'clearState', awaited: true }])),
    send(call([], { access: 'alwaysInterleave' })),
  ];
  for (const history of await historiesOf({ grains: ['PlainAutoSave'], steps })) {
    expect(history.requests.slice(0, 3).map(({ outcome }) => outcome)).toEqual(['ok', 'ok', 'ok']);
    expect(history.grains[0].versions.at(-1).marks ?? []).toEqual([]);
  }
});

test('a reminder ticks although its worker was lost as it stored it', async () => {
  const steps = [send(call([{ do: 'setReminder', ms: 0 }])), send(call([]), 6), { do: 'loseWorker', nth: 0 }];
  await historiesOf({ isolated: false, steps }, 40);
});

test('a stream from another tab that runs past requestLimitMs fails as a local one does', async () => {
  const program = {
    grains: ['PlainOriginLimited'],
    otherTabs: [{ isolated: true, workers: 1 }],
    quantumMs: 0,
    steps: [send(call([]), 1), { ...send(stream([{ do: 'waitForEver' }])), tab: 1 }],
  };
  for (const { requests } of await historiesOf(program, 20)) expect(requests[1].outcome).toBe('TIMEOUT');
});

test('a question that is open when the grace of a stop ends fails with STOPPED', async () => {
  const ask = { do: 'ask', size: 'small', ms: 5000, awaited: true };
  const steps = [send(call([ask]), Infinity), { do: 'stop', graceMs: 20 }];
  for (const { questions } of await historiesOf({ steps })) expect(questions[0].outcome).toBe('STOPPED');
});
