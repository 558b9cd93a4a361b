import { start } from 'grainmill';
import type app from '../../../demo/bench/workers/minimal-grains.js';

const runtime = await start<typeof app>({
  worker: () =>
    new Worker(new URL('../../../demo/bench/workers/minimal-grains.ts', import.meta.url), { type: 'module' }),
});
console.log(await runtime.grain('Echo', 'first').echo(1));
