// Passes what comes under /grains on to workerd. Vite's own proxy needs a port that never changes, and workerd's does.

import { type IncomingMessage, request, type ServerResponse } from 'node:http';
import { connect, isIP } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';

const ignore = () => {};

export const isForServer = ({ url = '' }: IncomingMessage): boolean => /^\/grains([/?]|$)/.test(url);

/**
 * Vite checks the host of a page, but not of a WebSocket that a plugin takes. Without this, a site whose name is made
 * to lead to this machine would count as the server's own origin.
 */
export function isAllowedHost({ headers }: IncomingMessage, allowed: readonly string[] | true = []): boolean {
  const name = (headers.host ?? '').replace(/:\d+$/, '').replace(/^\[|\]$/g, '');
  const matches = (host: string) => (host.startsWith('.') ? `.${name}`.endsWith(host) : name === host);
  return allowed === true || isIP(name) > 0 || ['.localhost', ...allowed].some(matches);
}

export function passRequest(incoming: IncomingMessage, response: ServerResponse, port: number): void {
  const { method, url: path } = incoming;
  // HTTP/2 has its own names for these.
  const named = Object.entries(incoming.headers).filter(([name]) => !name.startsWith(':'));
  const headers = { host: incoming.headers[':authority'] as string, ...Object.fromEntries(named) };
  const outgoing = request({ host: '127.0.0.1', port, method, path, headers }, (answer) => {
    const { connection: _connection, 'transfer-encoding': _encoding, ...kept } = answer.headers;
    pipeline(answer, response.writeHead(answer.statusCode ?? 502, kept), ignore);
  });
  outgoing.on('error', () => response.destroy());
  incoming.pipe(outgoing);
}

export function passUpgrade(
  { method, url, rawHeaders }: IncomingMessage,
  socket: Duplex,
  head: Buffer,
  port: number,
): void {
  const upstream = connect({ host: '127.0.0.1', port, noDelay: true });
  const lines = rawHeaders.map((part, index) => part + (index % 2 === 0 ? ': ' : '\r\n'));
  upstream.write(`${method} ${url} HTTP/1.1\r\n${lines.join('')}\r\n`, 'latin1');
  upstream.write(head);
  pipeline(socket, upstream, socket, ignore);
  upstream.on('close', () => socket.destroy());
}
