// The only file that knows workerd's own interfaces. One class serves as both kinds of object, so that an app has one
// binding. Its `fetch` is reached only from this code, which says in a header what each request is for.

import { GrainmillError } from '../../base/error.js';
import { type AsyncContext, randomId, randomSeed, wallClock } from '../../platform/ambient.js';
import { type ClockTimer, systemClock } from '../../platform/clock.js';
import type { Platform } from '../../platform/platform.js';
import { TimerQueue } from '../../platform/timer-queue.js';
import { PING, PONG, type Socket, type SocketListener } from '../../remote/socket.js';
import type { ServerApp } from './app.js';
import type { Attachment, ClientSocket, Disk, ObjectHost, Objects, Wake } from './engine.js';
import { Gateway } from './gateway.js';
import { Home } from './home.js';

interface EngineSocket extends WebSocket {
  accept(): void;
  serializeAttachment(value: unknown): void;
  deserializeAttachment(): unknown;
}

interface ObjectId {
  equals(other: ObjectId): boolean;
}

interface Namespace {
  idFromName(name: string): ObjectId;
  get(id: ObjectId): {
    fetch(input: Request | string, init?: RequestInit): Promise<Response & { webSocket?: EngineSocket }>;
  };
}

interface ObjectState {
  readonly id: ObjectId;
  readonly storage: Disk;
  acceptWebSocket(socket: EngineSocket, tags: string[]): void;
  getWebSockets(tag: string): EngineSocket[];
  setWebSocketAutoResponse(pair: unknown): void;
}

/** What the engine calls. */
interface DurableObject {
  fetch(request: Request): Promise<Response>;
  webSocketMessage(socket: EngineSocket, data: unknown): void;
  webSocketClose(socket: EngineSocket): void;
  webSocketError(socket: EngineSocket): void;
  alarm(): Promise<void>;
}

declare const WebSocketPair: new () => Record<0 | 1, EngineSocket>;
declare const WebSocketRequestResponsePair: new (request: string, response: string) => unknown;

/** Its value is CALLS, WAKE, or the name of the gateway that a client's request is sent to. */
const PURPOSE = 'grainmill-purpose';
const CALLS = 'calls';
const WAKE = 'wake';
const ANY_URL = 'http://object/';
/** In each of Cloudflare's places. There is not one for each client, since workerd keeps a file for every object. */
const GATEWAYS = 64;
/** On Cloudflare the clock stands still while code runs. Each reading moves it by this much, so that a slice still ends. */
const TICK_MS = 0.0005;

function namespaceIn(env: unknown): Namespace {
  const namespace = (env as { GRAINS?: Namespace } | undefined)?.GRAINS;
  if (namespace?.idFromName) return namespace;
  throw new GrainmillError(
    'INVALID_OPTION',
    "The Worker's env has no Durable Object binding named GRAINS. Bind that name to the class GrainObject, and pass env as it is.",
  );
}

const stubOf = (namespace: Namespace, name: string) => namespace.get(namespace.idFromName(name));

function socketOver(socket: EngineSocket): Socket {
  // Both throw once the other end has gone, which the socket's listener hears of.
  const quietly = (act: () => void) => {
    try {
      act();
    } catch {}
  };
  return {
    send: (message) => quietly(() => socket.send(message)),
    close: () => quietly(() => socket.close(1000)),
  };
}

function listenTo(socket: EngineSocket, listener: SocketListener): void {
  let isClosed = false;
  const onClosed = () => {
    if (isClosed) return;
    isClosed = true;
    socketOver(socket).close();
    listener.onClosed();
  };
  socket.binaryType = 'arraybuffer';
  socket.accept();
  socket.addEventListener('message', ({ data }) => listener.onMessage(data));
  socket.addEventListener('close', onClosed);
  socket.addEventListener('error', onClosed);
}

const upgraded = (webSocket: EngineSocket) => new Response(null, { status: 101, webSocket } as ResponseInit);

export function objectsIn(env: unknown): Objects {
  const namespace = namespaceIn(env);
  return {
    dialerOf: (name) => async (listener) => {
      const headers = { [PURPOSE]: CALLS, Upgrade: 'websocket' };
      const { webSocket, status } = await stubOf(namespace, name).fetch(ANY_URL, { headers });
      if (!webSocket) throw new Error(`It answered with the status ${status}.`);
      listenTo(webSocket, listener);
      return socketOver(webSocket);
    },
    async wake(name, wake) {
      const init = { method: 'POST', headers: { [PURPOSE]: WAKE }, body: JSON.stringify(wake) };
      const { ok, status } = await stubOf(namespace, name).fetch(ANY_URL, init);
      if (!ok) throw new Error(`It answered with the status ${status}.`);
    },
  };
}

