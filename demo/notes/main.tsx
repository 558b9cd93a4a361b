import { start } from 'grainmill';
import { createRoot } from 'react-dom/client';
import { App } from './app.js';
import type app from './grains.js';
import { syncUrl } from './sync-panel.js';
import { messageOf } from './words.js';

const root = createRoot(document.getElementById('notes') as HTMLElement);

start<typeof app>({
  name: 'grainmill-notes',
  worker: () => new Worker(new URL('./grains.ts', import.meta.url), { type: 'module' }),
  config: { syncUrl },
}).then(
  (runtime) => root.render(<App runtime={runtime} />),
  (error) => root.render(<p role="alert">Notes could not start. {messageOf(error)}</p>),
);
