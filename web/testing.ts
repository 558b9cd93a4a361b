export { serveInProcess } from './testing/serve-in-process.js';
export { startInProcess } from './testing/start-in-process.js';
export type {
  InProcessConnection,
  InProcessOptions,
  InProcessRuntime,
  InProcessServer,
  InProcessServerOptions,
} from './testing/types.js';
