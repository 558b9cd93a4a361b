import { aFunction, anInteger, anObject, checkOptions, checkValue } from '../base/options.js';
import { allowProxies, unproxied } from '../base/proxied.js';
import { type ClockTimer, hardwareThreads, systemClock } from '../platform/clock.js';
import { deliver } from './delivery.js';
import { isUnsettled, sampleDemand, TICK_MS } from './demand.js';
import { isRefusing, type Ledger, type Member } from './ledger.js';
import { planLoans } from './lending.js';
import { planOwnership } from './ownership.js';
import { MAX_THREADS, resolvePolicy } from './policy.js';
import { join } from './proxy.js';
import { aSchedulerId } from './scheduler-id.js';
import type { ManagedScheduler, SchedulerProxy } from './types.js';

/** Callbacks that keep changing things get this many decisions in a row; the rest waits for a tick. */
const MAX_ROUNDS = 8;

let lastRootId = 0;
/** @internal */
export const NEXT_ROOT_ID = Symbol();

/**
 * Divides the machine's hardware threads among schedulers, and lends those that their owners leave idle.
 * It starts no threads itself, so it runs anywhere, Node included.
 */
export class ResourceManager {
  /** How many hardware threads it deals out. */
  readonly hardwareThreads: number;
  readonly #ledger: Ledger;
  /** The ledger has changed since the last plan. */
  #dirty = false;
  #queued = false;
  #deciding = false;
  #timer: ClockTimer | undefined;

  /** `hardwareThreads` defaults to `navigator.hardwareConcurrency`, or to 1 where there is none. */
  constructor(options: { hardwareThreads?: number } = {}) {
    checkOptions('options', options, { hardwareThreads: anInteger(1, MAX_THREADS) });
    this.hardwareThreads = options.hardwareThreads ?? hardwareThreads();
    this.#ledger = {
      threads: [...Array(this.hardwareThreads).keys()],
      members: [],
      nextRootId: () => this[NEXT_ROOT_ID](),
      changed: () => this.#decideSoon(),
    };
    allowProxies(this);
  }

  /**
   * Sets a share aside for the scheduler, which gets it by calling `requestInitialVirtualProcessors`.
   * Throws INVALID_OPTION for a wrong id or policy, and INVALID_OPERATION if the id is registered already.
   */
  registerScheduler(scheduler: ManagedScheduler): SchedulerProxy {
    checkValue('scheduler', scheduler, anObject);
    for (const method of ['getId', 'getPolicy', 'addVirtualProcessors', 'removeVirtualProcessors'] as const) {
      checkValue(`scheduler.${method}`, scheduler[method], aFunction);
    }
    const id = scheduler.getId();
    checkValue('scheduler.getId()', id, aSchedulerId);
    const member: Member = {
      id,
      scheduler,
      policy: resolvePolicy('scheduler.getPolicy()', scheduler.getPolicy(), this.hardwareThreads),
      slots: new Set(),
      demand: { peaks: [], waiting: 0, growth: 0 },
      share: 0,
      refusals: 0,
    };
    const manager = unproxied(this);
    return join(manager.#ledger, member, {
      isDeciding: () => manager.#deciding,
      decide: () => manager.#decide(),
    });
  }

  /** @internal A simulated page counts its own, so that a seed gives the same trace every time. */
  protected [NEXT_ROOT_ID](): number {
    return ++lastRootId;
  }

  #decideSoon(): void {
    this.#dirty = true;
    if (this.#queued || this.#deciding) return;
    this.#queued = true;
    queueMicrotask(() => {
      this.#queued = false;
      if (this.#dirty) this.#decide();
    });
  }

  #decide(tick = false): void {
    const ledger = this.#ledger;
    this.#deciding = true;
    let round = 0;
    do {
      for (const member of ledger.members) if (member.granted) sampleDemand(member, tick && !round);
      // The plan takes in whatever `statistics` did, unless it notified for a scheduler already sampled.
      this.#dirty = ledger.members.some((member) => member.granted && member.notified);
      planOwnership(ledger);
      planLoans(ledger);
      deliver(ledger);
    } while (this.#dirty && ++round < MAX_ROUNDS);
    this.#deciding = false;

    if (!ledger.members.length) {
      this.#timer?.clear();
      this.#timer = undefined;
    } else if (this.#dirty || ledger.members.some((member) => isUnsettled(member) || isRefusing(member))) {
      this.#timer ??= systemClock.setTimer(() => this.#tick(), TICK_MS);
    }
  }

  #tick(): void {
    this.#timer = undefined;
    for (const member of this.#ledger.members) member.refusals = 0;
    this.#decide(true);
  }
}
