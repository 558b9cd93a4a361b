// The page's side of `npm run bench`. They talk over HTTP, because a debugger attached to the page
// would change what promises and new workers cost.

import { cases, runCase } from './run.js';
import type { Driver } from './types.js';

const ask = <Name extends keyof Driver>(name: Name) =>
  (async (argument: unknown) => {
    const response = await fetch(`driver/${name}`, {
      method: 'POST',
      body: JSON.stringify(argument ?? null),
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }) as Driver[Name];

/** Runs one case and reloads, so that no case inherits the heap or the compiled code of another. */
export async function obeyDriver(): Promise<void> {
  const ids = cases.map(({ id }) => id);
  const callIds = cases.filter(({ isCall }) => isCall).map(({ id }) => id);
  const { seesCpu } = await ask('hello')({ ids, callIds, threads: navigator.hardwareConcurrency });
  const job = await ask('next')();
  const result = await runCase(job, {
    measuring: ask('measuring'),
    startServer: ask('startServer'),
    ...(seesCpu && { cpuOver: ask('cpuOver') }),
  });
  await ask('report')(result);
  location.reload();
}
