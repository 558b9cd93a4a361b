import { expect, onTestFinished, test } from 'vitest';
import { WorkerTransport } from '../../region/near-calls.js';
import { NEVER } from './history.fixture.js';
import { hasOverrun } from './loss-rules.fixture.js';
import { programs } from './program.fixture.js';
import { fakeTheClock, runProgram } from './runner.fixture.js';
import { count, DEFAULT_SEEDS, explain, first, programOf } from './seeds.fixture.js';

/** What a history shows to have happened. */
function* featuresOf(history) {
  for (const { kind, size, outcome, tab, starts, peeked, lastMarks } of history.requests) {
    yield* [starts.length > 0 && kind, outcome];
    const host = starts[0]?.activation?.tab ?? tab;
    if (host !== tab) yield* [kind, size, outcome].map((each) => `forwarded ${each}`);
    if (lastMarks?.length > peeked?.length) yield 'changed during a live run';
  }
  for (const activation of history.activations) {
    const { ending, fencedAt, tab, previous, firstMarks } = activation;
    yield* [ending, fencedAt !== NEVER && 'takeover', hasOverrun(history, activation) && 'abandoned'];
    if (previous && previous.tab !== tab) yield `handed over when ${previous.ending}`;
    if (firstMarks.some((mark) => history.marks[mark].import)) yield 'imported state';
  }
  for (const { tab, grain, states } of history.watches)
    if (grain.isOrigin && grain.activations[0]?.tab !== tab && states.at(-1).value) yield 'forwarded live';
  for (const { kind } of [...history.diagnostics, ...history.troubles]) yield kind;
  for (const { outcome } of history.stateOperations) yield outcome;
  for (const { found } of history.rowReads) yield found && 'rows read';
  for (const { outcome } of history.questions) yield outcome && `answer ${outcome}`;
  for (const { kind, outcome, isDeletion, found = [] } of history.storageUses) {
    yield isDeletion && 'deletion';
    yield `${kind} ${outcome}`;
    for (const { marks, reminders, tables } of found)
      yield* [tables && 'exported rows', marks && 'exported state', reminders && 'exported tick'];
  }
}

/** Gathers the ways that near calls take, which no history shows. */
function watchNearCalls() {
  const ways = new Set<string>();
  const { prototype } = WorkerTransport;
  const { dispatch, holdReply, pause } = prototype;
  onTestFinished(() => void Object.assign(prototype, { dispatch, holdReply, pause }));
  prototype.dispatch = function (mayStart) {
    const isPending = this.pending !== undefined;
    const hasStarted = dispatch.call(this, mayStart);
    if (isPending) ways.add(hasStarted ? 'near start' : 'near call queued');
    return hasStarted;
  };
  prototype.holdReply = function (...args) {
    const isHeld = holdReply.apply(this, args);
    if (isHeld) ways.add('near reply');
    return isHeld;
  };
  prototype.pause = function () {
    if (this.suspended.some(({ handle }) => handle === 0)) ways.add('near call lasted');
    pause.call(this);
  };
  return ways;
}

const WANTED = [
  ...['near start', 'near call queued', 'near reply', 'near call lasted'],
  ...['rows read', 'exported rows'],
  ...['call', 'oneWay', 'stream', 'timer', 'task', 'taskStream', 'reminder', 'live', 'event', 'deletion'],
  ...['ok', 'aborted', 'closed', 'TIMEOUT', 'WORKER_LOST', 'STOPPED', 'INVALID_OPERATION', 'stuck-request'],
  ...['STATE_CONFLICT', 'STATE_CLEARED', 'STORAGE_FAILED', 'changed during a live run'],
  ...['requested', 'idle', 'moved', 'stopped', 'failed', 'lost', 'discarded', 'abandoned'],
  ...['answer ok', 'answer planned', 'answer INVALID_OPERATION', 'crash', 'silence', 'takeover'],
  ...['clear ok', 'import ok', 'export ok', 'imported state', 'exported state', 'exported tick'],
  ...['call', 'oneWay', 'stream', 'live', 'instance', 'outOfBand'].map((each) => `forwarded ${each}`),
  ...['forwarded aborted', 'forwarded WORKER_LOST'],
  ...['requested', 'stopped', 'lost', 'terminated'].map((ending) => `handed over when ${ending}`),
];

fakeTheClock();

test(`the guarantees hold in ${count} generated programs, from seed ${first}`, { timeout: 0 }, async () => {
  const seen = {};
  const ways = watchNearCalls();
  for (let seed = first; seed < first + count; seed++) {
    const program = programOf(programs(seed), seed);
    const { history, violation } = await runProgram(program, seed);
    if (violation) expect.fail(await explain(programs(seed), runProgram, seed, violation));
    for (const feature of new Set([...featuresOf(history), ...ways]))
      if (feature) seen[feature] = (seen[feature] ?? 0) + 1;
    ways.clear();
  }
  if (process.env.SIMULATION_SEEDS) console.log('Programs in which each thing happened:', seen);
  const missing = WANTED.filter((feature) => !seen[feature]);
  if (count >= DEFAULT_SEEDS) expect(missing, 'What never happened').toEqual([]);
});
