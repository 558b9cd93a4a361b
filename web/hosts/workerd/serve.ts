import type { App } from '../../activation/types.js';
import { checkValue } from '../../base/options.js';
import type { Untyped } from '../../calls/types.js';
import { createAsyncContext } from '../../platform/ambient.js';
import { describeServer, type ServerApp } from './app.js';
import { DirectClient } from './direct.js';
import { objectClassOf, objectsIn, passToGateway, workerdPlatform } from './durable-object.js';
import type { Exposure, ServeOptions, Server } from './types.js';

/** What `serve` has checked, by the class that it returned. An app may spread the server into its own default export. */
const apps = new WeakMap<object, ServerApp>();

/**
 * A browser names the page's origin, and sends the user's cookies whatever that is. Other programs name none, and have
 * no cookies but their own. Behind a proxy that ends TLS, the request's own URL says http.
 */
export function mayConnect({ options: { origins = [] } }: ServerApp, request: Request): boolean {
  const origin = request.headers.get('Origin');
  const own = new URL(request.url);
  return origin === null || [own.origin, `https://${own.host}`, ...origins].includes(origin);
}

/**
 * Call it once, in the Worker's entry. Export the result as the default, and its `GrainObject` under that name. A client
 * takes its types from it.
 */
export function serve<G extends App['grains'], const E extends Exposure<G>, Env = Untyped>(
  options: ServeOptions<G, E, Env>,
): Server<G, E> {
  const app = describeServer(options as ServeOptions);
  const GrainObject = objectClassOf(app, createAsyncContext());
  apps.set(GrainObject, app);
  const server = {
    GrainObject,
    async fetch(request: Request, env: unknown) {
      if (request.method !== 'GET' || request.headers.get('Upgrade')?.toLowerCase() !== 'websocket')
        return new Response('This is a grainmill server. Use connect from grainmill/client.', {
          status: 426,
        });
      if (mayConnect(app, request)) return passToGateway(request, env);
      return new Response("A page of this origin may not connect. Add it to serve's origins.", {
        status: 403,
      });
    },
    // A client for each reference, since the engine lets no request use another's sockets or timers.
    grain: (env: unknown, type: string, key: string) =>
      new DirectClient(app, workerdPlatform(app), objectsIn(env)).reference(type, key),
  };
  return server as Server<G, E>;
}

/** Throws INVALID_OPTION. */
export function appOf(server: Pick<Server, 'GrainObject'>): ServerApp {
  checkValue('The server', server, [() => apps.has(server?.GrainObject), 'what serve() returned']);
  return apps.get(server.GrainObject) as ServerApp;
}
