import type { Activation } from '../activation/activation.js';
import type { Dispatcher } from '../activation/group.js';
import type { Silo } from '../activation/silo.js';
import { type TurnListener, Turns, type TurnTaker } from '../activation/turns.js';
import { GrainmillError } from '../base/error.js';
import { type Progress, RESUMED, WORKED } from '../platform/event-loop.js';
import { Timer } from '../platform/timer-queue.js';
import { type MethodInfo, MOVABLE, PLAIN, SHARED, type TypeInfo } from '../protocol/manifest.js';
import type { SchedulerSettings } from '../protocol/settings.js';
import { Catalog } from './catalog.js';
import type { OwnerView } from './index.js';
import type { Mover } from './migration.js';
import type { WorkerTransport } from './near-calls.js';
import type { RegionGroup } from './region-group.js';
import { RegionMailbox } from './region-mailbox.js';

/** A processor that has had no work for one to two of these is inactive, and its thread can be lent. */
const INACTIVE_MS = 8;
/** A runtime's only scheduler outlasts several frames, which spares a call in each the interrupt and the timer. */
const INACTIVE_ALONE_MS = 60;
const RECALL_RETRY_MS = 100;
/** With a quantum of 0, a shorter wait is still not worth a move. */
const SHORTEST_WAIT_MS = 0.5;

/** What the worker's host hears of its work, and gives to it. */
export interface RegionListener
  extends Pick<TurnListener, 'endTurn'>,
    Pick<Mover, 'migrationClass' | 'noteArrived'> {
  /** From this worker's clock to the page's. */
  readonly clock: { readonly offsetMs: number };
  pause(): void;
}

/**
 * An isolated worker's dispatch loop. It runs the groups of its processor, and moves some to other workers.
 *
 * A call or a reply for one of its own groups that has nothing else to do claims that group, which then runs next and
 * skips the run queue. It only gets the rest of the quantum, so grains that keep calling each other count as one.
 * The same goes for a call that skips the region too, as near-calls.ts describes.
 */
export class RegionDispatcher implements Dispatcher, TurnListener, Mover {
  readonly turns: Turns;
  readonly migrationClass: Mover['migrationClass'];
  readonly noteArrived: Mover['noteArrived'];
  running: RegionGroup | undefined;
  readonly #silo: Silo;
  readonly #core: OwnerView;
  readonly #catalog: Catalog;
  readonly #transport: WorkerTransport;
  readonly #listener: RegionListener;
  /** The sum of all turns. Waits are measured on it, since only other grains' turns are a reason to move. */
  #busyMs = 0;
  #busyAtRunStart = Infinity;
  /** Unlike the above, also for a group that was claimed. */
  #runningSince = 0;
  /** The running group has waited so long that it should go to an idle worker if it can. */
  #isBalancing = false;
  /** The latest activation to leave for balance. A second at once could pick the same idle worker. */
  #balanced: Activation | undefined;
  /** The scheduler's queue gets a quantum, as if it were one more group. */
  #sharedUntil = 0;
  #isSharedNext = false;
  /** The latest stateless activation, which spares its next call the search by key. */
  #visited: RegionGroup | undefined;
  #isIdle = false;
  #hasWorked = false;
  readonly #inactiveMs: number;
  readonly #inactivity: Timer;
  readonly #recall: Timer;

  constructor(silo: Silo, core: OwnerView, listener: RegionListener) {
    const { settings, platform } = silo;
    this.turns = new Turns(silo, settings.schedulers[0] as SchedulerSettings, this);
    this.migrationClass = listener.migrationClass;
    this.noteArrived = listener.noteArrived;
    this.#silo = silo;
    this.#core = core;
    this.#catalog = new Catalog(silo, core, this);
    this.#transport = silo.transport as WorkerTransport;
    this.#transport.caller = silo.caller;
    this.#transport.groupAt = (entry) => this.#catalog.ofOwn(entry);
    this.#listener = listener;
    this.#inactiveMs = settings.schedulers.length > 1 ? INACTIVE_MS : INACTIVE_ALONE_MS;
    this.#inactivity = new Timer(platform.pacing, () => this.#checkInactivity());
    this.#recall = new Timer(platform.timers, () => this.#attend(), true);
  }