/** For a client's request that has been found to be for a WebSocket, from an origin that may connect. */
export function passToGateway(request: Request, env: unknown): Promise<Response> {
  const place = (request as { cf?: { colo?: string } }).cf?.colo ?? '';
  const name = `gateway ${randomSeed() % GATEWAYS} ${place.replace(/\W/g, '').slice(0, 8)}.`;
  const marked = new Request(request);
  marked.headers.set(PURPOSE, name);
  return stubOf(namespaceIn(env), name).fetch(marked);
}

export function workerdPlatform({ report }: ServerApp): Platform {
  const reportError = (error: unknown) =>
    report({ kind: 'unhandled-error', message: 'Uncaught error.', grains: [], error });
  let latest = 0;
  const now = () => {
    latest = Math.max(systemClock.now(), latest + TICK_MS);
    return latest;
  };
  const timers = new TimerQueue({ ...systemClock, now }, reportError);
  return {
    timers,
    pacing: timers,
    stopwatch: timers,
    wallClock,
    randomId,
    reportError,
    taskSource(run) {
      let timer: ClockTimer | undefined;
      return {
        request() {
          timer = systemClock.setTimer(run, 0);
        },
        close: () => timer?.clear(),
      };
    },
  };
}

export function objectClassOf(
  app: ServerApp,
  asyncContext: AsyncContext<unknown> | undefined,
): new (
  state: ObjectState,
  env: unknown,
) => DurableObject {
  return class GrainObject implements DurableObject {
    readonly #state: ObjectState;
    readonly #host: ObjectHost;
    readonly #sockets = new WeakMap<EngineSocket, ClientSocket>();
    #asHome: Home | undefined;
    #asGateway: Gateway | undefined;

    constructor(state: ObjectState, env: unknown) {
      if (!asyncContext)
        throw new GrainmillError(
          'START_FAILED',
          'The Worker has no AsyncLocalStorage. Give it a compatibility_date from 2026-08-04 on, or the flag nodejs_compat.',
        );
      this.#state = state;
      this.#host = {
        app,
        env,
        platform: workerdPlatform(app),
        objects: objectsIn(env),
        disk: state.storage,
        asyncContext,
        isNamed: (name) => namespaceIn(env).idFromName(name).equals(state.id),
      };
    }

    get #home(): Home {
      this.#asHome ??= new Home(this.#host);
      return this.#asHome;
    }

    get #gateway(): Gateway {
      this.#asGateway ??= new Gateway(this.#host, (id) => {
        const [socket] = this.#state.getWebSockets(id);
        return socket && this.#clientAt(socket);
      });
      return this.#asGateway;
    }

    #clientAt(socket: EngineSocket): ClientSocket {
      const client = this.#sockets.get(socket) ?? {
        ...socketOver(socket),
        load: () => socket.deserializeAttachment() as Attachment,
        save: (attachment: Attachment) => socket.serializeAttachment(attachment),
      };
      this.#sockets.set(socket, client);
      return client;
    }

    async fetch(request: Request): Promise<Response> {
      const purpose = request.headers.get(PURPOSE);
      if (purpose === WAKE) {
        const wake = (await request.json()) as Wake;
        (wake.clients.length > 0 ? this.#gateway : this.#home).noteWake(wake);
        return new Response(null, { status: 204 });
      }
      if (!purpose)
        return new Response('Only grainmill calls this object. Use server.grain.', { status: 400 });
      const { 0: theirs, 1: ours } = new WebSocketPair();
      if (purpose === CALLS) {
        listenTo(ours, this.#home.accept(socketOver(ours)));
      } else {
        const id = randomId();
        this.#state.setWebSocketAutoResponse(new WebSocketRequestResponsePair(PING, PONG));
        this.#state.acceptWebSocket(ours, [id]);
        this.#gateway.accept(this.#clientAt(ours), request, purpose, id);
      }
      return upgraded(theirs);
    }

    webSocketMessage(socket: EngineSocket, data: unknown): void {
      this.#gateway.receive(this.#clientAt(socket), data);
    }

    webSocketClose(socket: EngineSocket): void {
      this.#gateway.noteClosed(this.#clientAt(socket));
    }

    webSocketError(socket: EngineSocket): void {
      this.webSocketClose(socket);
    }

    alarm(): Promise<void> {
      return this.#home.ring();
    }
  };
}
