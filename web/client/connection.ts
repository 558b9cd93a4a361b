// One socket at a time, for all of a client's calls. While there is none, the calls wait in their lanes.

import { GrainmillError } from '../base/error.js';
import { aFunction, checkValue } from '../base/options.js';
import { cannotAssume, NOT_STARTED } from '../calls/call-errors.js';
import type { Target } from '../calls/reference.js';
import type { Live, LiveState } from '../live/live-store.js';
import { randomSeed } from '../platform/ambient.js';
import { Timer } from '../platform/timer-queue.js';
import type { RemoteGrain } from '../remote/forwarder.js';
import type { Handlers } from '../remote/frames.js';
import { Line } from '../remote/line.js';
import {
  type Dial,
  encodeFrame,
  FrameWriter,
  MOST_CLIENT_FRAME_BYTES,
  nameOfGrain,
  PING,
  type Socket,
  type ToClient,
  VERSION,
} from '../remote/socket.js';
import type { ClientCall } from './call.js';
import { Client, type ClientPlatform } from './client.js';
import type { ClientOptions, Status } from './types.js';

const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 5000;
/** A network may drop a socket and tell neither end. After one silent period the client pings, and after two it gives up. */
const SILENCE_MS = 20_000;
/** How often a client whose session has expired looks whether its calls have been answered. */
const DRAINING_MS = 20;

/** One try to connect, and the socket that it may lead to. */
interface Attempt {
  socket?: Socket;
  silences: number;
  /** If its session expires: when, on this client's wall clock. */
  expiresAt?: number;
}

export class SocketClient extends Client {
  readonly status: Live<Status>;
  readonly #dial: Dial;
  readonly #token: ClientOptions['token'];
  /** Those with calls out, by name. */
  readonly #grains = new Map<string, RemoteGrain>();
  readonly #listeners = new Set<{ listener(state: LiveState<Status>): void }>();
  readonly #retry: Timer;
  readonly #silence: Timer;
  readonly #expiry: Timer;
  #state: LiveState<Status> = { status: 'ready', value: 'offline' };
  #line = this.#newLine();
  #attempt: Attempt | undefined;
  #failures = 0;

