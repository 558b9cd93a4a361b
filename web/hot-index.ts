// What 'grainmill' is under a dev server with the plugin, which adds the call of `replaceWorkers`.

export * from './index.js';
export { replaceWorkers as __replaceWorkers, start } from './page/hot-start.js';
