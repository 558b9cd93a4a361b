// A grain's end of one socket: from a gateway for one client, from another grain, or from the app's own Worker. All
// three are the server's own code. Yet what goes to a client must not show that code.

import type { Silo } from '../../activation/silo.js';
import { GrainmillError } from '../../base/error.js';
import { isObject } from '../../base/options.js';
import { RuntimeSender } from '../../calls/runtime-sender.js';
import { classOf } from '../../codec/errors.js';
import { ERROR } from '../../codec/format.js';
import { type Copy, decode, decodeCopy } from '../../codec/index.js';
import type { TypeInfo } from '../../protocol/manifest.js';
import type { CallDetails, Handlers, ToResponder, WireValue } from '../../remote/frames.js';
import { disconnected } from '../../remote/line.js';
import type { Link, LinkErrors } from '../../remote/link.js';
import { Responder } from '../../remote/responder.js';
import {
  ALL_INLINE,
  encodeFrame,
  FrameWriter,
  MOST_SERVER_FRAME_BYTES,
  readFrames,
  type Socket,
  type SocketListener,
} from '../../remote/socket.js';
import { pack, unpack } from '../../remote/values.js';
import type { ToHome } from './engine.js';
import type { Sleeper } from './sleepers.js';

/** A socket has one grain. */
const OFFER = 0;

const errors: LinkErrors = {
  unreadable: 'A frame from another object could not be read',
  peerGone: disconnected,
  noSuchMethod: (grain, kind, name) =>
    new GrainmillError('NOT_FOUND', `${grain} has no ${kind} named ${name}.`),
  streamCut: (grain) =>
    new GrainmillError(
      'INVALID_OPERATION',
      `${grain} was deactivated while this stream was open. Open another.`,
    ),
};

/** A grain's object, as its sockets see it. */
export interface HomeView {
  readonly silo: Silo;
  /** Those that are open, or have calls that sleep. */
  readonly links: Set<IncomingLink>;
  /** Has the writer flushed when the silo has done what it can. */
  flushSoon(writer: FrameWriter): void;
  addSleeper(sleeper: Sleeper): void;
  wakeSleepers(): void;
}

export class IncomingLink implements Link, SocketListener {
  readonly peer: string;
  readonly #home: HomeView;
  readonly #responder: Responder;
  readonly #writer: FrameWriter;
  readonly #handlers: Record<string, (...parts: never) => void>;
  /** Calls that the peer no longer waits for. They stay open here, since their replies show when to wake it. */
  readonly #asleep = new Set<number>();
  #type: TypeInfo | undefined;
  #label = '';
  #sleeper: Sleeper | undefined;
  /** Only for a client: what `authenticate` gave. */
  #context: Copy | undefined;
  #isClosed = false;

  constructor(home: HomeView, socket: Socket) {
    this.peer = home.silo.platform.randomId();
    this.#home = home;
    this.#responder = new Responder(this, home.silo, errors);
    this.#writer = new FrameWriter(
      (message) => socket.send(message),
      () => home.flushSoon(this.#writer),
    );
    const own: Handlers<ToHome & Pick<ToResponder, 'call'>> = {
      hello: (...parts) => this.#hello(...parts),
      sleep: (id) => this.#sleep([id]),
      call: (id, _grain, name, args, details) => this.#call(id, name, args, details),
    };
    this.#handlers = { ...this.#responder.handlers, ...own };
    home.links.add(this);
  }

  get #openCalls(): number[] {
    return Array.from(this.#responder.offers.get(OFFER)?.calls ?? [], ({ id }) => id);
  }

  // From the peer.

  onMessage(data: unknown): void {
    const { silo } = this.#home;
    readFrames(data, (source, start) => {
      try {
        const [kind, ...parts] = decode(source, start, ALL_INLINE) as [string, ...unknown[]];
        this.#handlers[kind]?.(...(parts as never));
      } catch (error) {
        silo.reportError(errors.unreadable, [], error);
      }
    });
  }

