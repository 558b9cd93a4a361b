import { expect, test } from 'vitest';
import { SpinBudget } from './spin-budget.js';

/** The time spun in waits that each end in parking. */
function spinInVain(budget: SpinBudget, waits: number) {
  let spunMs = 0;
  for (let wait = 0; wait < waits; wait++) {
    spunMs += budget.ms;
    budget.parked(budget.ms);
  }
  return spunMs;
}

test('calls that are far apart cost about 10 µs of spinning each', () => {
  expect(spinInVain(new SpinBudget(), 1000)).toBeLessThan(10);
});

test('it never stops trying, and one success ends the back-off', () => {
  const budget = new SpinBudget();
  spinInVain(budget, 1000);
  expect(spinInVain(budget, 32)).toBe(0.25);
  budget.paidOff(0.1);
  expect(spinInVain(budget, 2)).toBe(0.5);
});

test('only short waits earn a longer spin, up to 2 ms, and one spin in vain uses it up', () => {
  const budget = new SpinBudget();
  for (let wait = 0; wait < 1000; wait++) budget.paidOff(0.2);
  expect(budget.ms).toBe(0.25);
  for (let wait = 0; wait < 1000; wait++) budget.paidOff(0.001);
  expect(budget.ms).toBe(2);
  spinInVain(budget, 1);
  expect(budget.ms).toBe(0.25);
});
