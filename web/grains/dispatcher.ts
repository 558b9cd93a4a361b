import { MOVABLE, type OwnerView, PLAIN, SHARED } from '../core/index.js';
import { NOTHING, type Progress, RESUMED, WORKED, type Work } from '../platform/event-loop.js';
import { Timer } from '../platform/timer-queue.js';
import { longTurnMessage } from '../protocol/diagnostic.js';
import type { MethodInfo, TypeInfo } from '../protocol/manifest.js';
import type { SchedulerSettings } from '../protocol/settings.js';
import { ACTIVE, Activation, GONE } from './activation.js';
import { leaveIfQuiet } from './departure.js';
import { takeHeld } from './intake.js';
import { visitShared } from './stateless.js';
import { step } from './work-item-group.js';
import type { WorkerEndpoint } from './worker-endpoint.js';

/** A processor that has had no work for one to two of these is inactive, and its thread can be lent. */
const INACTIVE_MS = 8;
const RECALL_RETRY_MS = 100;
/** With a quantum of 0, a shorter wait is still not worth a move. */
const SHORTEST_WAIT_MS = 0.5;

/** A worker's dispatch loop: which group runs, for how long, and what that did. */
export class Dispatcher implements Work {
  readonly #worker: WorkerEndpoint;
  readonly #core: OwnerView;
  #settings: SchedulerSettings;
  /** The activation whose group is running. */
  #running: Activation | undefined;
  #runStart = 0;
  /** The sum of all turns. Waits are measured on it, since only other grains' turns are a reason to move. */
  #busyMs = 0;
  #busyAtRunStart = Infinity;
  #isBalancing = false;
  #mustYield = false;
  /** The scheduler's queue gets a quantum, as if it were one more group. */
  #sharedUntil = 0;
  #isSharedNext = false;
  /** The activation whose turn began at `#now`. */
  #turnOf: Activation | undefined;
  /** For blaming an uncaught error, which is a guess. */
  latest: Activation | undefined;
  #now = 0;
  #progress: Progress = NOTHING;
  #isIdle = false;
  #hasWorked = false;
  readonly #inactivity: Timer;
  readonly #recall: Timer;

  constructor(worker: WorkerEndpoint) {
    this.#worker = worker;
    this.#core = worker.core;
    this.#inactivity = new Timer(worker.platform.pacing, () => this.#checkInactivity());
    this.#recall = new Timer(worker.platform.timers, () => this.#attend());
    this.#settings = worker.settings.schedulers[0] as SchedulerSettings;
  }

  // For the groups.

