// The page posts long text to a grain's worker unasked, so a copy may be left where its call never starts.
import { withOptions } from 'grainmill';
import { Grain, host } from 'grainmill/worker';
import { expect, vi } from 'vitest';
import { OutOfBand } from '../transport/out-of-band.js';
import { scenario } from './harness.fixture.js';
import { outcome, range, sleep, thread, withWorkers } from './helpers.fixture.js';

const textOf = (n) => `${n} é\ud800`.padEnd(50_000, '.');

class Pad extends Grain {
  static options = { methods: { close: 'alwaysInterleave' } };
  seen = [];
  echo(text) {
    this.seen.push(Number.parseInt(text, 10));
    return text;
  }
  list() {
    return this.seen;
  }
  wait(ms) {
    return this.ctx.delay(ms);
  }
  close() {
    thread.close(this.ctx.workerId);
  }
}

const app = host({ grains: { Pad } });

/** `unread` gives the payloads that have come to a thread which still lives, and are kept there. */
async function watched(t) {
  const runtime = await t.start(app, withWorkers(2));
  const pad = runtime.grain('Pad', '');
  await pad.list();
  const [arrive, offer] = ['arrive', 'offer'].map((name) => vi.spyOn(OutOfBand.prototype, name));
  t.defer(() => vi.restoreAllMocks());
  const unread = () => arrive.mock.calls.filter(([id], at) => arrive.mock.contexts[at].has(id));
  const offers = () => offer.mock.results.filter(({ value }) => value).length;
  return { pad, unread, offers };
}

scenario('long text arrives whole both ways, in its place among other calls', async (t) => {
  const { pad, unread, offers } = await watched(t);
  const texts = range(12).map((n) => (n % 3 ? textOf(n) : `${n}`));
  expect(await Promise.all(texts.map((text) => pad.echo(text)))).toEqual(texts);
  expect(await pad.list()).toEqual(range(12));
  expect(offers()).toBe(t.isolated ? 8 : 0);
  expect(unread()).toEqual([]);
});

scenario('the text of a call that never starts is kept nowhere', async (t) => {
  const { pad, unread } = await watched(t);
  const waiting = pad.wait(100);
  const controller = new AbortController();
  const calls = [{ timeoutMs: 20 }, { signal: controller.signal }].map((options, n) =>
    outcome(withOptions(pad, options).echo(textOf(n))),
  );
  await sleep(10);
  controller.abort('enough');
  expect(await Promise.all(calls)).toEqual(['TIMEOUT', 'enough']);
  await waiting;
  expect(await pad.list()).toEqual([]);
  await sleep(10);
  expect(unread()).toEqual([]);
});

scenario(
  'text that was posted to a worker which is then lost reaches the next',
  async (t) => {
    const { pad, offers } = await watched(t);
    const waiting = outcome(pad.wait(1000));
    await sleep(10);
    const closing = outcome(pad.close());
    const echo = pad.echo(textOf(1));
    expect(offers()).toBe(1);
    expect([await waiting, await closing]).toEqual(['WORKER_LOST', 'WORKER_LOST']);
    expect(await echo).toBe(textOf(1));
  },
  { needs: 'queued calls outlive their worker only in a shared region' },
);
