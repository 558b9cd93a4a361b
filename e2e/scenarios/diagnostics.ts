import { oneWay, start } from 'grainmill';
import { expect, scenario, until } from '../harness/scenario.js';
import { range, withWorkers } from './admission.kit.js';
import type app from './diagnostics.grains.js';

const worker = () => new Worker(new URL('./diagnostics.grains.ts', import.meta.url), { type: 'module' });

scenario('a long turn is reported once, by grain and method, wherever it began', async (t) => {
  const runtime = await t.start<typeof app>({ worker, schedulers: { default: { longTurnMs: 50 } } });
  const naming = (method: string) =>
    t.diagnostics.filter(({ message }) => message.includes(`Culprit/${method}.${method}`));
  for (const method of ['atOnce', 'afterDelay', 'afterTimeout'] as const) {
    const culprit = runtime.grain('Culprit', method);
    // A heartbeat finds the last kind, and on a busy machine it needs a longer turn to do so.
    for (let ms = 150; naming(method).length === 0 && ms < 5000; ms *= 2) await culprit[method](ms);
    await culprit[method](80);
    expect(naming(method)).toMatchObject([{ kind: 'long-turn', grains: [`Culprit/${method}`] }]);
  }
});

scenario('a request that only waits is not a long turn', async (t) => {
  const runtime = await t.start<typeof app>({ worker, schedulers: { default: { longTurnMs: 400 } } });
  await runtime.grain('Culprit', '').patient(600);
  expect(t.diagnostics).toEqual([]);
});

scenario('an error with no caller to tell is reported, by grain and method', async (t) => {
  const runtime = await t.start<typeof app>({ worker });
  const culprit = runtime.grain('Culprit', 'k');
  await expect(culprit.fail()).rejects.toThrow('spilt');
  expect(oneWay(culprit).fail()).toBeUndefined();
  await until(() => t.diagnostics.length > 0);
  await culprit.leave();
  await until(() => t.diagnostics.length > 1);
  await culprit.patient(0);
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

scenario('a thousand failures do not flood the console', async (t) => {
  const { warn } = console;
  const warnings: string[] = [];
  console.warn = (...values) => warnings.push(values.join(' '));
  t.defer(() => Object.assign(console, { warn }));
  const runtime = await start<typeof app>({ worker, name: t.name, ...withWorkers(2) });
  t.defer(() => runtime.stop());

  const culprits = range(1000).map((n) => runtime.grain('Culprit', `${n}`));
  for (const culprit of culprits) oneWay(culprit).fail();
  await Promise.all(culprits.map((culprit) => culprit.atOnce(0)));
  await runtime.stop();
  expect(warnings.filter((warning) => /Culprit\/\d+\.fail/.test(warning))).toHaveLength(5);
});
