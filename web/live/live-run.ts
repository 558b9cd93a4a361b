// One run of a live value: its outcome is an item, and its reply follows when a grain that it read may have changed.
// A worker loads this file when the first such run comes.

import type { Activation } from '../activation/activation.js';
import type { Changes } from '../activation/changes.js';
import { isThenable } from '../activation/invoke.js';
import type { IncomingCall } from '../activation/mailbox.js';
import type { LiveRun } from '../activation/modules.js';
import type { Silo } from '../activation/silo.js';
import { naming } from '../calls/call-errors.js';
import { referenceExporter } from '../calls/reference.js';
import { RuntimeSender } from '../calls/runtime-sender.js';
import {
  type CodecOptions,
  decodeCopy,
  type Encoded,
  encode,
  hashOf,
  inlining,
  toCopy,
} from '../codec/index.js';
import { type LiveOutcome, RETRY } from '../protocol/envelope.js';
import { type MethodInfo, ORDINARY, SHARED } from '../protocol/manifest.js';
import { rerunError } from '../protocol/ticket.js';
import {
  INCOMPLETE,
  INTERRUPTED,
  isPassing,
  Reading,
  type Report,
  SPOILED,
  STAMP,
  STREAMED,
  stampOf,
  UNSURE,
  underWay,
} from './reading.js';
import { Watches } from './watches.js';

export { Changes } from '../activation/changes.js';
export { StateWatch } from '../activation/state-watch.js';
export { detourOf } from './reading.js';

/** Stops the encoding of a value that is not all bytes: `checkSize` is called only then, before anything is moved. */
const bytesOnly = {
  exportValue: referenceExporter.exportValue,
  checkSize() {
    throw bytesOnly;
  },
};

/** 53 bits, and never 0. A value with leaves that are not bytes has none. Throws NOT_COPYABLE. */
function digestOf(value: unknown, hasFailed: boolean, codec: CodecOptions): number | undefined {
  let encoded: Encoded;
  try {
    encoded = encode(value, hasFailed ? 'error' : 'result', inlining(codec), bytesOnly);
  } catch (error) {
    if (error === bytesOnly) return undefined;
    throw error;
  }
  return hashOf(encoded, Number(hasFailed));
}

/** By activation, resolves when the last of the ordinary methods that runs have called there has ended. */
const latestOrdinary = new WeakMap<Activation, PromiseLike<unknown>>();

/** Methods after which a run has found the state changed. */
const mayWrite = new WeakSet<MethodInfo>();

class Run implements LiveRun {
  readonly #activation: Activation;
  readonly #call: IncomingCall;
  readonly #changes: Changes;
  readonly #reading: Reading;
  // As they were before the run.
  readonly #count: number;
  readonly #stamp: number;
  readonly #wasCompared: boolean;
  #watches: Watches | undefined;
  #unwatch: (() => void) | undefined;
  #isAnswered = false;

