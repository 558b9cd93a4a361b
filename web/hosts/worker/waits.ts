import type { Sender } from '../../activation/sender.js';
import type { Caller } from '../../calls/caller.js';
import type { Port } from '../../platform/platform.js';
import { Timer } from '../../platform/timer-queue.js';
import type { Wait } from '../../protocol/diagnostic.js';
import { post } from '../control.js';
import type { WorkerPlatform } from '../platform.js';

const CHECK_MS = 250;
const OLD_MS = 500;
const MOST_WAITS = 1000;

/** Tells the page who has long been waiting for whom here. It joins all workers' waits to find cycles. */
export class WaitReporter {
  readonly #caller: Caller;
  readonly #page: Port;
  readonly #timer: Timer;
  #reported = '';

  constructor({ timers, page }: WorkerPlatform, caller: Caller) {
    this.#caller = caller;
    this.#page = page;
    this.#timer = new Timer(timers, () => this.#check(), true);
  }

  watch(): void {
    const { unsettled } = this.#caller;
    // The check takes time in proportion to the calls, so it gets rarer with them.
    if (!this.#timer.isSet && (unsettled > 0 || this.#reported)) this.#timer.set(CHECK_MS + unsettled / 100);
  }

  #check(): void {
    const caller = this.#caller;
    const waits = new Map<string, Wait>();
    for (const call of caller.sent.values()) {
      const { bucket, target, during, method } = call;
      const from = target.from as Sender | undefined;
      if (!from || !bucket || bucket.ageMs < OLD_MS || !from.isServing) continue;
      // A transaction gives way by itself.
      if (call.extras?.envelope?.ticket?.path) continue;
      const isQueued = caller.isWaiting(call);
      const wait = {
        from: from.label,
        fromMethod: during.name,
        to: target.label,
        toMethod: method.name,
        isQueued,
        keepsCalls: from.requests.keepsCalls,
      };
      const name = JSON.stringify([wait.from, wait.to, isQueued, wait.keepsCalls]);
      if (!waits.has(name) && waits.set(name, wait).size === MOST_WAITS) break;
    }
    const summary = [...waits.keys()].join();
    if (summary !== this.#reported) post(this.#page, 'waits', [...waits.values()]);
    this.#reported = summary;
    this.watch();
  }
}
