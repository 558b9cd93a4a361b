export { AGAIN, ARRIVED, COMPLETED, DEQUEUED, PRIVATE } from '../../core-as/layout.js';
export { Core, createRegion } from './core.js';
export { OwnerView } from './owner-view.js';
export { PageView } from './page-view.js';
export { RingReader, RingWriter } from './ring.js';
