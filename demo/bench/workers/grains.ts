import { host } from 'grainmill/worker';
import { churn, queens } from '../work.js';
import { Counter, Link, Movable, MovableLink, Plain, Saved, Skynet } from './classes.js';

/** Keeps its worker until it is told to let go. */
function occupy(signal: AbortSignal, atMostMs: number): void {
  const end = performance.now() + atMostMs;
  while (!signal.aborted && performance.now() < end);
}

export default host({
  grains: { Counter, Link, Movable, MovableLink, Plain, Saved, Skynet },
  tasks: { churn, occupy, queens },
});
