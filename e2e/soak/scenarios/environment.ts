import { start } from 'grainmill';
import { expect, scenario } from '../../harness/scenario.js';
import { expectCleanCycles, worker } from '../../scenarios/environment.leaks.js';

scenario(
  '50 cycles of start and stop leave no worker, timer or listener behind',
  (t) => expectCleanCycles(t, t.size(50)),
  { timeoutMs: 120_000 },
);

scenario(
  '300 runtimes start and stop in one page, so none keeps its region',
  async (t) => {
    for (let count = 0; count < 300; count++) {
      const runtime = await start({ worker, onDiagnostic() {} });
      expect(await runtime.grain('Clock', t.name).workerId()).toBe(1);
      await runtime.stop();
    }
  },
  { timeoutMs: 120_000 },
);
