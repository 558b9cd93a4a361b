import { start } from 'grainmill';
import type app from './grains.js';

const runtime = await start<typeof app>({
  worker: () => new Worker(new URL('./grains.ts', import.meta.url), { type: 'module' }),
});
console.log(await runtime.grain('Reports', 'daily').write('tea')); // tea: 3
