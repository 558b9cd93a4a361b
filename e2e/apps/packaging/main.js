import { GrainmillError, start } from 'grainmill';

async function tour() {
  /** @type {import('grainmill').Runtime<typeof import('./grains.js').default>} */
  const runtime = await start({
    worker: () => new Worker(new URL('./grains.js', import.meta.url), { type: 'module' }),
    schedulers: { storage: { maxConcurrency: 1 } },
  });
  const clerk = runtime.grain('Clerk', 'a');
  const counted = [];
  for await (const n of clerk.count()) counted.push(n);
  const report = {
    isolated: runtime.isolated,
    motto: await clerk.motto(),
    booked: await clerk.book(7),
    counted,
    lost: await clerk.lose().catch((error) => error instanceof GrainmillError && error.code),
  };
  await runtime.stop();
  return report;
}

tour()
  .catch(({ code, message }) => ({ code, message }))
  .then((report) => Object.assign(window, { report }));
