// A gateway is an object that holds clients' sockets. It lets each client in, reads its messages under the limit on
// their rate, and hands the frames to its session. A socket outlasts the gateway's memory, and carries all that is
// needed to go on with it.

import { GrainmillError } from '../../base/error.js';
import { isObject } from '../../base/options.js';
import { Throttle } from '../../base/throttle.js';
import type { RequestContext } from '../../calls/types.js';
import { encode, toCopy } from '../../codec/index.js';
import { Timer } from '../../platform/timer-queue.js';
import { PING, PONG, readFrames, VERSION } from '../../remote/socket.js';
import { type ClientFrame, readClientFrame } from './client-frames.js';
import { ClientOutlet } from './client-outlet.js';
import type { Attachment, ClientSocket, ObjectHost, Wake } from './engine.js';
import { Session } from './session.js';

/** For the hello, and for `authenticate`. */
const GREETING_MS = 10_000;
/** After its session has expired, a client has this long for the calls that it had made. It then connects anew by itself. */
const EXPIRY_GRACE_MS = 5000;
const MOST_HELLO_BYTES = 16_384;
/** With the marks, it must fit in the 16 KiB that the engine keeps for a socket. */
const MOST_CONTEXT_BYTES = 8192;
/** A client may send this many seconds' worth at once. One that goes on until it owes as much again is disconnected. */
const BURST_SECONDS = 2;
const MESSAGE_COST = 10;
const BYTES_PER_COST = 256;

/** An error's class and where it was thrown. Its message may quote any part of a token or a cookie. */
function withoutMessage(error: unknown): string {
  if (!(error instanceof Error)) return 'what is not an error';
  const { name, message, stack = '' } = error;
  const head = message ? `: ${message}\n` : '\n';
  const at = stack.indexOf(head);
  return at < 0
    ? name
    : `${name} ${stack
        .slice(at + head.length)
        .split('\n')[0]
        ?.trim()}`;
}

/** Throws if this is not what `authenticate` may give. */
function sessionOf(
  context: RequestContext,
  { app, platform }: ObjectHost,
): [context: Uint8Array, expiresAt: number] {
  const copy = isObject(context) ? toCopy(encode(context, 'context', app.codec)) : undefined;
  if (!copy || copy.foreign || copy.bytes.length > MOST_CONTEXT_BYTES)
    throw new TypeError(`It must be an object of plain data, of up to ${MOST_CONTEXT_BYTES} bytes.`);
  const { expiresAt = Infinity } = context as { expiresAt?: unknown };
  const time = expiresAt instanceof Date ? expiresAt.getTime() : expiresAt;
  if (typeof time === 'number' && time > platform.wallClock()) return [copy.bytes, time];
  throw new RangeError('Its expiresAt must be in the future, as a Date or in milliseconds since 1970.');
}

class Visitor {
  readonly #outlet: ClientOutlet;
  readonly #gateway: Gateway;
  readonly #socket: ClientSocket;
  readonly #attachment: Attachment;
  readonly #greeting: Timer;
  /** Until its hello. */
  #request: Request | undefined;
  #session: Session | undefined;
  #allowance: number;
  #paidAt: number;
  #hasEnded = false;

