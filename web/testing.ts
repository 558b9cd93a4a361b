export { startInProcess } from './testing/start-in-process.js';
export type { InProcessOptions, InProcessRuntime } from './testing/types.js';
