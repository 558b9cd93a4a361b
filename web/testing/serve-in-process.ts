import type { App } from '../activation/types.js';
import { GrainmillError } from '../base/error.js';
import { aFunction, anObject, checkOptions } from '../base/options.js';
import { checkClientOptions, connectionOf } from '../client/connect.js';
import { SocketClient } from '../client/connection.js';
import { DirectClient } from '../hosts/workerd/direct.js';
import { appOf, mayConnect } from '../hosts/workerd/serve.js';
import type { Server } from '../hosts/workerd/types.js';
import type { Dial } from '../remote/socket.js';
import { aSeed, defaultSeed } from './seed.js';
import { SimulatedEngine, type SimulatedSocket } from './server-engine.js';
import { Site } from './site.js';
import { Machine } from './thread.js';
import type { InProcessConnectOptions, InProcessServer, InProcessServerOptions } from './types.js';

/** A grain that never rests would keep a test waiting for a quiet moment. */
const MOST_TASKS = 10_000;

/** Also gives the engine, which only the project's own tests see. */
export function simulateServer<G extends App['grains'], E>(
  server: Server<G, E>,
  options: InProcessServerOptions,
) {
  const { env = {}, seed = defaultSeed(), onDiagnostic } = options;
  const described = appOf(server);
  const app = { ...described, report: onDiagnostic ?? described.report };
  const machine = new Machine(seed, 1, new Site());
  const engine = new SimulatedEngine(machine, app, env);
  const direct = new DirectClient(app, engine.thread, engine.objectsFor(engine.thread));
  const clients = new Set<SocketClient>();
  const settle = () => machine.scheduler.until((tasks) => tasks >= MOST_TASKS);

  function connect({ headers, ...clientOptions }: InProcessConnectOptions = {}) {
    checkClientOptions({ ...clientOptions, headers } as never, { headers: anObject });
    if (engine.thread.hasEnded)
      throw new GrainmillError('STOPPED', 'This server has been stopped. Serve another.');
    const thread = engine.newThread();
    let socket: SimulatedSocket | undefined;
    let isCut = false;
    const dial: Dial = async (listener) => {
      await new Promise<void>((resolve) => thread.post(resolve));
      const request = new Request('http://localhost/grains', { headers });
      if (isCut) throw new Error('The test has cut it.');
      if (!mayConnect(app, request)) throw new Error("The server's origins lack this page's.");
      socket = engine.accept(request);
      socket.listeners[0] = listener;
      return socket.end(0);
    };
    const client = new SocketClient(thread, dial, clientOptions);
    clients.add(client);
    return {
      ...connectionOf(client),
      async cut() {
        isCut = true;
        socket?.close(true);
        await settle();
      },
      async mend() {
        isCut = false;
        client.retryNow();
        await settle();
      },
    };
  }

  const inProcess = {
    seed,
    connect,
    grain: (type: string, key: string) => direct.reference(type, key),
    async crash() {
      engine.crash();
      await settle();
      for (const client of clients) client.retryNow();
      await settle();
    },
    async hibernate() {
      await settle();
      engine.evictIdle();
    },
    async stop() {
      for (const client of clients) client.close();
      direct.close();
      await settle();
      engine.stop();
    },
  };
  return { server: inProcess as unknown as InProcessServer<G, E>, engine };
}

/** Runs what `serve` returned in this thread, with no workerd and no network. Its storage starts empty. */
export function serveInProcess<G extends App['grains'], E>(
  server: Server<G, E>,
  options: InProcessServerOptions = {},
): InProcessServer<G, E> {
  checkOptions('options', options, { env: anObject, seed: aSeed, onDiagnostic: aFunction });
  return simulateServer(server, options).server;
}
