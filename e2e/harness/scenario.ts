// What a scenario file imports.

export type { Context } from './page/context.js';
export { expect } from './page/expect.js';
export { scenario } from './page/registry.js';
export { until } from './page/until.js';
