// Values that cannot be bytes in the region go by postMessage, while a message with the parcel's id
// keeps their place in line. A reply's parcel is pushed. A call's is fetched by whoever starts it,
// since the grain may move before then.

import type { Encoded, Source } from '../codec/index.js';
import { GrainmillError } from '../error.js';
import { listen, type Port, type Posts, post } from './protocol.js';

/** Encoded bytes, with their foreign leaves. */
export interface Contents extends Source {
  foreign: unknown[] | undefined;
}

interface Outgoing {
  body: Posts['parcel'];
  transfers: Transferable[];
}

const IDS_PER_WORKER = 2 ** 24;
const GONE = '';
const holderOf = (parcel: number) => Math.floor(parcel / IDS_PER_WORKER);

export function contentsOf(bytes: Uint8Array, foreign?: unknown[]): Contents {
  return { bytes, view: new DataView(bytes.buffer), foreign };
}

export class Parcels {
  readonly #workerId: number;
  readonly #ports = new Map<number, Port>();
  /** A worker can be called by a new one before it has heard of it. */
  readonly #unsent = new Map<number, ((port: Port) => void)[]>();
  readonly lost = new Set<number>();
  readonly #held = new Map<number, Outgoing>();
  readonly #arrived = new Map<number, Posts['parcel']>();
  readonly #expected = new Map<number, () => void>();
  #made = 0;

  constructor(workerId: number) {
    this.#workerId = workerId;
  }

  connect(workerId: number, port: Port, options?: AddEventListenerOptions): void {
    // A label goes ahead of each parcel, because a `messageerror` does not say what it lost.
    let label: number | undefined;
    const arrive = (body: Posts['parcel']) => {
      if (label !== undefined) this.#arrive(label, body);
      label = undefined;
    };
    const handlers = {
      fetch: (parcel: number) => this.#send(workerId, parcel),
      label: (parcel: number) => {
        label = parcel;
      },
      parcel: arrive,
    };
    listen(port, handlers, options);
    port.addEventListener('messageerror', () => arrive('the browser could not deliver it'), options);
    this.#ports.set(workerId, port);
    for (const send of this.#unsent.get(workerId) ?? []) send(port);
    this.#unsent.delete(workerId);
  }

  isLost(workerId: number): boolean {
    return this.lost.has(workerId);
  }

  forget(lostWorkerId: number): void {
    this.lost.add(lostWorkerId);
    this.#ports.delete(lostWorkerId);
    this.#unsent.delete(lostWorkerId);
    for (const parcel of this.#expected.keys())
      if (holderOf(parcel) === lostWorkerId) this.#arrive(parcel, GONE);
  }

  /** Keeps a value until it is fetched or dropped. */
  hold({ bytes, length, foreign, transfers = [] }: Encoded): number {
    let parcel: number;
    do parcel = this.#workerId * IDS_PER_WORKER + (this.#made++ % IDS_PER_WORKER);
    while (this.#held.has(parcel));
    const copy = bytes.slice(0, length);
    this.#held.set(parcel, { body: { bytes: copy, foreign }, transfers: [...transfers, copy.buffer] });
    return parcel;
  }

  drop(parcel: number): void {
    this.#held.delete(parcel);
  }

  push(to: number, encoded: Encoded): number {
    const parcel = this.hold(encoded);
    this.#send(to, parcel);
    return parcel;
  }

  /** Asks its holder for the parcel; then as `expect`. */
  fetch(parcel: number, onArrival: () => void): boolean {
    const holder = holderOf(parcel);
    if (holder === this.#workerId) this.#send(holder, parcel);
    else this.#reach(holder, (port) => post(port, 'fetch', parcel));
    return this.expect(parcel, onArrival);
  }

  /** True if the parcel can be opened now. Otherwise `onArrival` is called when it can. */
  expect(parcel: number, onArrival: () => void): boolean {
    if (this.#arrived.has(parcel) || this.lost.has(holderOf(parcel))) return true;
    this.#expected.set(parcel, onArrival);
    return false;
  }

  /** For a parcel that was fetched and will not be opened. */
  discard(parcel: number): void {
    const drop = () => this.#arrived.delete(parcel);
    if (this.expect(parcel, drop)) drop();
  }

  /** Once only. Throws if the parcel did not make it. */
  open(parcel: number): Contents {
    const body = this.#arrived.get(parcel) ?? GONE;
    this.#arrived.delete(parcel);
    if (typeof body !== 'string') return contentsOf(body.bytes, body.foreign);
    if (body !== GONE)
      throw new GrainmillError('NOT_COPYABLE', `A value could not be posted between threads: ${body}.`);
    throw new GrainmillError(
      'WORKER_LOST',
      'A large or transferred value was lost with its worker. Send it again.',
    );
  }

  #reach(workerId: number, send: (port: Port) => void): void {
    const port = this.#ports.get(workerId);
    if (port) send(port);
    else if (!this.lost.has(workerId))
      this.#unsent.set(workerId, [...(this.#unsent.get(workerId) ?? []), send]);
  }

  #send(to: number, parcel: number): void {
    const { body, transfers } = this.#held.get(parcel) ?? { body: GONE, transfers: [] };
    this.#held.delete(parcel);
    if (to === this.#workerId) {
      this.#arrive(parcel, body);
      return;
    }
    this.#reach(to, (port) => {
      post(port, 'label', parcel);
      try {
        post(port, 'parcel', body, transfers);
      } catch (error) {
        post(port, 'parcel', String(error));
      }
    });
  }

  #arrive(parcel: number, body: Posts['parcel']): void {
    const onArrival = this.#expected.get(parcel);
    this.#expected.delete(parcel);
    this.#arrived.set(parcel, body);
    onArrival?.();
  }
}
