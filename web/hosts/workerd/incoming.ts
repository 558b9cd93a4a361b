// A grain's end of one socket: from a gateway for one client, from another grain, or from the app's own Worker. All
// three are the server's own code. Yet what goes to a client must not show that code.

import { GrainmillError } from '../../base/error.js';
import type { Observer } from '../../calls/types.js';
import { type Copy, decode } from '../../codec/index.js';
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
import { BAR, FORGET, type Receipts } from './receipts.js';
import type { ObjectSilo } from './silo.js';
import type { Sleeper } from './sleepers.js';
import { withoutStacks } from './stacks.js';
import { StreamLead } from './stream-lead.js';

/** A socket has one grain. */
const OFFER = 0;
const FORGOTTEN_AT_ONCE = 256;
// For a client's live value that holds its grains still.
const MOST_PATIENCE = 8;
const RUN_AGE_MS = 100;

type AnyFrame = [kind: string, ...parts: unknown[]];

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
  readonly silo: ObjectSilo;
  readonly receipts: Receipts;
  /** How many bytes a stream may send a client before it waits to hear of their arrival. */
  readonly leadBytes: number;
  /** Those that are open, or have calls that sleep. */
  readonly links: Set<IncomingLink>;
  /** Has the writer flushed when the silo has done what it can. */
  flushSoon(writer: FrameWriter): void;
  /** Whether a caller may put its call to sleep while the grain is still active. */
  readonly takesSleepers: boolean;
  /** A client or the app's own Worker has made a call, other than a live value's. */
  noteOutsideCall(): void;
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
  /** The runs of live values, and whether each has given its outcome and only waits for a change. */
  readonly #live = new Map<number, boolean>();
  /** Of a client's streams. */
  readonly #leads = new Map<number, StreamLead>();
  readonly #forgotten: string[] = [];
  #paused: AnyFrame[] | undefined;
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
    const own: Handlers<ToHome & Pick<ToResponder, 'call' | 'cancel' | 'consume'>> = {
      hello: (...parts) => this.#hello(...parts),
      // If it may not, it hears when the grain falls asleep itself.
      sleep: (id) => home.takesSleepers && this.#sleep(id),
      cancel: (id) => this.#cancel(id),
      consume: (id, items) => this.#consume(id, items),
      forget: (id) => this.#forget([id], FORGOTTEN_AT_ONCE),
      call: (id, _grain, name, args, details) => this.#call(id, name, args, details),
    };
    this.#handlers = { ...this.#responder.handlers, ...own };
    home.links.add(this);
  }

  // From the peer.

  onMessage(data: unknown): void {
    readFrames(data, (source, start) => this.#handle(decode(source, start, ALL_INLINE) as AnyFrame));
    // A message is a task of its own, so the loop need not wait for another before it begins a slice.
    this.#home.silo.loop.resume();
  }

  #handle(frame: AnyFrame): void {
    const [kind, ...parts] = frame;
    try {
      if (!this.#paused?.push(frame)) this.#handlers[kind]?.(...(parts as never));
    } catch (error) {
      this.#home.silo.reportError(errors.unreadable, [], error);
    }
  }

  /** For a call that needs the storage before it can be made. Later frames wait, so that they keep their order. */
  async #pauseFor(id: number, work: Promise<unknown>): Promise<void> {
    const paused: AnyFrame[] = [];
    this.#paused = paused;
    await work.catch((error) => this.#reply(id, true, error));
    this.#paused = undefined;
    for (const frame of this.#isClosed ? [] : paused) this.#handle(frame);
  }

  #reply(id: number, hasFailed: boolean, value: unknown): void {
    this.send('reply', id, hasFailed, pack(this.#home.silo, value));
  }

  #hello(...[grain, object, client, context]: ToHome['hello']): void {
    const [typeName, key] = JSON.parse(grain) as [string, string];
    this.#type = this.#home.silo.types.find(({ name }) => name === typeName);
    this.#label = `${typeName}/${key}`;
    this.#sleeper = object === undefined ? undefined : { grain, object, client };
    this.#context = context && { bytes: context };
    if (this.#type) this.#responder.offer(OFFER, this.#type, key);
  }

  #call(id: number, name: string, args: WireValue, given: CallDetails = {}): void {
    const { silo, receipts } = this.#home;
    if (name === BAR || name === FORGET) {
      void this.#pauseFor(
        id,
        receipts.serve(name, args as string[]).then((result) => this.#reply(id, false, result)),
      );
      return;
    }
    if (!this.#type) {
      this.#reply(id, true, errors.noSuchMethod(this.#label, 'method', name));
      return;
    }
    const { digest, ticket } = given;
    const method = this.#type.methods.find((each) => each.name === name);
    const details: CallDetails = {
      ...given,
      // A client does not know which methods are streams. A live value's must not be one.
      isStream: digest === undefined && method?.isStream === true,
      context: this.#context ? this.#contextWith(given.context) : given.context,
    };
    const call = () => {
      if (digest !== undefined) this.#live.set(id, false);
      else if (details.isStream && this.#context) this.#leads.set(id, new StreamLead(this.#home.leadBytes));
      this.#responder.handlers.call(id, OFFER, name, args, details);
    };
    const isFromGrain = this.#sleeper !== undefined && !this.#context;
    if (!isFromGrain && digest === undefined) this.#home.noteOutsideCall();
    // Another grain's ticket is whole. Any other caller only says which run this is.
    if (!ticket || isFromGrain) {
      call();
      return;
    }
    const since = silo.platform.wallClock();
    if (digest !== undefined) {
      const patience = Math.min(ticket.patience, MOST_PATIENCE);
      // Each further run counts as older, so that it wins in the end.
      const age = Math.min(ticket.run, MOST_PATIENCE) * RUN_AGE_MS;
      details.ticket = { id: `${this.peer} ${id}`, run: 1, since: since - age, patience, isReading: true };
      call();
    } else if (!method?.isTransaction || !receipts.isUsable(ticket)) {
      this.#reply(
        id,
        true,
        new GrainmillError(
          'INVALID_OPERATION',
          `${this.#label}.${name} is no transaction, or was sent long ago.`,
        ),
      );
    } else {
      details.ticket = {
        id: ticket.id,
        run: ticket.run,
        since,
        patience: 0,
        receipt: [ticket.id, ticket.run],
      };
      const goOn = (result: Copy | undefined) =>
        result ? this.send('reply', id, false, result) : this.#isClosed || call();
      if (ticket.run === 1) call();
      else void this.#pauseFor(id, receipts.barEarlier(ticket).then(goOn));
    }
  }

  /** A call that sleeps must go on standing for its sleeper, and one that was dropped has nobody else to answer for it. */
  #cancel(id: number): void {
    if (this.#responder.has(id) && !this.#asleep.has(id)) this.#responder.cancel(id);
    else if (!this.#context) this.#write(['bounce', id]);
  }

  /** A client's observer is named here, whatever the client says. */
  unite(standIn: Observer<unknown[]>, id: number, name: string | undefined): Observer<unknown[]> {
    const own = `${this.#sleeper?.client ?? this.peer} ${id}`;
    return this.#home.silo.observerNames.unite(standIn, this.#context ? own : (name ?? own));
  }

  #consume(id: number, items: number): void {
    const lead = this.#leads.get(id);
    lead?.noteConsumed(items);
    this.#responder.handlers.consume(id, lead?.consumed ?? items);
  }

  /** Deleting each receipt at once would double a transaction's writes. */
  #forget(ids: string[], least: number): void {
    if (this.#forgotten.push(...ids) >= least) this.#home.receipts.forgetOwn(this.#forgotten.splice(0));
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
    this.#forget([], 1);
    if (this.#asleep.size > 0) return;
    this.#home.links.delete(this);
    this.#responder.end();
  }

  // To the peer.

  send(...frame: AnyFrame): void {
    const [kind, id] = frame as [string, number];
    const isEnd = kind === 'reply' || kind === 'bounce';
    if (kind !== 'observed' && kind !== 'disposed' && this.#asleep.has(id)) {
      if (isEnd) this.#home.wakeSleepers();
      return;
    }
    if (isEnd) this.#live.delete(id);
    else if (kind === 'item' && this.#live.has(id)) this.#live.set(id, true);
    const bytes = this.#write(this.#context ? withoutStacks(this.#home.silo, this.#label, frame) : frame);
    const lead = kind === 'item' ? this.#leads.get(id) : undefined;
    if (isEnd) this.#leads.delete(id);
    if (!lead?.noteItem(bytes)) return;
    this.#responder.handlers.consume(id, lead.consumed);
    this.#write(['paused', id]);
  }

  /** Gives its length. */
  #write(frame: AnyFrame): number {
    if (this.#isClosed) return 0;
    const packet = encodeFrame(frame, MOST_SERVER_FRAME_BYTES);
    this.#writer.add(packet);
    return packet.length;
  }

  // Sleep.

  /** Whether all its calls only wait for a change, and their caller can be woken. */
  get canSleep(): boolean {
    const open = this.#responder.offers.get(OFFER)?.calls.size ?? 0;
    const parked = [...this.#live.values()].filter(Boolean).length;
    return !this.#paused && (open === 0 || (open === parked && this.#sleeper !== undefined));
  }

  #sleep(id: number): void {
    if (!this.#live.get(id) || this.#asleep.has(id)) return;
    if (this.#asleep.size === 0) this.#home.addSleeper(this.#sleeper as Sleeper);
    this.send('asleep', id);
    this.#asleep.add(id);
  }

  /** For an activation that is about to leave with nothing changed. */
  sleepAll(): void {
    for (const id of this.#live.keys()) this.#sleep(id);
    this.forgetAsleep();
  }

  /** Their replies are of no more use: the peer has been woken, or the next activation will do that. */
  forgetAsleep(): void {
    if (this.#asleep.size === 0) return;
    for (const id of this.#asleep) {
      this.#responder.drop(id);
      this.#live.delete(id);
    }
    this.#asleep.clear();
    if (this.#isClosed) this.onClosed();
  }
}
