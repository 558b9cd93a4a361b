// The server: a shelf for each secret code. Anybody may make a code, so add accounts or a quota before strangers can reach it.

import { serve } from 'grainmill/server';
import { shelfKeyOf } from './code.js';
import { Shelf } from './shelf.js';

const server = serve({
  grains: { Shelf },
  expose: { Shelf: ['head', 'changesAfter', 'received', 'receive'] },
  authenticate: ({ token = '' }) => ({ shelfKey: shelfKeyOf(token) }),
  authorize: ({ key, context }) => key === context.shelfKey,
});

export default server;
export const { GrainObject } = server;
