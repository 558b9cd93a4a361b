import { serve } from 'grainmill/server';
import { host } from 'grainmill/worker';
import { expect } from 'vitest';
import { app, everyMethodOf } from './any-host.fixture.js';
import { suite } from './any-host-suite.fixture.js';
import { classes, errors } from './any-host-values.fixture.js';
import { scenario, until } from './harness.fixture.js';

const hosted = host(app);
const served = serve({
  ...app,
  expose: everyMethodOf(app.grains),
  authenticate: () => ({}),
  authorize: () => true,
});
const once = { seeds: 3, needs: 'no page' };

for (const [title, run] of Object.entries(suite)) {
  const inWorker = async (t) => {
    const { grain } = await t.start(hosted, { errors, classes });
    await run({ grain, expect, until });
  };
  scenario(`in a worker, ${title}`, inWorker, { seeds: 1 });

  const onServer = async (t) => {
    const { grain } = t.serve(served).connect({ errors, classes });
    await run({ grain, expect, until });
  };
  scenario(`on a server, ${title}`, onServer, once);
}
