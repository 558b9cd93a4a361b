// One client's way to one grain. Calls leave in the order that they came, each once `authorize` has allowed it, and
// the socket is opened only for the first of those. So a refused call makes no object.

import { Fifo } from '../../base/fifo.js';
import { keep } from '../../calls/transport.js';
import type { Packet } from '../../protocol/header.js';
import { encodeFrame, FrameWriter, type Socket, type SocketListener } from '../../remote/socket.js';
import type { Objects, ToHome } from './engine.js';

export interface RoutedObserver {
  readonly id: number;
  /** The calls that have brought it to the grain, or still may. */
  uses: number;
}

/** A call of a client, from its arrival at the gateway until its answer. */
export interface Passing {
  readonly id: number;
  readonly label: string;
  readonly route: Route;
  readonly isSubscription: boolean;
  readonly observers: RoutedObserver[];
  /** What its frames count for. */
  bytes: number;
  verdict: 'awaited' | 'allowed' | 'refused';
  /** Its frames, until it has left. */
  held: Packet[] | undefined;
  /** The questions to its callbacks that have no answer. */
  tickets?: Set<number>;
}

export class Route {
  readonly name: string;
  readonly grain: [type: string, key: string];
  readonly calls = new Set<Passing>();
  /** By id, the client's observers that the grain has been sent, or may be. */
  readonly observers = new Map<number, RoutedObserver>();
  readonly #waiting = new Fifo<{ readonly verdict: Passing['verdict'] | 'follows'; held: Passing['held'] }>();
  readonly #open: () => Promise<Socket>;
  readonly #hello: ToHome['hello'];
  readonly #onFailure: (error: unknown) => void;
  /** The messages that wait for the socket to open. */
  #early: Parameters<Socket['send']>[0][] | undefined = [];
  #writer: FrameWriter | undefined;
  #socket: Socket | undefined;

  constructor(
    objects: Objects,
    grain: Route['grain'],
    hello: ToHome['hello'],
    listener: SocketListener & { onFailure(error: unknown): void },
  ) {
    this.name = hello[0];
    this.grain = grain;
    this.#hello = hello;
    this.#open = () => objects.dialerOf(this.name)(listener);
    this.#onFailure = listener.onFailure;
  }

  get isIdle(): boolean {
    return this.calls.size + this.observers.size === 0;
  }

  add(call: Passing): void {
    this.calls.add(call);
    this.#waiting.push(call);
  }

  /** Sends the calls at the head of the line that have been allowed. */
  advance(): void {
    for (let call = this.#waiting.peek(); call && call.verdict !== 'awaited'; call = this.#waiting.peek()) {
      this.#waiting.shift();
      const goes = call.verdict === 'allowed' || (call.verdict === 'follows' && this.#writer);
      if (goes) for (const packet of call.held ?? []) this.#write(packet);
      call.held = undefined;
    }
  }

  /** A frame that belongs to a call stays behind that. */
  send(frame: unknown[], call?: Passing): void {
    const packet = encodeFrame(frame, Infinity);
    if (call?.held) call.held.push(keep(packet));
    else if (this.#writer) this.#writer.add(packet);
  }

  /** Behind every call so far. */
  sendLast(frame: unknown[]): void {
    const held = [keep(encodeFrame(frame, Infinity))];
    if (this.#waiting.length > 0) this.#waiting.push({ verdict: 'follows', held });
    else this.send(frame);
  }

  #write(packet: Packet): void {
    if (!this.#writer) {
      this.#writer = new FrameWriter((message) =>
        this.#early ? this.#early.push(message) : this.#socket?.send(message),
      );
      this.send(['hello', ...this.#hello]);
      void this.#connect();
    }
    this.#writer.add(packet);
  }

  async #connect(): Promise<void> {
    try {
      const socket = await this.#open();
      for (const message of this.#early ?? []) socket.send(message);
      if (this.#early) this.#socket = socket;
      else socket.close();
      this.#early = undefined;
    } catch (error) {
      this.#onFailure(error);
    }
  }

  close(): void {
    for (const call of this.calls) call.verdict = 'refused';
    this.#socket?.close();
    this.#early = this.#socket = undefined;
  }
}
