export {
  AGAIN,
  DROPPED,
  LOST,
  MAILBOX_FULL,
  MAX_SCHEDULERS,
  MAX_THREADS,
  MOVABLE,
  NO_ENTRY,
  NO_ROOM,
  NOTICE,
  PLAIN,
  PRIVATE,
  RESULT,
  SHARED,
  THROWN,
  UNSERVED,
} from '../../core-as/layout.js';
export { type Address, Core, createRegion, type Packet, type Route, SMALLEST_PAYLOAD } from './core.js';
export { OwnerView } from './owner-view.js';
export { PageView } from './page-view.js';
export { RingReader, RingWriter } from './ring.js';
