import type { Plugin } from 'vite';
import { createPlugin } from './dev/vite-plugin.js';

/**
 * Isolates the page in dev and preview, and replaces the workers when their code is edited. `serviceWorker`
 * isolates it on hosts that cannot set headers. `server` is the module that calls `serve`, from Vite's root:
 * `vite` and `vite preview` run it in workerd under the path /grains, and `vite build` writes it as a Worker.
 */
export function grainmill(options: { serviceWorker?: boolean; server?: string } = {}): Plugin {
  return createPlugin(options, import.meta.url);
}