  #hello(...[grain, object, client, context]: ToHome['hello']): void {
    const [typeName, key] = JSON.parse(grain) as [string, string];
    this.#type = this.#home.silo.types.find(({ name }) => name === typeName);
    this.#label = `${typeName}/${key}`;
    this.#sleeper = object === undefined ? undefined : { grain, object, client };
    this.#context = context && { bytes: context };
    if (this.#type) this.#responder.offer(OFFER, this.#type, key);
  }

  #call(id: number, name: string, args: WireValue, details: CallDetails | undefined): void {
    const { silo } = this.#home;
    if (!this.#type) {
      this.send('reply', id, true, pack(silo, errors.noSuchMethod(this.#label, 'method', name)));
      return;
    }
    // A client does not know which methods are streams. A live value's must not be one.
    const isStream =
      details?.digest === undefined && this.#type.methods.some((each) => each.isStream && each.name === name);
    const context = this.#context ? this.#contextWith(details?.context) : details?.context;
    this.#responder.handlers.call(id, OFFER, name, args, { ...details, isStream, context });
  }

  /** What a client says of itself goes under one key, so that it cannot pass for anything that the server knows. */
  #contextWith(claimed: WireValue): WireValue {
    if (!claimed) return this.#context;
    const { silo } = this.#home;
    const read = (value: WireValue) => unpack(silo, value, undefined) as object;
    return pack(silo, { client: read(claimed), ...read(this.#context) });
  }

  onClosed(): void {
    this.#isClosed = true;
    if (this.#asleep.size > 0) return;
    this.#home.links.delete(this);
    this.#responder.end();
  }

  // To the peer.

  send(...frame: [kind: string, ...parts: unknown[]]): void {
    const [kind, id] = frame;
    if (kind !== 'observed' && kind !== 'disposed' && this.#asleep.has(id as number)) {
      if (kind === 'reply' || kind === 'bounce') this.#home.wakeSleepers();
      return;
    }
    if (this.#isClosed) return;
    const parts = this.#context ? frame.map((part) => this.#withoutStacks(part, frame)) : frame;
    this.#writer.add(encodeFrame(parts, MOST_SERVER_FRAME_BYTES));
  }

  /** The stack of an error that the app did not mean to throw goes to the server's log instead. */
  #withoutStacks(part: unknown, [kind, , hasFailed]: unknown[]): unknown {
    if (!isObject(part) || !(part as Partial<Copy>).bytes?.includes(ERROR)) return part;
    const { silo } = this.#home;
    const sender = new RuntimeSender(silo.permits, this.#type as TypeInfo, '');
    const found: Error[] = [];
    const read = () =>
      decodeCopy(part as unknown as Copy, silo.codec, {
        importValue: (token) => silo.importReference(token, sender),
        noteError: (error) => found.push(error),
      });
    const value = read();
    if (found.length === 0) return part;
    const failure = kind === 'reply' && hasFailed ? value : kind === 'item' && found[0];
    const isUnmeant =
      failure instanceof Error &&
      !(failure instanceof GrainmillError) &&
      !classOf(failure, silo.codec.errors ?? {})[0];
    if (isUnmeant && kind === 'reply')
      silo.reportError(`A client's call to ${this.#label} failed`, [this.#label], read());
    for (const error of found) delete error.stack;
    return pack(silo, value);
  }

  // Sleep.

  get canSleep(): boolean {
    return this.#sleeper !== undefined || this.#openCalls.length === 0;
  }

  #sleep(ids: number[]): void {
    const open = new Set(this.#openCalls);
    const awake = ids.filter((id) => open.has(id) && !this.#asleep.has(id));
    if (awake.length > 0 && this.#asleep.size === 0) this.#home.addSleeper(this.#sleeper as Sleeper);
    for (const id of awake) {
      this.send('asleep', id);
      this.#asleep.add(id);
    }
  }

  /** For an activation that is about to leave with nothing changed. All the calls that are open wait for a change. */
  sleepAll(): void {
    this.#sleep(this.#openCalls);
    this.forgetAsleep();
  }

  /** Their replies are of no more use: the peer has been woken, or the next activation will do that. */
  forgetAsleep(): void {
    if (this.#asleep.size === 0) return;
    for (const id of this.#asleep) this.#responder.drop(id);
    this.#asleep.clear();
    if (this.#isClosed) this.onClosed();
  }
}
