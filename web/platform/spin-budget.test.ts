import { expect, test } from 'vitest';
import { SpinBudget } from './spin-budget.js';

function repeat(times: number, action: () => void) {
  for (let count = 0; count < times; count++) action();
}

test('calls that are far apart end the spinning, and one close call brings it back', () => {
  const budget = new SpinBudget();
  repeat(6, () => budget.woken(5));
  expect(budget.ms).toBe(0);
  budget.woken(0.1);
  expect(budget.ms).toBe(0.25);
});

test('only short waits earn a longer spin, up to 2 ms, and one spin in vain uses it up', () => {
  const budget = new SpinBudget();
  repeat(1000, () => budget.paidOff(0.2));
  expect(budget.ms).toBe(0.25);
  repeat(1000, () => budget.paidOff(0.001));
  expect(budget.ms).toBe(2);
  budget.woken(5);
  expect(budget.ms).toBe(0.25);
});
