import { expect, test } from 'vitest';
import { Patience } from './patience.js';

function sentAt(now) {
  const patience = new Patience();
  patience.hasSent = true;
  expect(patience.take(now, 100)).toBe(0);
  return patience;
}

test.each([
  [5, 100, 0],
  [20, 100, 2],
  [5000, 100, 4],
  [5000, 15, 0],
])('a reply %i ms after the last of %i calls allows a doze of %i ms', (afterMs, callsOut, ms) => {
  const patience = sentAt(1000);
  patience.hasReceived = true;
  expect(patience.take(1000 + afterMs, callsOut)).toBe(ms);
});

test('a doze that brings nothing is the last', () => {
  const patience = sentAt(0);
  patience.hasReceived = true;
  expect([patience.take(100, 100), patience.take(104, 100)]).toEqual([4, 0]);
});

test('a new call is answered without delay', () => {
  const patience = sentAt(0);
  patience.hasSent = patience.hasReceived = true;
  expect(patience.take(100, 100)).toBe(0);
});
