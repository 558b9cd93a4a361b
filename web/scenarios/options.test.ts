import { awaitable } from 'grainmill';
import { startInProcess } from 'grainmill/testing';
import { host } from 'grainmill/worker';
import { expect, test } from 'vitest';

const app = host({ tasks: { nothing() {} } });

test.each([
  [{ filters: [() => {}] }, 'options.filters'],
  [{ filters: { incoming: [] } }, 'incoming'],
  [{ filters: { outgoing: [undefined] } }, 'options.filters.outgoing must be a list of functions'],
  [{ callerStacks: 1 }, 'options.callerStacks'],
  [{ config: { getToken() {} } }, 'options.config.getToken is a function'],
  [{ config: { stream: new ReadableStream() } }, 'options.config'],
])('a start with %o is refused', async (options, message) => {
  await expect(startInProcess(app, options)).rejects.toThrow(message);
});

test.each([
  [[class Point {}], 'classes'],
  [{ A: undefined }, 'classes.A'],
  [{ A: () => {} }, 'classes.A'],
  [{ A: Object }, 'classes.A'],
  [{ A: Number }, 'classes.A'],
  [{ A: URL }, 'classes.A'],
  [{ A: class extends Map {} }, 'extends no built-in'],
  [{ A: class extends Error {} }, 'extends no built-in'],
  [{ A: class extends Uint8Array {} }, 'extends no built-in'],
  [{ A: { is() {}, encode() {} } }, 'classes.A.decode'],
])('the classes %o are refused on both sides', async (classes, message) => {
  expect(() => host({ classes })).toThrow(message);
  await expect(startInProcess(app, { classes })).rejects.toThrow(message);
});

test('awaitable takes only a function', () => {
  expect(() => awaitable(Promise.resolve())).toThrow("awaitable's callback must be a function");
});
