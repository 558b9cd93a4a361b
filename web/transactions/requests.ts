// A transaction may call one grain many times, also at once, and may call back into a grain that is waiting for it.
// These are its requests at one grain: which starts next, and when each is over.

import type { ActivationView, Request } from '../activation/request.js';
import { Fifo } from '../base/fifo.js';
import type { Cause } from '../calls/calling-activation.js';
import { FREE } from '../protocol/manifest.js';

export class OwnRequests {
  /** Those that have started and have not been answered, each with the number of calls made before it started. */
  readonly running = new Map<Request, number>();
  /** Those whose method has not returned. */
  readonly executing = new Set<Request>();
  readonly started = new Set<Cause>();
  readonly #label: string;
  /** Those that take turns, as they would outside a transaction, and those that start at once. */
  readonly #ordinary = new Fifo<Request>();
  readonly #overtaking = new Fifo<Request>();
  #holder: Request | undefined;
  /** The grain's calls that have not settled, by their numbers. */
  readonly #pending = new Map<number, Promise<unknown>>();
  #calls = 0;

  constructor(label: string) {
    this.#label = label;
  }

  get isIdle(): boolean {
    return this.running.size + this.#ordinary.length + this.#overtaking.length === 0;
  }

  /** The grains whose requests wait for the code that runs here. */
  get path(): string[] {
    return [
      ...new Set([...this.running.keys()].flatMap(({ ticket }) => ticket?.path ?? [])).add(this.#label),
    ];
  }

  add(request: Request): void {
    const overtakes = request.method.access === FREE || request.ticket?.path?.includes(this.#label);
    (overtakes && this.started.size + this.#ordinary.length > 0 ? this.#overtaking : this.#ordinary).push(
      request,
    );
  }

  /** The one that starts now. */
  next(): Request | undefined {
    const mayTakeTurn = !this.#holder || !this.running.has(this.#holder);
    const ordinary = mayTakeTurn ? this.#ordinary.shift() : undefined;
    const request = ordinary ?? this.#overtaking.shift();
    if (!request) return undefined;
    if (ordinary && ordinary.method.access !== FREE) this.#holder = ordinary;
    this.running.set(request, this.#calls);
    this.executing.add(request);
    this.started.add(request);
    return request;
  }

  /** For one that has thrown. Only a method that refuses at once, as on bad input, is known to have left nothing. */
  mayHaveLeftCode(request: Request, { requests, instance }: ActivationView): boolean {
    const isFirstTurn =
      requests.cause === request && request.turns === 0 && this.#calls === this.running.get(request);
    return !isFirstTurn || /Promise\.(all|any|race)/.test(`${instance?.[request.method.name]}`);
  }

  takeUnstarted(): Request[] {
    return [...this.#ordinary.remove(() => true), ...this.#overtaking.remove(() => true)];
  }

  /** For a call that the grain has made. Its failure is the transaction's, so it counts as handled. */
  track(answer: Promise<unknown>): void {
    const number = this.#calls++;
    const forget = () => void this.#pending.delete(number);
    this.#pending.set(number, answer.then(forget, forget));
  }

  /** The calls made since this request started that have not settled. Earlier ones may be waiting for it. */
  pendingOf(request: Request): Promise<unknown>[] {
    const first = this.running.get(request) ?? Infinity;
    return [...this.#pending].flatMap(([number, settled]) => (number >= first ? [settled] : []));
  }
}
