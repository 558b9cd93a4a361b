sessionStorage.loads = Number(sessionStorage.loads ?? 0) + 1;

const worker = new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
worker.onerror = (event) => {
  window.report = { error: event.message ?? 'The worker did not load.' };
};
worker.onmessage = ({ data }) => {
  window.report = { page: crossOriginIsolated, ...data, loads: Number(sessionStorage.loads) };
};
