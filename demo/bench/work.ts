// Work that is counted in steps and not in time, so that a thread that loses its core gets less done.

import { times } from './timing.js';

export function churn(seed: number, steps: number): number {
  let state = seed | 0;
  for (let step = 0; step < steps; step++) state = (Math.imul(state, 1664525) + 1013904223) | 0;
  return state;
}

/** `churn` is affine in its seed, so two runs of it give the answer for every seed. */
export function predictChurn(steps: number): (seed: number) => number {
  const offset = churn(0, steps);
  const factor = churn(1, steps) - offset;
  return (seed) => (Math.imul(factor, seed) + offset) | 0;
}

/** How many steps take this long on this machine, at its best. */
export function stepsFor(ms: number): number {
  const steps = 1_000_000;
  const expected = predictChurn(steps);
  const durations = times(12, (seed) => {
    const began = performance.now();
    return churn(seed, steps) === expected(seed) ? performance.now() - began : NaN;
  });
  // The clock of a page that is not isolated may be too coarse to see one run.
  return Math.round((steps * ms) / (Math.min(...durations) || 1));
}

export const FORK_STEPS = 200;

/** Counts the solutions whose first two queens stand where `opening`, below size², says. */
export function queens(size: number, opening: number): number {
  const board = (1 << size) - 1;
  const forced = [1 << (opening % size), 1 << Math.floor(opening / size)];
  const place = (row: number, columns: number, left: number, right: number): number => {
    if (row === size) return 1;
    let solutions = 0;
    let free = (row < 2 ? (forced[row] as number) : board) & ~(columns | left | right);
    for (; free !== 0; free &= free - 1) {
      const queen = free & -free;
      solutions += place(row + 1, columns | queen, (left | queen) << 1, (right | queen) >> 1);
    }
    return solutions;
  };
  return place(0, 0, 0, 0);
}

export const sum = (values: readonly number[]) => values.reduce((total, value) => total + value, 0);
