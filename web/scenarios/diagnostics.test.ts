import { oneWay } from 'grainmill';
import { expect } from 'vitest';
import app from './diagnostics.fixture.js';
import { scenario, until } from './harness.fixture.js';
import { range, withWorkers } from './helpers.fixture.js';

scenario(
  'a request that only waits is not a long turn',
  async (t) => {
    const runtime = await t.start(app, { schedulers: { default: { longTurnMs: 400 } } });
    await runtime.grain('Culprit', '').wait(600);
    expect(t.diagnostics).toEqual([]);
  },
  { seeds: 5 },
);

scenario('an error with no caller to tell is reported, by grain and method', async (t) => {
  const runtime = await t.start(app);
  const culprit = runtime.grain('Culprit', 'k');
  await expect(culprit.fail()).rejects.toThrow('spilt');
  expect(oneWay(culprit).fail()).toBeUndefined();
  await until(() => t.diagnostics.length > 0);
  await culprit.leave();
  await until(() => t.diagnostics.length > 1);
  await culprit.wait(0);
  expect(t.diagnostics).toMatchObject(
    [
      ['fail', 'spilt'],
      ['onDeactivate', 'slammed'],
    ].map(([method, message]) => ({
      kind: 'unhandled-error',
      message: expect.stringContaining(`Culprit/k.${method}`),
      grains: ['Culprit/k'],
      error: expect.objectContaining({ name: 'RangeError', message }),
    })),
  );
});

scenario(
  'a thousand failures do not flood the console',
  async (t) => {
    const { warn } = console;
    const warnings: string[] = [];
    console.warn = (...values) => warnings.push(values.join(' '));
    t.defer(() => Object.assign(console, { warn }));
    const runtime = await t.start(app, withWorkers(2), { logsDiagnostics: true });

    const culprits = range(1000).map((n) => runtime.grain('Culprit', `${n}`));
    for (const culprit of culprits) oneWay(culprit).fail();
    await Promise.all(culprits.map((culprit) => culprit.atOnce(0)));
    await runtime.stop();
    expect(warnings.filter((warning) => /Culprit\/\d+\.fail/.test(warning))).toHaveLength(5);
  },
  { seeds: 2 },
);
