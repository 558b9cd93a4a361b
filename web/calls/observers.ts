// Observers: callbacks that outlive a call. The thread that made one owns it. Each activation that is
// passed one holds a stand-in, and tells the owner so, because only then can the owner reach it.

import { aFunction, checkValue } from '../base/options.js';
import { allowProxies, unproxied } from '../base/proxied.js';
import type { Importer } from '../codec/index.js';
import { OBSERVER, type ObserverToken } from '../protocol/envelope.js';
import { OBSERVED, OBSERVER_ENDED, OBSERVER_HELD, OBSERVER_LEFT } from '../protocol/header.js';
import { asTurn, type CallingActivation, type Ending } from './calling-activation.js';
import type { CallingThread } from './thread.js';
import type { Observer } from './types.js';

type AnyObserver = Observer<unknown[]>;

interface Owned {
  observer: AnyObserver;
  activation: CallingActivation | undefined;
  holders: Set<number>;
}

interface Held {
  token: ObserverToken;
  standIns: Map<CallingActivation, AnyObserver>;
}

const observers = new WeakSet<object>();

/** Makes a callback that can be called after the call that passed it has ended, until it is disposed. */
export function observer<P extends unknown[]>(listener: (...args: P) => void): Observer<P> {
  checkValue("An observer's listener", listener, aFunction);
  const controller = new AbortController();
  const { signal } = controller;
  const call = (...args: P) => {
    if (!signal.aborted) listener(...args);
  };
  observers.add(call);
  return Object.assign(allowProxies(call), { signal, dispose: () => controller.abort() });
}

export const isObserver = (value: object): value is AnyObserver => observers.has(unproxied(value));

export class Observers {
  readonly #thread: CallingThread;
  readonly #owned = new Map<number, Owned>();
  /** By the owner's worker id and its id for the observer. */
  readonly #held = new Map<string, Held>();
  readonly #tokens = new WeakMap<AnyObserver, ObserverToken>();
  #made = 0;

  constructor(thread: CallingThread) {
    this.#thread = thread;
  }

  /** A stand-in that is passed on keeps its owner, so calls on it take no detour. */
  export(passed: AnyObserver, activation: CallingActivation | undefined): ObserverToken {
    const own = unproxied(passed);
    const { workerId } = this.#thread;
    if (own.signal.aborted) return [OBSERVER, workerId, 0];
    const known = this.#tokens.get(own);
    if (known) return known;

    do this.#made = (this.#made % 0x7fffffff) + 1;
    while (this.#owned.has(this.#made));
    const id = this.#made;
    const holders = new Set<number>();
    const token: ObserverToken = [OBSERVER, workerId, id];
    this.#tokens.set(own, token);
    this.#owned.set(id, { observer: own, activation, holders });
    own.signal.addEventListener('abort', () => {
      this.#owned.delete(id);
      for (const holder of holders) this.#thread.notify(holder, OBSERVER_ENDED, id, workerId);
    });
    activation?.adopt(own, true);
    return token;
  }

  /** An activation gets the same stand-in each time, so that it can unsubscribe what it subscribed. */
  import(token: ObserverToken, activation: CallingActivation): AnyObserver {
    const [, owner, id] = token;
    const thread = this.#thread;
    const name = `${owner}/${id}`;
    const held = this.#held.get(name) ?? { token, standIns: new Map<CallingActivation, AnyObserver>() };
    const known = held.standIns.get(activation);
    if (known) return known;

    const { requests } = activation;
    const notify = (...args: unknown[]) => thread.notify(owner, OBSERVED, id, args, activation);
    const standIn = observer((...args: unknown[]) =>
      requests.member ? requests.member.deferCall(notify, args) : notify(...args),
    );
    if (id === 0 || thread.outOfBand.isLost(owner)) {
      standIn.dispose();
      return standIn;
    }
    if (held.standIns.size === 0) thread.notify(owner, OBSERVER_HELD, id, thread.workerId, activation);
    this.#held.set(name, held);
    this.#tokens.set(standIn, token);
    held.standIns.set(activation, standIn);
    standIn.signal.addEventListener('abort', () => {
      const tell = () => thread.notify(owner, OBSERVER_ENDED, id, owner, activation);
      if (!this.#letGo(held, activation)) return;
      if (requests.member) requests.member.defer(tell, tell);
      else tell();
    });
    activation.adopt(standIn, false);
    return standIn;
  }

  /** The stand-in is in a grain's state that another activation will get: it ends here, and the observer goes on. */
  leave(standIn: Ending, activation: CallingActivation): void {
    const [, owner = 0, id = 0] = this.#tokens.get(unproxied(standIn) as AnyObserver) ?? [];
    const held = this.#held.get(`${owner}/${id}`);
    if (!held || !this.#letGo(held, activation) || held.standIns.size > 0) return;
    this.#thread.notify(owner, OBSERVER_LEFT, id, this.#thread.workerId, activation);
  }

  #letGo({ token, standIns }: Held, activation: CallingActivation): boolean {
    const wasHeld = standIns.delete(activation);
    if (wasHeld && standIns.size === 0) this.#held.delete(`${token[1]}/${token[2]}`);
    return wasHeld;
  }

  #endStandIns(held: Held | undefined): void {
    for (const [activation, standIn] of held?.standIns ?? []) {
      this.#letGo(held as Held, activation);
      asTurn(activation, standIn.dispose);
    }
  }

  ownedAs(id: number): AnyObserver | undefined {
    return this.#owned.get(id)?.observer;
  }

  receive(kind: number, id: number, read: (importer: Importer) => unknown): void {
    const thread = this.#thread;
    const owned = this.#owned.get(id);
    try {
      const value = read({ importValue: (token) => thread.importReference(token, owned?.activation) });
      if (kind !== OBSERVED) this.#receiveChange(kind, id, value as number);
      else if (owned) thread.callBack(owned.activation, owned.observer, value as unknown[]);
    } catch (error) {
      thread.reportError("An observer's arguments did not arrive", [], error);
    }
  }

  /** `workerId` is the holder's, or for OBSERVER_ENDED the owner's. */
  #receiveChange(kind: number, id: number, workerId: number): void {
    const thread = this.#thread;
    const owned = this.#owned.get(id);
    if (kind === OBSERVER_LEFT) {
      owned?.holders.delete(workerId);
    } else if (kind === OBSERVER_ENDED) {
      this.#endStandIns(this.#held.get(`${workerId}/${id}`));
      if (owned && workerId === thread.workerId) asTurn(owned.activation, owned.observer.dispose);
    } else if (!owned) {
      thread.notify(workerId, OBSERVER_ENDED, id, thread.workerId);
    } else if (thread.outOfBand.isLost(workerId)) {
      owned.observer.dispose();
    } else {
      owned.holders.add(workerId);
    }
  }

  forget(lostWorkerId: number): void {
    for (const { observer: own, holders } of this.#owned.values())
      if (holders.has(lostWorkerId)) own.dispose();
    for (const held of this.#held.values()) if (held.token[1] === lostWorkerId) this.#endStandIns(held);
  }

  disposeOwned(): void {
    for (const owned of this.#owned.values()) owned.observer.dispose();
  }
}
