// One observer may reach a grain on several sockets: from its client, and through other grains. Each socket makes a
// stand-in of its own, yet the grain must see one function, or it could not unsubscribe what it subscribed. So between
// objects an observer also has a name, which it keeps when it is passed on.

import type { Observers } from '../../calls/observers.js';
import type { Observer } from '../../calls/types.js';

type AnyObserver = Observer<unknown[]>;

export class ObserverNames {
  readonly #observers: Observers;
  readonly #prefix: string;
  readonly #names = new WeakMap<AnyObserver, string>();
  /** By name, the stand-in that came first, which the grain is given for all. */
  readonly #first = new Map<string, AnyObserver>();

  /** `prefix` sets the observers that this object's grain makes apart from all others. */
  constructor(observers: Observers, prefix: string) {
    this.#observers = observers;
    this.#prefix = prefix;
  }

  /** For one that is about to leave in a call. */
  nameOf(passed: AnyObserver): string {
    const [, , id] = this.#observers.export(passed, undefined);
    return this.#names.get(this.#observers.ownedAs(id) ?? passed) ?? `${this.#prefix} ${id}`;
  }

  /** Stand-ins of one name end together. */
  unite(standIn: AnyObserver, name: string): AnyObserver {
    if (standIn.signal.aborted) return standIn;
    const first = this.#first.get(name) ?? standIn;
    if (this.#names.has(standIn)) return first;
    this.#names.set(standIn, name);
    this.#first.set(name, first);
    standIn.signal.addEventListener('abort', first.dispose);
    first.signal.addEventListener(
      'abort',
      first === standIn ? () => this.#first.delete(name) : standIn.dispose,
    );
    return first;
  }
}