  // For the silo and its groups.

  groups(): RegionGroup[] {
    return this.#catalog.all();
  }

  groupAt(entry: number): RegionGroup | undefined {
    return this.#catalog.of(entry);
  }

  schedule(group: RegionGroup): void {
    this.#core.schedule(group.entry, group.type);
    this.#silo.wake();
  }

  countRequests(change: 1 | -1): void {
    this.#core.wasm.workerCountRequests(change);
  }

  beginTurn(method: MethodInfo): void {
    this.#core.setMethod(method.index);
  }

  endTurn(activation: TurnTaker, at: number, durationMs: number): void {
    this.#busyMs += durationMs;
    this.#core.setRunning(this.running ? this.running.entry : 0);
    this.#listener.endTurn(activation, at, durationMs);
  }

  handedOver(): void {
    this.#catalog.remove(this.running as RegionGroup, false);
    this.#setRunning(undefined);
  }

  couldNotMove(): void {
    this.#recall.set(RECALL_RETRY_MS);
  }

  // For the event loop.

  /** A turn that has neither answered nor called waits for the browser, whose events a spin would hold up. */
  expectsMore(): boolean {
    const { caller, outOfBand } = this.#silo;
    return (this.turns.hasAnswered || caller.sent.size > 0) && !outOfBand.isInFlight;
  }

  isOver(): boolean {
    return this.#core.isFenced();
  }

