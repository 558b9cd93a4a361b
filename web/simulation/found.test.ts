// Programs that once broke a guarantee. A seed would mean another program as soon as the generator changes.

import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { runProgram } from './runner.fixture.js';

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

const programs = {
  "a grain's out-of-band argument arrives without isolation": {
    isolated: false,
    steps: [send(call([send(call([], { size: 'outOfBand' }))]))],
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

beforeAll(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] }));
afterAll(() => void vi.useRealTimers());

test.each(Object.entries(programs))('%s', async (_, program) => {
  for (const seed of [1, 2, 3]) {
    const { violation, history } = await runProgram(
      { isolated: true, workers: 1, quantumMs: 2, grains: ['Plain'], ...program },
      seed,
    );
    expect(violation, `${history}`).toBeUndefined();
  }
});
