// A worker loads this folder if its app has a transaction, or when a live value first has to hold grains still.

export { beforeLoad } from './checkpoint.js';
export { linesOf } from './lines.js';
export { lockOf } from './lock.js';
export { receiptsIn } from './receipts.js';
