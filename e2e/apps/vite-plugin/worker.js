// A top-level await, and a dependency that the page does not import.
const { openDB } = await import('idb');

postMessage({ worker: crossOriginIsolated, dependency: typeof openDB });
