// jsdom replaces some of the globals that values are recognised by.

import { GrainmillError, observer, transfer, withOptions } from 'grainmill';
import { startInProcess } from 'grainmill/testing';
import { Grain, host } from 'grainmill/worker';
import { expect, test, vi } from 'vitest';

class SoldOut extends Error {}

class Box extends Grain {
  static options = { persistent: true, idleTimeoutMs: 60_000 };
  state = {};
  echo(value) {
    return value;
  }
  fail(error) {
    throw error;
  }
  async put(value) {
    this.state = { value };
    await this.ctx.writeState();
  }
  get() {
    return this.state.value;
  }
  holds(className) {
    return this.state.value instanceof globalThis[className];
  }
  async wait(signal, onStarted) {
    onStarted();
    await this.ctx.delay(10_000, signal);
  }
}

const errors = { SoldOut };
const app = host({ grains: { Box }, errors });
const boxOf = async (name) => (await startInProcess(app, { errors, name })).grain('Box', 'a');

/** By its bytes, since the matcher is slow on long arrays. */
const comparable = (value) =>
  ArrayBuffer.isView(value) || value instanceof ArrayBuffer
    ? Buffer.from(value.buffer ?? value).toString('hex')
    : value;

test.for(
  Object.entries({
    bytes: Uint8Array.of(1, 2),
    buffer: Uint8Array.of(1, 2).buffer,
    view: new DataView(Uint8Array.of(1, 2).buffer),
    map: new Map([[new Date(1), new Set([/a/g, 1n])]]),
    date: new Date(5),
    error: new RangeError('far'),
    'large bytes': new Uint8Array(1 << 20).fill(7),
    'large floats': new Float64Array(1 << 17).fill(0.5),
    'large buffer': new Uint8Array(1 << 20).fill(7).buffer,
    'large text': 'é'.repeat(1 << 20),
  }),
)('%s arrives, and is stored, with its class', async ([name, value]) => {
  const box = await boxOf(name);
  await box.put(value);
  for (const copy of [await box.echo(value), await (await boxOf(name)).get()]) {
    expect(copy.constructor).toBe(value.constructor);
    expect(comparable(copy)).toEqual(comparable(value));
  }
});

test('a grain finds its stored bytes as a Uint8Array', async () => {
  await (await boxOf('reloaded')).put(Uint8Array.of(1));
  expect(await (await boxOf('reloaded')).holds('Uint8Array')).toBe(true);
});

test('a large value is copied at the call, and a transferred one is detached', async () => {
  const box = await boxOf();
  const bytes = new Uint8Array(1 << 20);
  const copying = box.echo(bytes);
  bytes[0] = 1;
  const moving = box.echo(transfer(bytes, [bytes.buffer]));
  expect([bytes.length, (await copying)[0], (await moving)[0]]).toEqual([0, 0, 1]);
});

test('errors keep their classes', async () => {
  const box = await boxOf();
  for (const error of [new SoldOut('a'), new TypeError('b'), new DOMException('c', 'AbortError')]) {
    const thrown = await box.fail(error).catch((caught) => caught);
    expect(thrown).toBeInstanceOf(error.constructor);
    expect([thrown.name, thrown.message]).toEqual([error.name, error.message]);
  }
  const refusal = await box.echo({ promise: Promise.resolve() }).catch((caught) => caught);
  expect(refusal).toBeInstanceOf(GrainmillError);
  expect(refusal.code).toBe('NOT_COPYABLE');
});

test('a signal aborts as an argument, and as an option', async () => {
  const box = await boxOf();
  const first = new AbortController();
  const onStarted = observer(() => first.abort());
  await expect(box.wait(first.signal, onStarted)).rejects.toMatchObject({ name: 'AbortError' });
  const second = new AbortController();
  const waiting = withOptions(box, { signal: second.signal }).wait(undefined, () => second.abort());
  await expect(waiting).rejects.toMatchObject({ name: 'AbortError' });
});

test('under fake timers an idle grain is collected, and comes back with its dates', async () => {
  vi.useFakeTimers();
  const runtime = await startInProcess(app);
  const box = runtime.grain('Box', 'a');
  await box.put(new Date(5));
  await vi.advanceTimersByTimeAsync(120_000);
  const { processors } = (await runtime.inspect()).schedulers[0];
  expect(processors.filter(({ activations }) => activations > 0)).toEqual([]);
  expect(await box.echo(await box.get())).toEqual(new Date(5));
  vi.useRealTimers();
});
