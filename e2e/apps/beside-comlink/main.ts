import { wrap } from 'comlink';
import { start } from 'grainmill';
import type app from './grains.js';
import type { notYetMoved } from './grains.js';

const worker = () => new Worker(new URL('./grains.ts', import.meta.url), { type: 'module' });
const old = wrap<typeof notYetMoved>(worker());
const runtime = await start<typeof app>({ worker });
console.log(await runtime.grain('Counter', 'a').add(await old.double(2))); // 4
