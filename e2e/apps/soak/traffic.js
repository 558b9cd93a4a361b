// What the page and the sending grains both do: numbered calls in batches, some of them aborted.

import { withOptions } from 'grainmill/worker';

export const CELLS = 24;
/** Sender 0 is the page. */
export const SENDERS = 4;
const BATCH = 100;
const ABORTED = 'aborted';
const LARGE = 'v'.repeat(4000);
/** More than 1/32 of the region, so that it travels out of band. */
const HUGE = 'v'.repeat(300_000);

/** Only one is a plain grain, since those keep their threads from being recalled. */
export const typeOf = (cell) => (cell === 0 ? 'FixedCell' : 'MovableCell');

/**
 * Makes `count` calls, and resolves with how many ended in each way. `cellAt(index)` gives a reference, and
 * `reserve(count)` the first of so many unused numbers.
 */
export async function makeCalls({ sender, count, cellAt, reserve }) {
  const outcomes = {};
  const note = (outcome) => {
    outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
  };
  const noteFailure = (error) => note(error?.code ?? String(error));

  async function batch(size) {
    const first = reserve(size);
    const turn = Math.floor(first / BATCH);
    const controller = new AbortController();
    const replies = Array.from({ length: size }, (_, index) => {
      const number = first + index;
      const cell = cellAt((turn * 5 + (index % 4)) % CELLS);
      const target = index % 25 === 7 ? withOptions(cell, { signal: controller.signal }) : cell;
      const value = number % 4999 === 0 ? HUGE : number % 97 === 0 ? LARGE : '';
      return target
        .touch(sender, number, value)
        .then((reply) => note(reply === number + value.length ? 'ok' : 'a wrong reply'), noteFailure);
    });
    // Before any has started, or when some have.
    if (turn % 2 === 1) await replies[0];
    controller.abort(ABORTED);
    await Promise.all(replies);
  }

  let left = count;
  async function lane() {
    while (left > 0) {
      const size = Math.min(left, BATCH);
      left -= size;
      await batch(size);
    }
  }
  await Promise.all(Array.from({ length: 8 }, lane));
  return outcomes;
}
