// The Worker of the server cases: grains under /grains, and beside them a Durable Object written by hand.

import { Grain, type GrainOptions, serve } from 'grainmill/server';

interface EngineSocket extends WebSocket {
  accept(): void;
}
declare const WebSocketPair: new () => Record<0 | 1, EngineSocket>;

class Echo extends Grain {
  echo(n: number) {
    return n;
  }
}

class Counter extends Grain {
  static options: GrainOptions<Counter> = { autoSave: true, methods: { get: 'readOnly' } };
  state = { count: 0 };

  add() {
    return ++this.state.count;
  }
  get() {
    return this.state.count;
  }
}

export const server = serve({
  grains: { Echo, Counter },
  expose: { Echo: ['echo'], Counter: ['add', 'get'] },
  authenticate: () => ({ user: 'ann' }),
  authorize: ({ context }) => context.user === 'ann',
  // One client here calls as fast as it can.
  limits: { rate: 10_000_000 },
  origins: [PAGE_ORIGIN],
});
declare const PAGE_ORIGIN: string;

export const { GrainObject } = server;

export class ByHand {
  readonly #state: { acceptWebSocket(socket: WebSocket): void };
  readonly #methods = { echo: (n: number) => n };

  constructor(state: { acceptWebSocket(socket: WebSocket): void }) {
    this.#state = state;
  }

  fetch(request: Request): Response {
    const { 0: webSocket, 1: own } = new WebSocketPair();
    if (request.url.endsWith('/hibernating')) {
      this.#state.acceptWebSocket(own);
    } else {
      own.accept();
      own.addEventListener('message', ({ data }) => this.webSocketMessage(own, data));
    }
    return new Response(null, { status: 101, webSocket } as ResponseInit);
  }

  webSocketMessage(socket: WebSocket, text: string): void {
    const { id, method, args } = JSON.parse(text) as { id: number; method: 'echo'; args: [number] };
    socket.send(JSON.stringify({ id, result: this.#methods[method](...args) }));
  }
}

type Env = { BY_HAND: { getByName(name: string): { fetch: typeof fetch } } };

export default {
  fetch: (request: Request, env: Env) =>
    request.url.endsWith('/grains')
      ? server.fetch(request, env)
      : env.BY_HAND.getByName(request.url).fetch(request),
};
