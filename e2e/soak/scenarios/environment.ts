import { scenario } from '../../harness/scenario.js';
import { expectCleanCycles } from '../../scenarios/environment.leaks.js';

scenario(
  '50 cycles of start and stop leave no worker, timer or listener behind',
  (t) => expectCleanCycles(t, t.size(50)),
  { timeoutMs: 120_000 },
);
