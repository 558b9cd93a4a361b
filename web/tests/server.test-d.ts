import { expectTypeOf, test } from 'vitest';
import { connect, type Live, live } from '../client.js';
import { Grain, serve } from '../server.js';
import { serveInProcess } from '../testing.js';

class Room extends Grain {
  say(text: string) {
    return text.length;
  }
  async *lines() {
    yield 'a';
  }
  wipe() {}
}

class Vault extends Grain {
  open() {}
}

const guards = { authenticate: () => ({}), authorize: () => true };
const server = serve({ grains: { Room, Vault }, expose: { Room: ['say', 'lines'] }, ...guards });

test('a client has only the exposed methods', () => {
  for (const { grain } of [connect<typeof server>({ url: '/grains' }), serveInProcess(server).connect()]) {
    const room = grain('Room', 'a');
    expectTypeOf(room.say('a')).toEqualTypeOf<Promise<number>>();
    expectTypeOf(room.lines()).toEqualTypeOf<AsyncIterableIterator<string>>();
    expectTypeOf(live(room).say('a')).toEqualTypeOf<Live<number>>();
    // @ts-expect-error not exposed
    room.wipe();
    // @ts-expect-error none of its methods is exposed
    grain('Vault', 'a');
  }
  expectTypeOf(connect({ url: '/grains' }).grain('Any', 'a')).toBeAny();
});

test("the server's own references have every method", () => {
  expectTypeOf(server.grain({}, 'Vault', 'a').open()).toEqualTypeOf<Promise<void>>();
  expectTypeOf(serveInProcess(server).grain('Room', 'a').wipe()).toEqualTypeOf<Promise<void>>();
});

test('serve needs its guards, and exposes only methods', () => {
  // @ts-expect-error no authorize
  serve({ grains: { Room }, expose: {}, authenticate: () => ({}) });
  // @ts-expect-error not a method
  serve({ grains: { Room }, expose: { Room: ['shout'] }, ...guards });
  // @ts-expect-error a hook
  serve({ grains: { Room }, expose: { Room: ['onActivate'] }, ...guards });
  serve({ grains: { Room }, expose: {}, ...guards, config: (env: { KEY: string }) => env.KEY.length });
});