  constructor(platform: ClientPlatform, dial: Dial, options: ClientOptions) {
    super(platform, options);
    this.#dial = dial;
    this.#token = options.token;
    this.#retry = new Timer(platform.timers, () => void this.#connect());
    this.#silence = new Timer(platform.timers, () => this.#checkSilence(), true);
    this.#expiry = new Timer(platform.timers, () => this.#renew(), true);
    const current = () => this.#state;
    this.status = {
      get current() {
        return current();
      },
      assume: cannotAssume,
      subscribe: (listener) => {
        checkValue("subscribe's listener", listener, aFunction);
        const subscription = { listener };
        listener(this.#state);
        this.#listeners.add(subscription);
        return () => this.#listeners.delete(subscription);
      },
    };
  }

  #setStatus(value: Status): void {
    if (value === this.#state.value) return;
    this.#state = { status: 'ready', value };
    for (const { listener } of this.#listeners) {
      try {
        listener(this.#state);
      } catch (error) {
        this.platform.reportError(error);
      }
    }
  }

  #newLine(): Line {
    const handlers: Handlers<ToClient> = {
      welcome: (rules, serverTime, expiresAt) => {
        const attempt = this.#attempt as Attempt;
        const lifeMs = expiresAt - serverTime;
        if (lifeMs < Infinity) attempt.expiresAt = this.platform.wallClock() + lifeMs;
        this.#expiry.set(lifeMs);
        this.obstacle = undefined;
        this.#failures = 0;
        line.open(attempt.socket as Socket);
        this.lanes.open(rules, serverTime);
        this.#setStatus('connected');
      },
      refused: (code, message) => this.#refuse(new GrainmillError(code, message)),
      mark: (mark) => line.send('read', mark),
      paused: (id) => line.send('consume', id, 0),
      changed: (name) => {
        for (const { id, call } of [...(this.#grains.get(name)?.out ?? [])])
          if (call.digest !== undefined) line.forwarder.abandon(id, true, NOT_STARTED);
      },
    };
    const line: Line = new Line(this, MOST_CLIENT_FRAME_BYTES, handlers);
    return line;
  }

  /** A timer may be late, as in a hidden tab or after the machine has slept. */
  override send(...call: Parameters<Client['send']>): unknown {
    const expiresAt = this.#attempt?.expiresAt;
    if (expiresAt && this.platform.wallClock() >= expiresAt) {
      this.lanes.close();
      queueMicrotask(() => this.#attempt?.expiresAt === expiresAt && this.#renew());
    }
    return super.send(...call);
  }

  /** The session has expired. New calls wait for the next, which begins once the earlier ones have their answers. */
  #renew(): void {
    const out = [...this.#grains.values()].flatMap((grain) => [...grain.out]);
    this.lanes.close();
    if (out.some(({ call }) => call.digest === undefined && !call.method.isStream)) {
      this.#expiry.set(DRAINING_MS);
      return;
    }
    this.#hangUp();
    if (!this.#attempt && !this.ending.signal.aborted) void this.#connect();
  }

  forward(call: ClientCall): void {
    const { type, key } = call.target;
    const offer = nameOfGrain(type.name, key);
    const grain: RemoteGrain = this.#grains.get(offer) ?? {
      offer,
      hasOnlyListed: true,
      out: new Set(),
      parked: 0,
      bounced: [],
      onIdle: () => this.#grains.delete(offer),
    };
    this.#line.forwarder.forward(call, grain);
    if (grain.out.size > 0) this.#grains.set(offer, grain);
  }

  forget({ type, key }: Target, id: string): void {
    this.#line.send('forget', nameOfGrain(type.name, key), id);
  }

  protected override noteCall(): void {
    if (!this.#attempt && !this.#retry.isSet) void this.#connect();
  }

  /** For when the network may have come back. */
  readonly retryNow = (): void => {
    if (this.#retry.isSet) void this.#connect();
  };

  async #connect(): Promise<void> {
    const attempt: Attempt = { silences: 0 };
    const lose = (cause: unknown) => attempt === this.#attempt && this.#lose(cause);
    const onMessage = (data: unknown) => {
      attempt.silences = -1;
      try {
        if (attempt === this.#attempt && typeof data !== 'string') this.#line.receive(data);
      } catch (error) {
        lose(error);
      }
    };
    this.#attempt = attempt;
    this.obstacle ??= ': the server has not answered.';
    this.#retry.clear();
    this.#silence.set(SILENCE_MS);
    this.#setStatus('connecting');
    try {
      const token = (await this.#token?.()) ?? undefined;
      if (attempt !== this.#attempt) return;
      if (token !== undefined && typeof token !== 'string') {
        const message = `options.token must give a string, and gave a value of the type ${typeof token}.`;
        return this.#refuse(new GrainmillError('INVALID_OPTION', message));
      }
      const socket = await this.#dial({ onMessage, onClosed: () => lose('The socket has closed.') });
      attempt.socket = socket;
      if (attempt !== this.#attempt) socket.close();
      const hello = encodeFrame(['hello', VERSION, token], MOST_CLIENT_FRAME_BYTES);
      new FrameWriter((message) => socket.send(message)).add(hello);
    } catch (error) {
      lose(error);
    }
  }

  #refuse(error: GrainmillError): void {
    this.obstacle = `: there is no connection. ${error.message}`;
    // A client that was not let in tries again only for a call, and then with a new token.
    if (this.#line.isOpen) this.#retry.set(LONGEST_RETRY_MS);
    else this.lanes.close(error);
    this.#hangUp(error);
  }

  #checkSilence(): void {
    const attempt = this.#attempt as Attempt;
    this.#silence.set(SILENCE_MS);
    if (++attempt.silences > 1) this.#lose('The server has gone silent.');
    else if (attempt.silences > 0) attempt.socket?.send(PING);
  }

  #lose(cause: unknown): void {
    // By chance, so that the clients of a server that restarts do not all come back at once.
    const share = 1 - randomSeed() / 2 ** 33;
    this.#retry.set(share * Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS));
    this.obstacle = `: there is no connection. ${(cause as Error | undefined)?.message ?? cause}`;
    this.#hangUp();
  }

  /** The calls that are out fail with `error`, or else as disconnected. */
  #hangUp(error?: Error): void {
    const line = this.#line;
    this.#attempt?.socket?.close();
    this.#attempt = undefined;
    this.#silence.clear();
    this.#expiry.clear();
    this.#line = this.#newLine();
    this.#grains.clear();
    this.lanes.close();
    line.end(error && (() => error));
    if (!this.#attempt) this.#setStatus('offline');
  }

  close(): void {
    const error = this.end();
    this.#retry.clear();
    this.#hangUp(error);
  }
}