  schedule(activation: Activation): void {
    if (activation === this.#running) return;
    this.#core.wasm.workerSchedule(activation.entry);
    this.#worker.wake();
  }

  beginTurn(activation: Activation, method: MethodInfo): void {
    this.#worker.relay?.beforeTurn(method);
    this.#core.setMethod(method.index);
    activation.during = method;
    this.#turnOf = this.latest = activation;
    this.#progress = RESUMED;
  }

  /** The turn has ended without waiting for anything. */
  resumedNothing(): void {
    this.#progress = WORKED;
  }

  yieldGroup(activation: Activation): void {
    if (activation === this.#running) this.#mustYield = true;
  }

  /** The running group is another worker's now. */
  handedOver(): void {
    this.#running = undefined;
    this.#core.setRunning(0);
  }

  recallAgainLater(): void {
    this.#recall.set(RECALL_RETRY_MS);
  }

  // For the event loop.

  expectsMore(): boolean {
    return true;
  }

  isOver(): boolean {
    return this.#core.isFenced();
  }

  step(now: number): Progress {
    const worker = this.#worker;
    const core = this.#core;
    if (this.#turnOf) this.#endTurn(now);
    this.#now = now;
    this.#progress = NOTHING;
    core.beat();
    if (core.takeInterrupt()) this.#attend();
    if (worker.transport.receive(worker)) this.#progress = WORKED;
    worker.platform.pacing.ringDue(now);

    const hasRun = (this.#running !== undefined && this.#continueRun(this.#running)) || this.#startRun();
    if (!hasRun && !this.#isIdle) core.markIdle();
    this.#isIdle = !hasRun;
    if (!hasRun) {
      this.#busyAtRunStart = Infinity;
      return this.#progress;
    }
    this.#hasWorked = true;
    return this.#progress || WORKED;
  }

  pause(now: number): void {
    const worker = this.#worker;
    if (this.#turnOf) this.#endTurn(now);
    this.#now = now;
    if (this.#running) this.#endRun(this.#running, true);
    worker.waits.watch();
    if (worker.relay) worker.relay.flush();
    else if (!this.#inactivity.isSet && this.#core.isActive()) this.#inactivity.set(INACTIVE_MS);
  }

  #checkInactivity(): void {
    if (this.#hasWorked) this.#inactivity.set(INACTIVE_MS);
    else this.#core.wasm.workerDeactivateProcessor();
    this.#hasWorked = false;
  }

  /** The page has given this worker a processor, recalled it, or only wants to see it alive. */
  #attend(): void {
    const worker = this.#worker;
    const core = this.#core;
    this.#settings = worker.settings.schedulers[core.scheduler()] ?? this.#settings;
    core.wasm.workerSearchAgain();
    if (!core.isRecalled()) return;
    for (const activation of worker.activations.values()) {
      const { leaving, type, extras } = activation;
      if (
        type.placement === PLAIN ||
        extras?.isStuck ||
        (leaving && (leaving !== 'idle' || activation.phase > ACTIVE))
      )
        continue;
      activation.leaving = 'moved';
      activation.wake();
    }
    core.wasm.workerVacate();
  }

  #endTurn(now: number): void {
    const worker = this.#worker;
    const activation = this.#turnOf as Activation;
    const durationMs = now - this.#now;
    const { longTurnMs } = this.#settings;
    this.#turnOf = undefined;
    this.#busyMs += durationMs;
    if (!this.#running) this.#core.setRunning(0);
    worker.recorder.turn(activation, this.#now, durationMs);
    worker.relay?.afterTurn(activation.during, durationMs);
    if (durationMs <= longTurnMs) return;
    const who = `${activation.label}.${activation.during.name}`;
    worker.report(
      {
        kind: 'long-turn',
        message: longTurnMessage(who, durationMs, longTurnMs),
        grains: [activation.label],
      },
      who,
    );
  }

  #startRun(): boolean {
    const core = this.#core;
    const now = this.#now;
    if (this.#isSharedNext) this.#sharedUntil = now + this.#settings.quantumMs;
    if ((this.#isSharedNext || now < this.#sharedUntil) && this.#serveShared()) return true;
    this.#sharedUntil = 0;
    const entry = core.takeGroup(Math.min(this.#busyAtRunStart, this.#busyMs));
    if (entry === 0) return this.#serveShared();
    this.#isSharedNext = true;
    this.#runStart = now;
    this.#busyAtRunStart = this.#busyMs;

    let activation = this.#worker.activations.get(core.localOf(entry));
    const type = activation?.type ?? (this.#worker.types[core.typeOf(entry)] as TypeInfo);
    this.#isBalancing = type.placement === MOVABLE && this.#hasWaited(entry, activation);
    activation ??= this.#occupy(entry, type, true);
    if (!activation) return true;
    this.#running = activation;
    this.#mustYield = false;
    core.setRunning(entry);
    this.#advance(activation);
    return true;
  }

  #hasWaited(entry: number, activation: Activation | undefined): boolean {
    const extras = activation?.extend();
    const busyMs = this.#busyMs;
    if (extras ? extras.isStuck || this.#now < extras.settledAt : this.#core.migrationStateOf(entry) !== 0)
      return false;
    const waitedMs = Math.min(this.#core.waitedMs(entry, busyMs), busyMs - (extras?.ranUntil ?? 0));
    return waitedMs >= Math.max(this.#settings.quantumMs, SHORTEST_WAIT_MS);
  }

  /** For a running group with no activation: makes one, or else lets go of the entry. */
  #occupy(entry: number, type: TypeInfo, isArriving: boolean): Activation | undefined {
    const core = this.#core;
    const hasMigrationState = core.migrationStateOf(entry) !== 0;
    const isWanted =
      type.placement !== SHARED && (core.peekAny(entry) !== 0 || (hasMigrationState && isArriving));
    if (type.placement === MOVABLE && (isWanted || hasMigrationState)) {
      const shouldGo = core.isRecalled() || (this.#isBalancing && core.wasm.workerCanHandOver(entry, true));
      if (shouldGo && core.wasm.ownerHandOver(entry, 0)) return undefined;
    }
    if (isWanted) return new Activation(this.#worker, type, core.keyOf(entry), entry);
    if (hasMigrationState || !core.wasm.ownerRetire(entry)) core.wasm.ownerRelease(entry, false);
    return undefined;
  }

  #continueRun(activation: Activation): boolean {
    const isOver = this.#mustYield || this.#now - this.#runStart >= this.#settings.quantumMs;
    // A grain that could not move at the start of its run, in the middle of a request, may do so at the end.
    if (isOver && !(this.#isBalancing && activation.requests === 0 && leaveIfQuiet(activation, true))) {
      this.#endRun(activation, true);
      return false;
    }
    return isOver || this.#advance(activation);
  }

  #advance(activation: Activation): boolean {
    if (!step(activation, this.#isBalancing)) {
      this.#endRun(activation, false);
      return false;
    }
    if (activation.phase === GONE && this.#running) {
      this.#isBalancing = false;
      this.#running = this.#occupy(activation.entry, activation.type, false);
      if (!this.#running) this.#core.setRunning(0);
    }
    return true;
  }

  #endRun(activation: Activation, hasMore: boolean): void {
    if (activation.type.placement === MOVABLE) activation.extend().ranUntil = this.#busyMs;
    activation.overruns = hasMore && activation.hasServed ? activation.overruns + 1 : 0;
    this.#running = undefined;
    this.#core.setRunning(0);
    this.#core.wasm.ownerRelease(activation.entry, hasMore);
  }

  #serveShared(): boolean {
    this.#isSharedNext = false;
    const entry = this.#core.wasm.workerTakeShared();
    if (entry === 0) return false;
    this.#busyAtRunStart = this.#busyMs;
    const activation = visitShared(this.#worker, entry);
    // Straight to the call, without a trip through the run queue.
    const request = activation?.phase === ACTIVE && activation.taken?.peek()?.isReady && takeHeld(activation);
    if (activation?.taken?.length) activation.wake();
    if (request) {
      this.#core.setRunning(activation.entry);
      this.beginTurn(activation, request.during);
      request.run();
    }
    return true;
  }
}
