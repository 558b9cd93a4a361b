import {
  aFunction,
  anObject,
  aPositiveDuration,
  checkOptions,
  checkValue,
  type Rule,
} from '../base/options.js';
import { aFilterList } from '../calls/filters/checks.js';
import { checkClasses } from '../codec/index.js';
import { baseUrl, onOnline, randomId, reportUncaught, wallClock } from '../platform/ambient.js';
import { systemClock } from '../platform/clock.js';
import { TimerQueue } from '../platform/timer-queue.js';
import type { Dial } from '../remote/socket.js';
import { SocketClient } from './connection.js';
import type { ClientOptions, Connection, ConnectOptions, Served } from './types.js';

/** Throws INVALID_OPTION. `ownRules` are for the options that only one way of connecting has. */
export function checkClientOptions(options: ClientOptions, ownRules: Record<string, Rule>): void {
  // The usual message would show a token that was given in place of its function.
  checkValue('options.token', typeof options?.token, [
    (type) => type === 'function' || type === 'undefined',
    'a function',
  ]);
  checkOptions('options', options, {
    ...ownRules,
    token: aFunction,
    errors: anObject,
    classes: anObject,
    filters: anObject,
    callTimeoutMs: aPositiveDuration,
  });
  checkClasses(options);
  checkOptions('options.filters', options.filters ?? {}, { outgoing: aFilterList });
}

export const connectionOf = <S extends Served>(client: SocketClient): Connection<S> => ({
  grain: (type, key) => client.reference(type, key) as never,
  status: client.status,
  close: () => client.close(),
});

const dialerOf =
  (url: string | URL): Dial =>
  ({ onMessage, onClosed }) =>
    new Promise((resolve, reject) => {
      const { href } = new URL(url, baseUrl());
      const socket = new WebSocket(href.replace(/^http/, 'ws'));
      socket.binaryType = 'arraybuffer';
      socket.onmessage = ({ data }) => onMessage(data);
      // A browser does not say why.
      socket.onclose = socket.onerror = () =>
        reject(
          `${href} did not accept a WebSocket. If it is running, see that its origins have this page's.`,
        );
      socket.onopen = () => {
        socket.onclose = socket.onerror = onClosed;
        resolve({
          send: (message) => socket.readyState === 1 && socket.send(message),
          close: () => socket.close(),
        });
      };
    });

/** It connects at the first call, and again whenever the connection is lost. `S` is the type of what `serve` returned. */
export function connect<S extends Served = Served>(options: ConnectOptions): Connection<S> {
  const aUrl: Rule = [(url) => typeof url === 'string' || url instanceof URL, 'a string or a URL'];
  checkClientOptions(options, { url: aUrl });
  checkValue('options.url', options.url, aUrl);
  const timers = new TimerQueue(systemClock, reportUncaught);
  const platform = { timers, pacing: timers, wallClock, randomId, reportError: reportUncaught };
  const client = new SocketClient(platform, dialerOf(options.url), options);
  onOnline(client.retryNow, client.ending.signal);
  return connectionOf(client);
}
