// What the scenarios of server grains share.

import { serve } from 'grainmill/server';
import { decode } from '../../codec/index.js';
import { ALL_INLINE, encodeFrame, FrameWriter, readFrames, VERSION } from '../../remote/socket.js';
import { app, everyMethodOf } from './any-host.fixture.js';
import { scenario, until } from './harness.fixture.js';

export const serverScenario = (title, body, seeds = 4, limitMs = undefined) =>
  scenario(title, body, { seeds, limitMs, needs: 'no page' });

export const failureOf = (promise) => promise.then(() => undefined).catch((error) => error);
export const range = (length) => Array.from({ length }, (_, at) => at);

/** The grains of any-host.fixture.ts and these, open to anyone unless the options say otherwise. */
export function served({ grains: more, ...options } = {}) {
  const grains = { ...app.grains, ...more };
  const open = {
    expose: everyMethodOf(grains),
    authenticate: ({ token }) => ({ user: token }),
    authorize: () => true,
  };
  return serve({ ...app, grains, ...open, ...options });
}

export const grainsOnDisk = ({ engine }) => [...engine.disks.keys()].filter((name) => name.startsWith('['));

export const storedKeys = ({ engine }, prefix) =>
  [...engine.disks.values()].flatMap(({ values }) =>
    [...values.keys()].filter((key) => key.includes(prefix)),
  );

/** A client that sends whatever it is told to, and answers nothing. */
export async function rawClient({ engine }, { greets = true } = {}) {
  const socket = engine.accept(new Request('http://localhost/'));
  const end = socket.end(0);
  const writer = new FrameWriter(end.send);
  const client = {
    frames: [],
    isClosed: false,
    send: (...frame) => writer.add(encodeFrame(frame, Infinity)),
    sendMessage: end.send,
    close: end.close,
    replyTo: (id) => until(() => client.frames.find((frame) => frame[0] === 'reply' && frame[1] === id)),
  };
  socket.listeners[0] = {
    onMessage: (data) =>
      typeof data === 'string' ||
      readFrames(data, (source, start) => client.frames.push(decode(source, start, ALL_INLINE))),
    onClosed() {
      client.isClosed = true;
    },
  };
  if (!greets) return client;
  client.send('hello', VERSION, 'mallory');
  await until(() => client.frames.shift());
  return client;
}
