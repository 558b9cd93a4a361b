// A live value is a chain of calls. Each runs the method as a read-only request and gives its outcome at once,
// but comes back only when the grain may have changed, or has left. Then the next is made. So nothing is
// subscribed in the grain, and nothing there can go stale.

import { watchAbort } from '../base/abort-listeners.js';
import { aFunction, checkValue } from '../base/options.js';
import type { Call } from '../calls/call.js';
import { NOT_STARTED } from '../calls/call-errors.js';
import type { Caller } from '../calls/caller.js';
import type { Endpoint } from '../calls/endpoint.js';
import type { Target } from '../calls/reference.js';
import type { CallOptions } from '../calls/types.js';
import { Timer } from '../platform/timer-queue.js';
import { type LiveOutcome, RETRY } from '../protocol/envelope.js';
import type { MethodInfo } from '../protocol/manifest.js';
import { rerunCauseOf, type Ticket } from '../protocol/ticket.js';
import { Snapshot } from './snapshot.js';

export type LiveState<T> =
  | { status: 'pending'; value: undefined }
  | { status: 'ready'; value: T }
  | { status: 'failed'; value: T | undefined; error: unknown };

export interface Live<T> {
  /** The same object until something changes. */
  readonly current: LiveState<T>;
  /** Calls the listener at once, and after each change: Svelte's store contract. Returns the way to end it. */
  subscribe(listener: (state: LiveState<T>) => void): () => void;
  /**
   * Shows `value` at once, in place of the method's result, until `call` has settled and a result that is as new as
   * that has arrived. The latest assumption wins. If the call fails, the real result comes back.
   */
  assume(value: T, call: Promise<unknown>): void;
}

/** While changes keep coming, the time from one run to the next doubles from the first to the second. */
const SHORTEST_GAP_MS = 4;
const LONGEST_GAP_MS = 100;
/** After a call that did not reach the method. */
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 10_000;
/** After this many runs that were spoiled by changes, the next holds its grains still. */
const MOST_SPOILED = 2;
/** A run that holds may be kept waiting by a request that one which holds nothing would pass. So it gives up in time. */
const SHORTEST_HOLD_MS = 100;
/** After this many in a row that have lost a grain, that is shown as a failure. */
const MOST_LOSSES = 20;
/** The grain is elsewhere or has other state now, and the next run shows which. */
const PASSING = ['WORKER_LOST', 'STATE_CLEARED', 'DISCONNECTED'];

const PENDING = /* @__PURE__ */ Object.freeze({ status: 'pending', value: undefined });

type Input = CallOptions & { arguments: unknown[] };
type Listener = (state: LiveState<unknown>) => void;

/** One link of the chain. A filter that retries gives it several calls. */
interface Run {
  readonly calls: Map<Call, Caller>;
  /** Unset if a filter has answered without sending a call. */
  wasSent?: boolean;
  /** The latest that its calls have brought. */
  outcome?: LiveOutcome;
  isSettled?: boolean;
  /** It could not reach a grain, so it must be repeated though nothing may have changed. */
  isIncomplete?: boolean;
  /** Set if it holds its grains still. */
  readonly ticket: Ticket | undefined;
  /** The assumption whose call had ended when it began. */
  readonly replaces: Assumption | undefined;
}

interface Assumption {
  readonly snapshot: Snapshot<LiveState<unknown>>;
  hasEnded?: boolean;
}

export class LiveStore implements Live<unknown> {
  /** Undefined while it is pending. */
  #snapshot: Snapshot<LiveState<unknown>> | undefined;
  #assumption: Assumption | undefined;
  readonly #target: Target;
  readonly #method: MethodInfo;
  readonly #copyInput: () => Input;
  readonly #listeners = new Set<{ listener: Listener }>();
  /** What the grain last sent. */
  #known: LiveOutcome = [0];
  /** What `current` was made from, if that came from the grain. */
  #shown: LiveOutcome | undefined;
  #run: Run | undefined;
  /** Between two runs: gives up the wait. */
  #stopWaiting: (() => void) | undefined;
  /** When the latest run gave its outcome, or else began. So a slow method gets its gaps too. */
  #ranAt = -Infinity;
  #gapMs = 0;
  #failures = 0;
  #spoiled = 0;
  #losses = 0;
  /** Its calls can be followed only while nothing else runs in its grain. */
  #alwaysHolds = false;
  /** While its runs hold their grains still. */
  #ticket: Ticket | undefined;
  #holdMs = 0;
  #holding: Timer | undefined;

  /** This, `subscribe` and `assume` are own properties that need no `this`, so that they work through a proxy or destructured. */
  declare readonly current: LiveState<unknown>;

  constructor(target: Target, method: MethodInfo, copyInput: () => Input) {
    this.#target = target;
    this.#method = method;
    this.#copyInput = copyInput;
    Object.defineProperty(this, 'current', {
      get: () => this.currentFor(this),
      enumerable: true,
      configurable: true,
    });
  }

