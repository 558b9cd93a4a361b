import type { Origins } from './origins.js';
import type { Saving } from './saving.js';

/** The code that a page loads only if it needs it. A simulated page has it at once. */
export interface Features {
  saving(): Promise<{ Saving: typeof Saving }>;
  origins(): Promise<{ Origins: typeof Origins }>;
}

export const lazyFeatures: Features = {
  saving: () => import('./saving.js'),
  origins: () => import('./origins.js'),
};