  step(now: number): Progress {
    const { turns } = this;
    const silo = this.#silo;
    const core = this.#core;
    if (!turns.beginStep(now)) return RESUMED;
    core.beat(now + this.#listener.clock.offsetMs);
    if (core.takeInterrupt()) this.#attend();
    if (silo.transport.receive(silo)) turns.progress = WORKED;
    silo.platform.pacing.ringDue(now);

    if (this.#isIdle && (this.#transport.pending || core.claimed.length > 0)) {
      core.wasm.workerMarkBusy();
      turns.beginRun();
    }
    const hasRun =
      (this.#transport.pending !== undefined && this.#startNear()) ||
      (this.running !== undefined && this.#continueRun(this.running)) ||
      this.#runClaimed() ||
      this.#startRun();
    if (!hasRun && !this.#isIdle) core.markIdle();
    this.#isIdle = !hasRun;
    core.mayClaim ||= hasRun;
    if (!hasRun) {
      this.#busyAtRunStart = Infinity;
      return turns.progress;
    }
    this.#hasWorked = true;
    return turns.progress || WORKED;
  }

  pause(now: number): void {
    this.turns.end(now);
    this.#transport.pause();
    if (this.running) this.#endRun(this.running, true);
    this.#core.queueClaimed();
    this.#core.mayClaim = false;
    this.#listener.pause();
    this.#silo.outOfBand.hasPosted = false;
    if (!this.#inactivity.isSet && this.#core.isActive()) this.#inactivity.set(this.#inactiveMs);
  }

  #checkInactivity(): void {
    if (this.#hasWorked) this.#inactivity.set(this.#inactiveMs);
    else this.#core.wasm.workerDeactivateProcessor();
    this.#hasWorked = false;
  }

  /** The page has given this worker a processor, recalled it, or only wants to see it alive. */
  #attend(): void {
    const core = this.#core;
    this.turns.settings = this.#silo.settings.schedulers[core.scheduler()] ?? this.turns.settings;
    core.wasm.workerSearchAgain();
    if (!core.isRecalled()) return;
    for (const { type, activation } of this.#catalog.all())
      if (type.placement !== PLAIN && !activation.isImmovable) activation.leave('moved');
    core.wasm.workerVacate();
  }

  #setRunning(group: RegionGroup | undefined): void {
    this.running = group;
    this.#core.setRunning(group ? group.entry : 0);
  }

  /** The running group stays so, since it mostly awaits this call. */
  #startNear(): boolean {
    this.running?.activation.gate?.endSharing();
    return this.#transport.dispatch(!this.turns.isRunOver);
  }

  #runClaimed(): boolean {
    const core = this.#core;
    if (this.turns.isRunOver) core.queueClaimed();
    const entry = core.takeClaimed();
    if (entry === 0) return false;
    this.#run(entry, false);
    return true;
  }

  #startRun(): boolean {
    const core = this.#core;
    const { now } = this.turns;
    if (this.#isSharedNext) this.#sharedUntil = now + this.turns.settings.quantumMs;
    if ((this.#isSharedNext || now < this.#sharedUntil) && this.#serveShared()) return true;
    this.#sharedUntil = 0;
    const entry = core.takeGroup(Math.min(this.#busyAtRunStart, this.#busyMs));
    if (entry === 0) return this.#serveShared();
    this.#isSharedNext = true;
    this.turns.beginRun();
    core.mayClaim = true;
    this.#busyAtRunStart = this.#busyMs;
    this.#run(entry, true);
    return true;
  }

  #run(entry: number, wasQueued: boolean): void {
    this.#transport.dispatch(false);
    this.#runningSince = this.#busyMs;
    let group = this.#catalog.ofOwn(entry);
    const type = group?.type ?? (this.#silo.types[this.#core.typeOf(entry)] as TypeInfo);
    this.#isBalancing = wasQueued && type.placement === MOVABLE && this.#hasWaited(entry, group);
    if (group && type.placement === MOVABLE) this.#followCallers(group);
    group ??= this.#occupy(entry, type, true);
    if (!group) return;
    this.#setRunning(group);
    this.#advance(group);
  }

  #followCallers({ activation, migration }: RegionGroup): void {
    const toward = migration.noteRun(this.turns, this.#isIdle);
    if (toward === 0 || !activation.mayMoveForBalance) return;
    migration.toward = toward;
    activation.leave('moved');
  }

  #hasWaited(entry: number, group: RegionGroup | undefined): boolean {
    const migration = group?.migration;
    const busyMs = this.#busyMs;
    if (migration ? this.turns.now < migration.settledAt : this.#core.migrationStateOf(entry) !== 0)
      return false;
    const waitedMs = Math.min(this.#core.waitedMs(entry, busyMs), busyMs - (migration?.ranUntil ?? 0));
    return waitedMs >= Math.max(this.turns.settings.quantumMs, SHORTEST_WAIT_MS);
  }

  /** For a running entry with no activation: makes one, or else lets go of the entry. */
  #occupy(entry: number, type: TypeInfo, isArriving: boolean): RegionGroup | undefined {
    const core = this.#core;
    const hasMoved = core.migrationStateOf(entry) !== 0;
    const isWanted = type.placement !== SHARED && (core.peekAny(entry) !== 0 || (hasMoved && isArriving));
    if (type.placement === MOVABLE && (isWanted || hasMoved)) {
      const shouldGo = core.isRecalled() || (this.#isBalancing && core.wasm.workerCanHandOver(entry, true));
      if (shouldGo && core.wasm.ownerHandOver(entry, 0, 0)) return undefined;
      if (core.isRecalled()) this.couldNotMove();
    }
    if (isWanted) return this.#catalog.add(type, core.keyOf(entry), entry);
    if (hasMoved) core.wasm.ownerRelease(entry, false);
    else this.#retire(entry);
    return undefined;
  }

  /** Ends the run of an entry with no activation, and frees it unless a message is on its way. */
  #retire(entry: number): void {
    if (!this.#core.wasm.ownerRetire(entry)) this.#core.wasm.ownerRelease(entry, false);
  }

  #continueRun(group: RegionGroup): boolean {
    // A grain that could not move at the start of its run, in the middle of a request, may do so at the end.
    if (!this.turns.isRunOver || (this.#isBalancing && this.#leavesForBalance(group)))
      return this.#advance(group);
    this.#endRun(group, true);
    return false;
  }

  #leavesForBalance({ activation, entry }: RegionGroup): boolean {
    const phase = this.#balanced?.phase;
    if (phase === 'deactivating' || phase === 'migrating') return false;
    if (!activation.mayMoveForBalance || !this.#core.wasm.workerCanHandOver(entry, true)) return false;
    this.#balanced = activation;
    activation.leave('moved');
    return true;
  }

  #advance(group: RegionGroup): boolean {
    if (this.#isBalancing) this.#leavesForBalance(group);
    if (!group.step()) {
      // New calls in the entry's inbox make it run again, so an activation that takes none now has them moved to
      // the fresh list. One that forwards its calls does that itself, since it must not miss one that came just now.
      const { activation } = group;
      if (activation.phase !== 'created' && activation.intake !== 'all')
        this.#core.wasm.ownerPeekFresh(group.entry);
      this.#endRun(group, false);
      return false;
    }
    if (group.hasEnded && this.running) this.#succeed(group);
    return true;
  }

  /** For a running group whose activation has ended. */
  #succeed(group: RegionGroup): void {
    this.#isBalancing = false;
    this.#transport.dispatch(false);
    if (!group.renew()) {
      if (group === this.#visited) this.#visited = undefined;
      this.#catalog.remove(group, true);
      this.#setRunning(this.#occupy(group.entry, group.type, false));
    } else if (this.#core.isRecalled()) this.couldNotMove();
  }

  #endRun(group: RegionGroup, hasMore: boolean): void {
    // Ahead of the one that has had its time.
    if (hasMore) this.#core.queueClaimed();
    if (group.type.placement === MOVABLE) {
      group.migration.ranUntil = this.#busyMs;
      group.migration.ranMs = this.#busyMs - this.#runningSince;
    }
    group.noteRunEnded(hasMore);
    // Whatever happened to its queue in this run may have made room for calls of a shared mailbox.
    if (group.shared && !hasMore) group.reconsider();
    this.#setRunning(undefined);
    this.#core.wasm.ownerRelease(group.entry, hasMore);
  }

  /** Takes at most one call from the mailbox of a stateless grain, or of a scheduler's tasks. */
  #serveShared(): boolean {
    const core = this.#core;
    this.#isSharedNext = false;
    const entry = core.wasm.workerTakeShared();
    if (entry === 0) return false;
    this.#busyAtRunStart = this.#busyMs;
    const group = this.#visitor(entry);
    if (!group?.shared) {
      this.#retire(entry);
      return true;
    }
    core.locate(group.shared, entry);
    this.#visited = group;
    const call = group.visit(group.shared);
    // Before the call runs, so that other workers can take the next.
    core.wasm.ownerRelease(entry, false);
    if (call) {
      core.setRunning(group.entry);
      group.activation.requests.start(call);
    }
    return true;
  }

  /** This worker's activation for a shared mailbox. It is made only for a call. */
  #visitor(entry: number): RegionGroup | undefined {
    const silo = this.#silo;
    const core = this.#core;
    if (this.#visited?.shared?.entry === entry && core.isAt(this.#visited.shared)) return this.#visited;
    const type = silo.types[core.typeOf(entry)] as TypeInfo;
    const key = core.keyOf(entry);
    const known = this.#catalog.stateless(type, key);
    const call = known ? 0 : core.peekAny(entry);
    if (call === 0) return known;
    const group = this.#catalog.addStateless(type, key);
    const refused = group ? undefined : new RegionMailbox(silo, core, type, key, entry).callAt(call);
    if (refused?.take()) {
      const message = `The shared region has no room to activate ${type.name}/${key}. Raise memoryBytes.`;
      refused.refuse(new GrainmillError('OVERLOADED', message));
    }
    return group;
  }
}