  /** Without `request`, the socket is from before a hibernation. */
  constructor(gateway: Gateway, socket: ClientSocket, request?: Request) {
    const { host } = gateway;
    const { timers } = host.platform;
    const { rate, unreadBytes } = host.app.limits;
    this.#gateway = gateway;
    this.#socket = socket;
    this.#attachment = socket.load();
    this.#request = request;
    this.#allowance = rate * BURST_SECONDS;
    this.#paidAt = timers.now();
    this.#outlet = new ClientOutlet(host, socket, this.#attachment, () =>
      this.#disconnect(
        `it has not read ${unreadBytes} bytes that it was sent. Ask for less at once, or raise limits.unreadBytes`,
      ),
    );
    this.#greeting = new Timer(timers, () => this.end());
    if (request) this.#greeting.set(GREETING_MS);
    else if (this.#attachment.context) this.#begin();
    else this.end();
  }

  #begin(): void {
    const { host, reportError } = this.#gateway;
    this.#session = new Session(host, this.#attachment, this.#outlet, reportError, () => this.end());
  }

  /** An idle session has no timer, so its expiry is noticed when it is next used. */
  #isOver(): boolean {
    const { endsAt } = this.#attachment;
    if (endsAt && this.#gateway.host.platform.wallClock() >= endsAt) this.end();
    return this.#hasEnded;
  }

  noteChanged(grain: string): void {
    if (!this.#isOver()) this.#outlet.send('changed', grain);
  }

  receive(data: unknown): void {
    if (this.#isOver()) return;
    const { rate } = this.#gateway.host.app.limits;
    const now = this.#gateway.host.platform.timers.now();
    this.#allowance = Math.min(this.#allowance + ((now - this.#paidAt) * rate) / 1000, rate * BURST_SECONDS);
    this.#paidAt = now;
    try {
      this.#pay(MESSAGE_COST);
      if (data === PING) this.#socket.send(PONG);
      else if (!this.#session && (data as ArrayBuffer).byteLength > MOST_HELLO_BYTES)
        this.#deny('its token is too long');
      else
        readFrames(data, (source, start, end) => {
          this.#pay(1 + (end - start) / BYTES_PER_COST);
          if (this.#hasEnded) throw undefined;
          const frame = readClientFrame(source, start, end);
          if (this.#session) this.#session.receive(frame, end - start, this.#allowance < 0);
          else this.#greet(frame);
        });
    } catch (error) {
      this.#disconnect(
        `it sent what the server cannot read${error instanceof GrainmillError ? ` (${error.message})` : ''}`,
      );
    }
  }

  #pay(cost: number): void {
    const { rate } = this.#gateway.host.app.limits;
    this.#allowance -= cost;
    if (this.#allowance < -rate * BURST_SECONDS)
      this.#disconnect(
        `it went on past the limit of ${rate} frames a second. Slow down, or raise limits.rate`,
      );
  }

  #greet(frame: ClientFrame): void {
    const request = this.#request;
    this.#request = undefined;
    if (frame[0] !== 'hello' || !request) throw new Error('It did not wait for its welcome.');
    if (frame[1] === VERSION) void this.#authenticate(request, frame[2]);
    else
      this.end([
        'OUTDATED',
        `The server speaks protocol ${VERSION}, and this client ${frame[1]}. Reload the page, or give both the same release of grainmill.`,
      ]);
  }

  async #authenticate(request: Request, token: string | undefined): Promise<void> {
    const { host, reportError } = this.#gateway;
    let context: RequestContext;
    let expiresAt: number;
    try {
      context = await host.app.options.authenticate({ request, token, env: host.env });
    } catch (error) {
      reportError(`authenticate refused a client, by throwing ${withoutMessage(error)}`, undefined);
      return this.#deny('authenticate did not accept it');
    }
    if (this.#hasEnded) return;
    try {
      [this.#attachment.context, expiresAt] = sessionOf(context, host);
      if (expiresAt < Infinity) this.#attachment.endsAt = expiresAt + EXPIRY_GRACE_MS;
      this.#socket.save(this.#attachment);
    } catch (error) {
      reportError('A client was refused for the context that authenticate gave', error);
      return this.#deny('authenticate did not accept it');
    }
    this.#greeting.clear();
    this.#begin();
    this.#outlet.send('welcome', host.app.rules, host.platform.wallClock(), expiresAt);
  }

  #deny(why: string): void {
    this.end(['DENIED', `The server refused this connection: ${why}.`]);
  }

  /** Its calls may have run, so the code is that of a lost connection. */
  #disconnect(why: string): void {
    this.end([
      'DISCONNECTED',
      `The server closed this connection, since ${why}. Calls that had left may have run.`,
    ]);
  }

  end(refusal?: [GrainmillError['code'], string]): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#greeting.clear();
    this.#session?.end();
    this.#outlet.close(refusal);
  }
}

export class Gateway {
  readonly host: ObjectHost;
  readonly #socketOf: (id: string) => ClientSocket | undefined;
  readonly #visitors = new WeakMap<ClientSocket, Visitor>();
  /** A client could otherwise fill the log. */
  readonly #throttle = new Throttle(20);

  constructor(host: ObjectHost, socketOf: (id: string) => ClientSocket | undefined) {
    this.host = host;
    this.#socketOf = socketOf;
  }

  readonly reportError = (what: string, error: unknown): void => {
    const note = this.#throttle.pass(this.host.platform.timers.now(), '');
    if (note !== undefined)
      this.host.app.report({ kind: 'unhandled-error', message: `${what}.${note}`, grains: [], error });
  };

  #visitorAt(socket: ClientSocket): Visitor {
    const visitor = this.#visitors.get(socket) ?? new Visitor(this, socket);
    this.#visitors.set(socket, visitor);
    return visitor;
  }

  /** `name` is the gateway's own, and `id` the one that the socket can be found by. */
  accept(socket: ClientSocket, request: Request, name: string, id: string): void {
    socket.save({ gateway: name, id, marks: [] });
    this.#visitors.set(socket, new Visitor(this, socket, request));
  }

  receive(socket: ClientSocket, data: unknown): void {
    this.#visitorAt(socket).receive(data);
  }

  noteClosed(socket: ClientSocket): void {
    this.#visitorAt(socket).end();
  }

  noteWake({ grain, clients }: Wake): void {
    for (const id of new Set(clients)) {
      const socket = this.#socketOf(id);
      if (socket) this.#visitorAt(socket).noteChanged(grain);
    }
  }
}
