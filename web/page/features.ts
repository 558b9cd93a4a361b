import type { Origins } from './origins.js';
import type { Saving } from './saving.js';
import type { SingleWorkerCluster } from './single-worker-cluster.js';

/** The code that a page loads only if it needs it. A simulated page has it at once. */
export interface Features {
  saving(): Promise<{ Saving: typeof Saving }>;
  origins(): Promise<{ Origins: typeof Origins }>;
  singleWorker(): Promise<{ SingleWorkerCluster: typeof SingleWorkerCluster }>;
}

export const lazyFeatures: Features = {
  saving: () => import('./saving.js'),
  origins: () => import('./origins.js'),
  singleWorker: () => import('./single-worker-cluster.js'),
};
