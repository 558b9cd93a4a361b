import { start } from 'grainmill';
import GrainWorker from './grains.js?worker';

export const launch = () =>
  start({
    worker: () => new GrainWorker(),
    filters: location.search ? { outgoing: [(_call, next) => Promise.resolve().then(next)] } : undefined,
    onDiagnostic: ({ kind, message }) => kind !== 'not-isolated' && diagnostics.push(message),
  });
