// Both ends of each rival's way to call one function in another thread.

import { createBirpc } from 'birpc';
import { expose, wrap } from 'comlink';

export type Port = Worker | MessagePort;
export type Call = (value: unknown) => Promise<unknown>;
export type Handler = (value: never) => unknown;

interface Peer {
  serve(port: Port, handler: Handler): void;
  connect(port: Port): Call;
}

function listen<Message>(port: Port, listener: (message: Message) => void): void {
  port.onmessage = (event: MessageEvent<Message>) => listener(event.data);
}

const channelOf = (port: Port) => ({
  post: (message: unknown) => port.postMessage(message),
  on: (listener: (message: unknown) => void) => listen(port, listener),
});

const comlink: Peer = {
  serve: (port, call) => expose({ call }, port),
  // Read once: each read of a method makes a new proxy.
  connect: (port) => wrap<{ call: Call }>(port).call,
};

const birpc: Peer = {
  serve: (port, call) => void createBirpc({ call }, channelOf(port)),
  connect: (port) => createBirpc<{ call: Call }>({}, channelOf(port)).call,
};

const raw: Peer = {
  serve: (port, handler) =>
    listen<[number, never]>(port, ([id, value]) => port.postMessage([id, handler(value)])),
  connect(port) {
    const waiting = new Map<number, (reply: unknown) => void>();
    let nextId = 0;
    listen<[number, unknown]>(port, ([id, reply]) => {
      waiting.get(id)?.(reply);
      waiting.delete(id);
    });
    return (value) =>
      new Promise((resolve) => {
        waiting.set(nextId, resolve);
        port.postMessage([nextId++, value]);
      });
  },
};

/** As lean as it gets: replies come in order, so there are no ids, and there is no error handling. */
const batched: Peer = {
  serve: (port, handler) => listen<never[]>(port, (values) => port.postMessage(values.map(handler))),
  connect(port) {
    const sent: ((reply: unknown) => void)[][] = [];
    let resolvers: ((reply: unknown) => void)[] = [];
    let values: unknown[] = [];
    const flush = () => {
      port.postMessage(values);
      sent.push(resolvers);
      resolvers = [];
      values = [];
    };
    listen<unknown[]>(port, (replies) => {
      const waiting = sent.shift() ?? [];
      for (let index = 0; index < waiting.length; index++) waiting[index]?.(replies[index]);
    });
    return (value) =>
      new Promise((resolve) => {
        resolvers.push(resolve);
        if (values.push(value) === 1) queueMicrotask(flush);
      });
  },
};

export const peers = { Comlink: comlink, birpc, 'raw postMessage': raw, 'batched by hand': batched };
export type PeerName = keyof typeof peers;
export const peerNames = Object.keys(peers) as PeerName[];