  get #endpoint(): Endpoint {
    return (this.#target.caller as Caller).thread as Endpoint;
  }

  /** As `current`, but with a value that no other user has. */
  readonly currentFor = (user: object): LiveState<unknown> =>
    (this.#assumption?.snapshot ?? this.#snapshot)?.for(user) ?? PENDING;

  readonly assume = (value: unknown, call: Promise<unknown>): void => {
    checkValue("assume's call", call, [(each) => typeof Object(each).then === 'function', 'a promise']);
    const assumption: Assumption = { snapshot: new Snapshot(this.#endpoint, { status: 'ready', value }) };
    const hadEarlier = this.#assumption !== undefined;
    const end = (hasSucceeded: boolean) => {
      if (this.#assumption !== assumption) return;
      assumption.hasEnded = true;
      // The run that is out may have begun before the call.
      // After a failure too, if the real result may be older than an earlier assumption.
      if ((hasSucceeded || hadEarlier) && (this.#run || this.#stopWaiting)) return this.#next(0);
      this.#assumption = undefined;
      this.#tell();
    };
    call.then(
      () => end(true),
      () => end(false),
    );
    this.#assumption = assumption;
    this.#tell();
  };

  readonly subscribe = (listener: Listener): (() => void) => {
    checkValue("subscribe's listener", listener, aFunction);
    const subscription = { listener };
    this.#snapshot?.restore(this);
    listener(this.currentFor(subscription));
    this.#listeners.add(subscription);
    this.#endpoint.onClear.add(this.#onClear);
    if (!this.#run && !this.#stopWaiting) this.#begin();
    return () => {
      this.#listeners.delete(subscription);
      // React's StrictMode subscribes again at once.
      queueMicrotask(() => this.#listeners.size === 0 && this.#forget());
    };
  };

  /** Without runs, nothing keeps the value up to date, so it must not pass for current later. */
  #forget(): void {
    this.#end();
    this.#known = [0];
    this.#shown = this.#snapshot = this.#assumption = this.#ticket = undefined;
    this.#failures = this.#spoiled = this.#losses = this.#holdMs = 0;
    if (this.#listeners.size === 0) this.#endpoint.onClear.delete(this.#onClear);
  }

  readonly #onClear = (): void => {
    const wasPending = !this.#snapshot && !this.#assumption;
    this.#forget();
    if (this.#listeners.size === 0) return;
    this.#next(0);
    if (!wasPending) this.#publish(undefined);
  };

  #end(): void {
    const run = this.#run;
    this.#run = undefined;
    this.#holding?.clear();
    this.#stopWaiting?.();
    this.#stopWaiting = undefined;
    for (const [call, caller] of run?.calls ?? []) caller.takeBack(call);
  }

  #begin(mayHold = true): void {
    const { pacing, timers } = this.#endpoint.platform;
    this.#end();
    const run: Run = {
      calls: new Map(),
      ticket: mayHold ? this.#ticket : undefined,
      replaces: this.#assumption?.hasEnded ? this.#assumption : undefined,
    };
    const { arguments: args, context, timeoutMs } = this.#copyInput();
    const prepare = (call: object, caller: object) => this.#prepare(run, call as Call, caller as Caller);
    this.#run = run;
    if (run.ticket && !this.#alwaysHolds) {
      this.#holdMs = Math.max(SHORTEST_HOLD_MS, 2 * this.#holdMs, 2 * (pacing.now() - this.#ranAt));
      this.#holding = new Timer(timers, () => run.outcome || this.#begin(false), true);
      this.#holding.set(this.#holdMs);
    }
    this.#ranAt = pacing.now();
    const options = { context, timeoutMs, prepare };
    const outcome = this.#target.caller.call(this.#target, this.#method, args, options) as Promise<unknown>;
    outcome.then(
      (value) => this.#settle(run, false, value),
      (error) => this.#settle(run, true, error),
    );
  }

  /** To filters and timeouts, the call ends with its outcome. */
  #prepare(run: Run, call: Call, caller: Caller): Promise<unknown> {
    if (run !== this.#run) queueMicrotask(() => caller.takeBack(call));
    const extras = call.extend();
    const known = this.#known;
    let isParked = false;
    const push = (item: unknown) => {
      const outcome = (item as LiveOutcome).length > 1 ? (item as LiveOutcome) : known;
      run.outcome = outcome;
      this.#ranAt = this.#endpoint.platform.pacing.now();
      if (run === this.#run) this.#known = outcome;
      isParked = true;
      caller.parked++;
      caller.settle(call, outcome[1] === true, outcome[2]);
    };
    const ticket = run.ticket && { ...run.ticket, run: ++run.ticket.run };
    extras.envelope = { digest: known[0], ticket };
    extras.stream = { push };
    extras.whenReturned.push(() => {
      if (isParked) caller.parked--;
      run.calls.delete(call);
    });
    extras.intercept = (_hasFailed, reply) => {
      if (run.calls.has(call) || !isParked) return false;
      run.isIncomplete = reply === RETRY;
      if (run.isSettled && run === this.#run) this.#follow(run);
      return false;
    };
    run.calls.set(call, caller);
    run.wasSent = true;
    return call.promise();
  }

  #settle(run: Run, hasFailed: boolean, value: unknown): void {
    if (run !== this.#run) return;
    run.isSettled = true;
    this.#holding?.clear();
    const { outcome } = run;
    const code = hasFailed ? (value as { code?: string } | undefined)?.code : undefined;
    // A conflict is no fault of a reader's: an undone transaction, or another tab's write, has ended its activation.
    const rerun = code === 'STATE_CONFLICT' ? (rerunCauseOf(value) ?? 'lost') : undefined;
    if (outcome) {
      this.#spoiled = this.#losses = this.#holdMs = 0;
      this.#ticket = this.#alwaysHolds ? this.#newTicket() : undefined;
      if (run.calls.size === 0) this.#follow(run);
    } else if (rerun && (rerun !== 'lost' || ++this.#losses <= MOST_LOSSES)) {
      this.#repeat(rerun);
      return;
    } else if (hasFailed || run.wasSent) {
      const isPassing = value === NOT_STARTED || (PASSING.includes(code as string) && this.#failures === 0);
      if (value !== NOT_STARTED) this.#failures++;
      if (code === 'STOPPED') this.#end();
      else this.#next(isPassing ? 0 : this.#retryMs);
      if (isPassing) return;
    }
    const last = this.#snapshot?.state ?? PENDING;
    const assumption = this.#assumption;
    if (assumption === run.replaces || code === 'STOPPED') this.#assumption = undefined;
    const isSame =
      (outcome && outcome === this.#shown && hasFailed === (last.status === 'failed')) ||
      (!hasFailed && last.status === 'ready' && Object.is(last.value, value));
    this.#shown = outcome;
    if (!isSame)
      this.#publish(
        hasFailed ? { status: 'failed', value: last.value, error: value } : { status: 'ready', value },
      );
    else if (assumption !== this.#assumption) this.#tell();
  }

  get #retryMs(): number {
    return Math.min(FIRST_RETRY_MS * 2 ** (this.#failures - 1), LONGEST_RETRY_MS);
  }

  /** For a run that has given its outcome, and has come back. */
  #follow({ isIncomplete }: Run): void {
    this.#failures = isIncomplete ? this.#failures + 1 : 0;
    this.#next(isIncomplete ? this.#retryMs : 0);
  }

  #newTicket(): Ticket {
    const { platform } = this.#endpoint;
    return { id: platform.randomId(), run: 0, since: platform.wallClock(), patience: 0, isReading: true };
  }

  /** For a run that gave no outcome, since changes came in its way. */
  #repeat(cause: string): void {
    const isSpoiled = (cause === 'stale' || cause === 'unsure') && ++this.#spoiled >= MOST_SPOILED;
    if (isSpoiled) this.#ticket ??= this.#newTicket();
    this.#alwaysHolds ||= isSpoiled && cause === 'unsure';
    if (cause === 'waited' && this.#ticket) this.#ticket.patience++;
    if (cause === 'lost' || cause === 'unheld') this.#next(0);
    else this.#begin();
  }

  #next(retryMs: number): void {
    const { platform, ending } = this.#endpoint;
    const { timers, pacing } = platform;
    this.#end();
    const sinceMs = pacing.now() - this.#ranAt;
    const isBurst = sinceMs < 2 * Math.max(this.#gapMs, SHORTEST_GAP_MS);
    this.#gapMs = isBurst ? Math.min(Math.max(this.#gapMs * 2, SHORTEST_GAP_MS), LONGEST_GAP_MS) : 0;
    const waitMs = retryMs || this.#gapMs - sinceMs;
    // A microtask, since no call may be made while a reply is being read.
    const soon = () => queueMicrotask(() => this.#stopWaiting === stopWaiting && this.#begin());
    const timer = new Timer(retryMs > 0 ? timers : pacing, () => this.#begin(), true);
    const unwatch = watchAbort(ending.signal, soon);
    const stopWaiting = () => {
      timer.clear();
      unwatch();
    };
    this.#stopWaiting = stopWaiting;
    if (waitMs > 0) timer.set(waitMs);
    else soon();
  }

  #publish(state: LiveState<unknown> | undefined): void {
    this.#snapshot = state && new Snapshot(this.#endpoint, state);
    if (!this.#assumption) this.#tell();
  }

  #tell(): void {
    for (const subscription of [...this.#listeners]) {
      try {
        if (this.#listeners.has(subscription))
          subscription.listener.call(undefined, this.currentFor(subscription));
      } catch (error) {
        this.#endpoint.platform.reportError(error);
      }
    }
  }
}
