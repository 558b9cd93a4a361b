// Memory that outlives workers, in which grains check each other. Without isolation each worker has its own.

import { CELLS, SENDERS } from './traffic.js';

export const FAULTS = [
  'a call ran twice, or out of order',
  'a grain was activated while it had an activation',
  'a call ran in an activation that had been replaced',
  'a move changed the state',
];

const tables = {
  faults: FAULTS.length,
  /** The number of the cell's activation; negative once its worker is lost. */
  owners: CELLS,
  served: CELLS,
  /** By cell and sender. */
  latestNumbers: CELLS * SENDERS,
  nextNumbers: SENDERS,
  activations: 1,
};

export const createWitness = (Buffer) =>
  Object.fromEntries(
    Object.entries(tables).map(([name, length]) => [name, new Int32Array(new Buffer(4 * length))]),
  );
