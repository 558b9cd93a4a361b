/** The code that a page loads only if it needs it. A simulated page has it at once. */
export const lazyFeatures = {
  sharedCluster: () => import('../pool/shared-cluster.js'),
  singleWorkerCluster: () => import('../pool/single-worker-cluster.js'),
  filters: () => import('../../calls/filters/outgoing.js'),
  map: () => import('./map.js'),
  saving: () => import('./saving.js'),
  transactions: () => import('../../transactions/lines.js'),
  origins: () => import('./origins.js'),
};

export type Features = typeof lazyFeatures;