  constructor(activation: Activation, call: IncomingCall) {
    const { requests, host } = activation;
    this.#activation = activation;
    this.#call = call;
    this.#changes = activation.changes as Changes;
    // One that holds its grains gives way as a transaction does.
    this.#reading = new Reading(host.platform, call.ticket ? undefined : () => this.#isInTheWay);
    this.#wasCompared = mayWrite.has(call.method);
    if (this.#wasCompared) activation.gate?.saveUnlessFailed();
    this.#count = this.#changes.count;
    this.#stamp = stampOf(this.#changes, host.platform);
    underWay.set(requests, (underWay.get(requests) ?? new Map()).set(call, this.#reading));
  }

  get #isInTheWay(): boolean {
    const { requests } = this.#activation;
    const runs = [...(underWay.get(requests)?.keys() ?? [])];
    return requests.queue.hasWaiting || runs.some(({ isHeldBack }) => isHeldBack);
  }

  get #isWatch(): boolean {
    return this.#call.method.name === STAMP;
  }

  perform(callMethod: () => unknown): unknown {
    const report = (hasFailed: boolean, value: unknown) => {
      underWay.get(this.#activation.requests)?.delete(this.#call);
      this.#reading.end(hasFailed);
      if (this.#call.isOvertaken) this.#reading.add([], SPOILED);
      if (this.#call.reading) return this.#report(hasFailed, value);
      if (hasFailed) throw value;
      return value;
    };
    let result: unknown;
    try {
      result = this.#isWatch ? undefined : this.#inTurn(callMethod);
    } catch (error) {
      return report(true, error);
    }
    if (!isThenable(result)) return report(false, result);
    return result.then(
      (value) => report(false, value),
      (error) => report(true, error),
    );
  }

  /** A run's calls are readers. Yet an ordinary method does not expect to overlap with another, so those take turns. */
  #inTurn(callMethod: () => unknown): unknown {
    const activation = this.#activation;
    const call = this.#call;
    if (!call.reading || call.ticket || call.method.access !== ORDINARY) return callMethod();
    const earlier = latestOrdinary.get(activation);
    const start = () => {
      call.isHeldBack = false;
      return activation.isDisposed || call.isCancelled ? undefined : callMethod();
    };
    call.isHeldBack = earlier !== undefined;
    const result = earlier ? earlier.then(start) : callMethod();
    if (!isThenable(result)) return result;
    const end = () => latestOrdinary.get(activation) === ended && latestOrdinary.delete(activation);
    const ended: PromiseLike<unknown> = result.then(end, end);
    latestOrdinary.set(activation, ended);
    return result;
  }

  #report(hasFailed: boolean, value: unknown): Report {
    const { type, key } = this.#activation;
    const reading = this.#reading;
    const isRead = type.placement !== SHARED && !(value === undefined && this.#hasWritten());
    if (isRead) reading.add([[type.name, key, this.#stamp]], 0);
    return [hasFailed, value, [...reading.reads.values()], reading.flaws, reading.listings];
  }

  /**
   * A call that changes its grain and returns nothing, as one that counts views, has read nothing. To follow it would
   * repeat it without end. The change is known to be its own only if the state was also compared before the call.
   */
  #hasWritten(): boolean {
    const { gate, requests, host } = this.#activation;
    const { method } = this.#call;
    if (method.isReadOnly || requests.queue.free > 0) return false;
    const stamp = stampOf(this.#changes, host.platform);
    gate?.saveUnlessFailed();
    if (stampOf(this.#changes, host.platform) === stamp) return false;
    mayWrite.add(method);
    return this.#wasCompared && stamp === this.#stamp;
  }

  settle(hasFailed: boolean, value: unknown): boolean {
    const activation = this.#activation;
    const call = this.#call;
    underWay.get(activation.requests)?.delete(call);
    this.#reading.end(true);
    if (call.reading) return false;
    // An activation that was ended under the run says nothing about the value.
    if (activation.isDisposed) this.#answer(true, isPassing(value) ? rerunError('lost') : value);
    else if (this.#reading.flaws & INTERRUPTED) this.#answer(true, rerunError('lost'));
    else if (!this.#isWatch) this.#check(this.#outcomeOf(hasFailed, value));
    else if (hasFailed || this.#stamp !== call.digest) this.#answer(false, undefined);
    else this.#send([this.#stamp]);
    return true;
  }

  #outcomeOf(hasFailed: boolean, value: unknown): LiveOutcome {
    const { host, sender } = this.#activation;
    const { codec } = host;
    const known = this.#call.digest as number;
    try {
      const digest = digestOf(value, hasFailed, codec) ?? known + 1;
      if (digest === known) return [digest];
      if (this.#reading.isEmpty) return [digest, hasFailed, value];
      // It waits for its check, and may be part of a state that changes meanwhile.
      const copy = toCopy(encode(value, 'result', codec, referenceExporter));
      const importValue = (token: unknown) => host.importReference(token, sender);
      return [digest, hasFailed, decodeCopy(copy, codec, { importValue })];
    } catch (error) {
      return [known + 1, true, naming(this.#call.label, error)];
    }
  }

  /** Sends the outcome only if what the run has read existed together. */
  #check(outcome: LiveOutcome): void {
    const { host, type, key } = this.#activation;
    const call = this.#call;
    const reading = this.#reading;
    const { reads, listings, flaws, isEmpty } = reading;
    const wasHeld = call.ticket !== undefined;
    const hasChanged = !isEmpty && stampOf(this.#changes, host.platform) !== this.#stamp;
    const cause = flaws & STREAMED ? 'unheld' : flaws & UNSURE ? 'unsure' : 'stale';
    const spoil = () => this.#answer(true, rerunError(cause));
    if (!wasHeld && (flaws & (SPOILED | UNSURE) || hasChanged)) {
      spoil();
      return;
    }
    let isSent = wasHeld || reads.size + listings.length <= 1;
    if (!isEmpty) {
      const confirmed = () => {
        if (!isSent) this.#send(outcome);
        isSent = true;
      };
      const reply = () => this.#afterGate(() => this.#answer(false, undefined));
      const changed = () => (isSent ? reply() : spoil());
      // Not the grain's own, whose turns would count as changes.
      const sender = new RuntimeSender(host.permits, type, key);
      this.#watches = new Watches(host as Silo, sender, reading, confirmed, changed);
      call.noteSuspended?.();
      call.watch(() => call.isCancelled && (isSent ? reply() : this.#answer(true, rerunError('lost'))));
    }
    if (isSent) this.#send(outcome);
  }

  #send(outcome: LiveOutcome): void {
    const activation = this.#activation;
    const call = this.#call;
    if (activation.isDisposed) {
      this.#answer(true, rerunError('lost'));
      return;
    }
    try {
      try {
        call.sendItem(outcome);
      } catch (error) {
        call.sendItem([(call.digest as number) + 1, true, naming(call.label, error)]);
      }
    } catch (error) {
      this.#answer(true, naming(call.label, error));
      return;
    }
    this.#afterGate(() => this.#park());
  }

  /** The reply must not overtake the item. */
  #afterGate(run: () => void): void {
    const { gate, host } = this.#activation;
    const waiting = gate?.pass(true);
    if (!waiting) run();
    else waiting.then(run, (error) => this.#answer(true, error)).catch(host.platform.reportError);
  }

  #park(): void {
    const { isDisposed, host } = this.#activation;
    const call = this.#call;
    const reply = () => this.#answer(false, undefined);
    if (this.#isAnswered) return;
    if (this.#reading.flaws & INCOMPLETE) this.#answer(false, RETRY);
    else if (this.#changes.count !== this.#count || isDisposed || host.stage || call.isCancelled) reply();
    else {
      this.#unwatch = this.#changes.watch(reply);
      call.noteSuspended?.();
      call.watch(() => call.isCancelled && reply());
    }
  }

  #answer(hasFailed: boolean, value: unknown): void {
    if (this.#isAnswered) return;
    this.#isAnswered = true;
    this.#unwatch?.();
    this.#watches?.end();
    this.#call.answer(hasFailed, value);
  }
}

export const beginRun = (activation: Activation, call: IncomingCall): LiveRun => new Run(activation, call);
