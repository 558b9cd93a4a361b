import { expect, test } from 'vitest';
import * as page from '../index.js';
import * as react from '../react.js';
import * as testing from '../testing.js';
import * as vite from '../vite.js';
import * as worker from '../worker.js';

const onBothSides = ['GrainmillError', 'grainId', 'observer', 'oneWay', 'transfer', 'withOptions'];

test.each([
  [
    'grainmill',
    page,
    [...onBothSides, 'ResourceManager', 'getSchedulerId', 'live', 'start', 'toChromeTrace'],
  ],
  ['grainmill/worker', worker, [...onBothSides, 'Grain', 'host']],
  ['grainmill/react', react, ['useLive']],
  ['grainmill/vite', vite, ['grainmill']],
  ['grainmill/testing', testing, ['serveInProcess', 'startInProcess']],
])('%s exports its public names and no others', (_name, entry, names) => {
  expect(Object.keys(entry).sort()).toEqual(names.sort());
});
