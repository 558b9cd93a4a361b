import { GrainmillError, ResourceManager } from 'grainmill';
import { expect, scenario } from '../harness/scenario.js';
import { spy } from './spy.helpers.js';

const entry = (name) => () =>
  new Worker(new URL('./startup.grains.ts', import.meta.url), { type: 'module', name });
const script = (url) => () => new Worker(url, { type: 'module' });

/** Also checks that the failed start left no worker running. */
async function expectRefusal(t, options, code, text) {
  const running = new Set();
  const worker = () => {
    const made = options.worker();
    running.add(made);
    spy(made, 'terminate', () => running.delete(made));
    return made;
  };
  const error = await t
    .start({ ...options, worker: typeof options.worker === 'function' ? worker : options.worker })
    .catch((thrown) => thrown);
  expect(error).toBeInstanceOf(GrainmillError);
  expect(error).toMatchObject({ code, message: expect.stringContaining(text) });
  expect(running.size).toBe(0);
  return error;
}

scenario('a script that is missing, is HTML or throws gives START_FAILED with the cause', async (t) => {
  await expectRefusal(t, { worker: script('/missing.js') }, 'START_FAILED', 'did not load');
  await expectRefusal(t, { worker: script('/index.html') }, 'START_FAILED', 'HTML');
  const broken = new Blob(['throw new Error("the entry is broken")'], { type: 'text/javascript' });
  await expectRefusal(
    t,
    { worker: script(URL.createObjectURL(broken)) },
    'START_FAILED',
    'the entry is broken',
  );
  const cause = new Error('no worker today');
  const worker = () => {
    throw cause;
  };
  expect((await expectRefusal(t, { worker }, 'START_FAILED', cause.message)).cause).toBe(cause);
  const runtime = await t.start({ worker: entry('sound') });
  expect(await runtime.grain('Greeter', 'a').hello()).toBe('hello');
});

scenario(
  'a script that throws after a top-level await gives START_FAILED with the cause',
  async (t) => {
    await expectRefusal(t, { worker: entry('throws late') }, 'START_FAILED', 'the entry is broken');
  },
  { skip: { webkit: 'WebKit fires no event for it, so it looks like a script that never calls host' } },
);

scenario('a script that never calls host gives START_FAILED after 30 seconds', async (t) => {
  const speed = 50;
  const now = performance.now.bind(performance);
  const from = now();
  performance.now = () => from + (now() - from) * speed;
  t.defer(() => delete performance.now);
  t.defer(
    spy(globalThis, 'setTimeout', (args) => {
      args[1] /= speed;
    }),
  );
  await expectRefusal(t, { worker: entry('never hosts') }, 'START_FAILED', 'did not call host()');
  expect(performance.now() - from).toBeGreaterThanOrEqual(30_000);
});

scenario('a script with a slow top-level await works, in the first worker and in later ones', async (t) => {
  const resourceManager = new ResourceManager({ hardwareThreads: 2 });
  const runtime = await t.start({ worker: entry('slow'), resourceManager });
  expect(runtime.isolated).toBe(t.isolated);
  for (const key of ['a', 'b']) expect(await runtime.grain('Greeter', key).hello()).toBe('hello');
  const [{ processors }] = (await runtime.inspect()).schedulers;
  expect(processors.map(({ activations }) => activations)).toEqual(t.isolated ? [1, 1] : [2]);
  expect(t.diagnostics).toEqual([]);
});

scenario('a wrong option or policy is INVALID_OPTION, naming the field', async (t) => {
  const policy = (batch) => ({ schedulers: { batch } });
  const cases = [
    [{ worker: undefined }, 'options.worker'],
    [{ worker: './grains.js' }, 'options.worker'],
    [{ workers: 4 }, 'options.workers'],
    [{ memoryBytes: 1024 }, 'options.memoryBytes'],
    [{ callTimeoutMs: Number.NaN }, 'options.callTimeoutMs'],
    [{ resourceManager: {} }, 'options.resourceManager'],
    [{ errors: { Mine: 'Mine' } }, 'errors.Mine'],
    [policy(2), 'schedulers.batch'],
    [policy({ minConcurrency: 3, maxConcurrency: 2 }), 'schedulers.batch.minConcurrency'],
    [policy({ minConcurrency: -1 }), 'schedulers.batch.minConcurrency'],
    [policy({ maxConcurrency: 1.5 }), 'schedulers.batch.maxConcurrency'],
    [policy({ targetOversubscriptionFactor: 0 }), 'schedulers.batch.targetOversubscriptionFactor'],
    [policy({ dynamicProgressFeedback: 'yes' }), 'schedulers.batch.dynamicProgressFeedback'],
    [policy({ quantumMs: -1 }), 'schedulers.batch.quantumMs'],
    [policy({ priority: 1 }), 'schedulers.batch.priority'],
    [{ worker: entry('unknown scheduler') }, 'Greeter.options.scheduler is "gpu"'],
    [{ worker: entry('unknown option') }, 'Greeter.options.reentrent'],
    [{ worker: entry('unknown method') }, 'Greeter.options.methods.helo'],
  ];
  for (const [options, field] of cases)
    await expectRefusal(t, { worker: entry('sound'), ...options }, 'INVALID_OPTION', field);
});
