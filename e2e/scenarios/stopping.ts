import { expect, scenario } from '../harness/scenario.js';
import { gate, ONE_WORKER, outcome, range } from './faults.support.js';

const worker = () => new Worker(new URL('./stopping.grains.ts', import.meta.url), { type: 'module' });

const GRACE_MS = 200;
/** Generous for a loaded machine, yet below the 5 s that `onDeactivate` gets outside `stop`. */
const SLACK_MS = 3000;

scenario('stop serves what it has accepted, lets grains call and save, and refuses new calls', async (t) => {
  const runtime = await t.start({ worker, memoryBytes: 2 ** 20, schedulers: ONE_WORKER });
  const clerk = (key: string) => runtime.grain('Clerk', key);
  await clerk('throws').add();
  const started = gate();
  const running = clerk('a').relayOnSignal(t.name, started.open);
  // More than the region takes, so the page still holds some back.
  const queued = range(5000).map(() => clerk('a').add());
  const stream = clerk('streamer').countTo(100);
  await started.opened;

  const stopping = runtime.stop({ graceMs: 60_000 });
  const next = t.start({ worker, schedulers: ONE_WORKER });
  expect(await outcome(clerk('b').add())).toBe('STOPPED');
  expect(await outcome(clerk('b').countTo(1).next())).toBe('STOPPED');
  expect(await outcome(runtime.run('never', []))).toBe('STOPPED');
  const channel = new BroadcastChannel(t.name);
  t.defer(() => channel.close());
  channel.postMessage('go on');
  expect(await running).toBe(1);
  expect(await Promise.all(queued)).toEqual(range(5000).map((n) => n + 1));
  expect(await Array.fromAsync(stream)).toEqual(range(100));

  // The next runtime of the same name has waited for these writes.
  const successor = await next;
  expect(await successor.grain('Clerk', 'a').get()).toEqual({ count: 5000, reason: 'stopped' });
  expect(await successor.grain('Clerk', 'helper').get()).toEqual({ count: 1, reason: 'stopped' });
  await Promise.all([stopping, runtime.stop()]);
  expect(await outcome(runtime.inspect())).toBe('STOPPED');
  expect(t.diagnostics).toMatchObject([{ kind: 'unhandled-error', grains: ['Clerk/throws'] }]);
});

scenario('stop settles running, queued and streaming calls in time, though onDeactivate hangs', async (t) => {
  const runtime = await t.start({ worker, memoryBytes: 2 ** 20, schedulers: ONE_WORKER });
  const clerk = (key: string) => runtime.grain('Clerk', key);
  await clerk('hangs').add();
  const [stalled, unread] = [clerk('stalled').stall(), clerk('unread').countTo(Infinity)];
  await Promise.all([stalled.next(), unread.next()]);
  const started = gate();
  const calls = [
    clerk('a').hang(started.open),
    clerk('near').relayHang(),
    runtime.run('never', []),
    stalled.next(),
    clerk('a').countTo(1).next(),
    clerk('a').add(new Blob(['waits outside the mailbox'])),
    ...range(5000).map(() => clerk('a').add()),
  ];
  const settledAt: number[] = [];
  const outcomes = calls.map((call) => outcome(call).finally(() => settledAt.push(performance.now())));
  await started.opened;

  const began = performance.now();
  await runtime.stop({ graceMs: GRACE_MS });
  expect(performance.now() - began).toBeLessThan(GRACE_MS + SLACK_MS);
  expect(settledAt).toHaveLength(calls.length);
  expect(settledAt[0] - began).toBeGreaterThan(GRACE_MS - 5);
  expect(new Set(await Promise.all(outcomes))).toEqual(new Set(['STOPPED']));
  expect(await outcome(Array.fromAsync(unread))).toBe('STOPPED');
});

scenario('stop ends in time though a grain is in an endless loop', async (t) => {
  const runtime = await t.start({ worker, schedulers: ONE_WORKER });
  const clerk = runtime.grain('Clerk', 'a');
  const started = gate();
  const outcomes = [clerk.loop(started.open), clerk.add()].map(outcome);
  await started.opened;

  const began = performance.now();
  await runtime.stop({ graceMs: GRACE_MS });
  expect(performance.now() - began).toBeLessThan(GRACE_MS + SLACK_MS);
  expect(await Promise.all(outcomes)).toEqual(['STOPPED', 'STOPPED']);
});
