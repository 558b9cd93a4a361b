import { connect } from 'grainmill/client';
import { echoNumbers } from '../timing.js';
import type { Case, Contender, Setting } from '../types.js';
import type { server } from '../workers/server.js';

const grainmill =
  (lanes: number) =>
  async ({ startServer }: Setting): Promise<Contender> => {
    const { grain, close } = connect<typeof server>({ url: `${await startServer?.()}/grains` });
    const { echo } = grain('Echo', 'echo');
    return { sample: async (boxMs) => ({ time: await echoNumbers(lanes, boxMs, echo) }), close };
  };

const byHand =
  (lanes: number, path: string) =>
  async ({ startServer }: Setting): Promise<Contender> => {
    const socket = new WebSocket(`${await startServer?.()}/${path}`);
    const waiting = new Map<number, (result: unknown) => void>();
    let lastId = 0;
    await new Promise((resolve, reject) => Object.assign(socket, { onopen: resolve, onerror: reject }));
    socket.onmessage = ({ data }) => {
      const { id, result } = JSON.parse(data);
      waiting.get(id)?.(result);
      waiting.delete(id);
    };
    const echo = (n: number) =>
      new Promise((resolve) => {
        waiting.set(++lastId, resolve);
        socket.send(JSON.stringify({ id: lastId, method: 'echo', args: [n] }));
      });
    return {
      sample: async (boxMs) => ({ time: await echoNumbers(lanes, boxMs, echo) }),
      close: () => socket.close(),
    };
  };

const echoCase = (id: string, title: string, lanes: number, must: number): Case => ({
  id,
  title,
  metrics: { time: { unit: 'µs', ratio: 'speed', targets: { 'Durable Object': { must } } } },
  contenders: {
    grainmill: grainmill(lanes),
    'Durable Object': byHand(lanes, 'hibernating'),
    'one that stays awake': byHand(lanes, 'awake'),
  },
  boxMs: 200,
  obstacle: ({ startServer }) =>
    startServer ? undefined : 'it needs workerd, which only `npm run bench` starts',
});

export const serverCases: Case[] = [
  echoCase('server-single', 'a server grain, one call at a time', 1, 0.5),
  echoCase('server-numbers', 'a server grain, 256 calls in flight', 256, 1),
];
