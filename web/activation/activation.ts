import type { GrainmillError } from '../base/error.js';
import { hasNoState } from '../calls/call-errors.js';
import { SHARED, type TypeInfo } from '../protocol/manifest.js';
import type { OutputGate } from '../state/output-gate.js';
import type { StorageChange } from '../storage/types.js';
import type { Changes } from './changes.js';
import { ActivationContext } from './context.js';
import { construct, type DeactivationReason, type Instance } from './grain.js';
import { Hold } from './hold.js';
import {
  callOnActivate,
  closeAndDeactivate,
  loadAndActivate,
  ON_ACTIVATE,
  ON_DEACTIVATE,
  overrides,
  reportMemoryLost,
  runHook,
  streamCut,
} from './hooks.js';
import type { ActivationHost, Behaviour, WorkItemGroup } from './host.js';
import { IdleClock } from './idle-clock.js';
import type { Keeper } from './keeper.js';
import {
  ACTIVE,
  CREATED,
  DISPOSED,
  departure,
  type Intake,
  intakeOf,
  type LifecycleEvent,
  type Load,
  mayMoveForBalance,
  needsHold,
  type Phase,
  transition,
} from './lifecycle.js';
import type { ActivationModules, StateModule } from './modules.js';
import type { ActivationView } from './request.js';
import type { RequestQueue } from './request-queue.js';
import { RequestRunner } from './request-runner.js';
import { Sender } from './sender.js';
import type { StateWatch } from './state-watch.js';
import { StorageQueue } from './storage-queue.js';
import { GrainTimers } from './timers.js';

/**
 * A grain's instance on one worker. It asks the lifecycle what state it is in and whether to leave, and carries
 * that out. Its requests, calls, timers and state each have a part of their own, most of them made on demand.
 */
export class Activation implements ActivationView {
  readonly host: ActivationHost & { readonly modules: ActivationModules };
  readonly group: WorkItemGroup;
  readonly type: TypeInfo;
  readonly key: string;
  readonly requests: RequestRunner;
  readonly behaviour: Behaviour;
  readonly gate: OutputGate | undefined;
  instance: Instance | undefined;
  /** Its state could not be copied, so it stays on this worker. */
  #hasFailedToMove = false;
  /** It has called `ctx.bind`, so outside code may call it at any time. */
  hasListeners = false;
  stateWatch: StateWatch | undefined;
  #ending: AbortController | undefined;
  #state = CREATED;
  #sender: Sender | undefined;
  #timers: GrainTimers | undefined;
  #keeper: Keeper | undefined;
  #storage: StorageQueue | undefined;
  #idle: IdleClock | undefined;
  #hold: Hold | undefined;
  /** In the phase 'failed': the error, and how many of the waiting calls get it. */
  #failure: { error: unknown; calls: number } | undefined;

  /** The queue may hold calls that an earlier activation of the group had taken. */
  constructor(host: Activation['host'], group: WorkItemGroup, queue: RequestQueue, behaviour: Behaviour) {
    const { type, key } = group;
    this.host = host;
    this.group = group;
    this.type = type;
    this.key = key;
    this.requests = new ((host.modules.Runner as typeof RequestRunner) ?? RequestRunner)(this, queue);
    this.behaviour = behaviour;
    const { state } = host.modules;
    if (state && (type.persists || type.isOrigin))
      this.gate = new state.OutputGate(this, () => this.keeper.state);
  }

  get label(): string {
    return `${this.type.name}/${this.key}`;
  }

  get sender(): Sender {
    this.#sender ??= new Sender(this);
    return this.#sender;
  }

  get changes(): Changes | undefined {
    return this.requests.changes;
  }

  get state(): unknown {
    return this.stateWatch ? this.stateWatch.peek(({ state }) => state) : this.instance?.state;
  }

  set state(state: unknown) {
    const assign = (instance: Instance | undefined) => {
      if (instance && (state !== undefined || 'state' in instance)) instance.state = state;
    };
    if (this.stateWatch) this.stateWatch.peek(assign);
    else assign(this.instance);
  }

  get isStateTouched(): boolean {
    return this.stateWatch?.isTouched !== false;
  }

  set isStateTouched(isTouched: boolean) {
    if (this.stateWatch) this.stateWatch.isTouched = isTouched;
  }

  watchState(): StateWatch | undefined {
    const { state, live } = this.host.modules;
    if (this.instance)
      this.stateWatch ??= new ((state ?? live) as StateModule).StateWatch(this, this.instance);
    return this.stateWatch;
  }

  /** Aborts when it has ended. */
  get signal(): AbortSignal {
    this.#ending ??= new AbortController();
    if (this.isDisposed) this.#ending.abort();
    return this.#ending.signal;
  }

  get phase(): Phase {
    return this.#state.phase;
  }

  get isActive(): boolean {
    return this.#state === ACTIVE;
  }

  get isDisposed(): boolean {
    return this.#state === DISPOSED;
  }

  /** Whether a request or a hook is under way. */
  get isServing(): boolean {
    const { writers, readers, free } = this.requests.queue;
    return writers + readers + free > 0 || (this.phase !== 'active' && this.phase !== 'draining');
  }

  whenWritten(): Promise<unknown> | undefined {
    return this.#storage?.last;
  }

  /** Whether its class has an `onDeactivate`, which has not ended. */
  get owesHook(): boolean {
    return overrides(this, 'onDeactivate');
  }

  get timers(): GrainTimers {
    this.#timers ??= new GrainTimers(this);
    return this.#timers;
  }

  get storage(): StorageQueue {
    this.#storage ??= new StorageQueue(this);
    return this.#storage;
  }

  /** For a grain that is persistent, movable or of the scope 'origin'. For another, only once the store is open. */
  get keeper(): Keeper {
    this.#keeper ??= new (this.host.modules.state as StateModule).Keeper(this);
    return this.#keeper;
  }

  get revision(): string | undefined {
    return this.#keeper?.state.revision;
  }

  /** Does one thing, in its group's run. False if there was nothing to do. */
  step(): boolean {
    if (this.gate && this.group.claim?.mustWait()) return false;
    if (this.#state === ACTIVE) return this.#runNext('all');
    const { phase } = this.#state;
    if (phase === 'created') return this.#begin();
    if (phase === 'failed') this.#refuseCalls();
    else if (phase === 'migrating') this.#migrate();
    else if (phase === 'draining') return this.#leaveIfDrained() || this.#runNext(this.#intake());
    else return this.#runNext('none');
    return true;
  }

  #runNext(intake: Intake): boolean {
    // Dropping cancelled calls may have removed what kept it from leaving.
    return this.requests.runNext(intake) || (this.#state.phase === 'draining' && this.#leaveIfDrained());
  }

  #wake(): void {
    this.group.reconsider();
    this.group.schedule();
  }

  async runTick(method: string, dueAt: number, run: () => unknown): Promise<void> {
    if ((await new ActivationContext(this).getReminder(method))?.dueAt !== dueAt) return;
    await run();
    if (this.behaviour.autoSave) this.#keeper?.reminders.noteTicked(method, dueAt);
  }

  noteEscaped(error: unknown): void {
    if (this.#keeper?.state.isOutdatedBy(error)) this.leave('requested');
  }

  /** For a stateless activation: what it would take from its grain's mailbox. */
  get intake(): Intake {
    return this.#state === ACTIVE ? 'all' : this.#intake();
  }

  noteReleased(): void {
    if (this.phase === 'draining') this.#wake();
  }

  // Its life.

  #on(event: LifecycleEvent): void {
    this.#state = transition(this.#state, event);
  }

  #load(): Load {
    const load = this.requests.load as Load;
    const sender = this.#sender;
    load.isBusy ||= Boolean(sender?.retained);
    load.isPinned ||= Boolean(sender?.ownObservers?.size);
    load.holdsObservers = Boolean(sender?.heldObservers?.size);
    load.keepsState = this.behaviour.isMovable;
    return load;
  }

  #intake(): Intake {
    const load = this.#load();
    if (needsHold(this.#state, load)) {
      const isBrief = this.#state.reason === 'moved' && load.keepsState;
      this.#hold ??= new Hold(this.host.platform.timers, isBrief, () => this.#wake());
    } else {
      this.#endHold();
    }
    return intakeOf(this.#state, load, this.#hold?.isOn === true);
  }

  #endHold(): void {
    this.#hold?.end();
    this.#hold = undefined;
  }

  noteUse(): void {
    const { idleTimeoutMs } = this.behaviour;
    if (idleTimeoutMs === Infinity) return;
    if (this.#state !== ACTIVE) this.#on('used');
    this.#idle ??= new IdleClock(this.host.platform.timers, idleTimeoutMs, () => this.#noteIdle());
    this.#idle.restart();
  }

  /** Unless the app has asked for idle collection, that must not cost a grain a timer or an event which it waits for. */
  #noteIdle(): void {
    const mayStay = this.behaviour.idlesByDefault;
    if (mayStay && this.#timers?.hasOneShot) this.#idle?.restart();
    else if (!mayStay || !this.hasListeners) this.leave('idle');
  }

  /** It leaves when the lifecycle allows. */
  leave(reason: DeactivationReason): void {
    if (this.isDisposed) return;
    this.#on(reason);
    this.#wake();
  }

  requestDeactivation(): void {
    for (const stream of this.requests.currentSteps()) stream.askToLeave(() => this.#wake());
    this.leave('requested');
  }

  get isImmovable(): boolean {
    return this.#hasFailedToMove || this.group.claim?.isShared === true;
  }

  get mayMoveForBalance(): boolean {
    return !this.isImmovable && !this.isServing && mayMoveForBalance(this.#state, this.#load());
  }

  #begin(): boolean {
    const { claim } = this.group;
    const isElsewhere = claim && !claim.isHeld;
    if (isElsewhere) this.group.transactionLock?.dropCheckpoint();
    const forwarded = isElsewhere ? claim.forward() : this.#activate();
    if (forwarded === 'done') this.#dispose();
    return forwarded !== false;
  }

  #activate(): 'done' | undefined {
    if (this.type.persists && this.host.settings.clears > 0 && !this.group.migration?.hasArrived) {
      // A call from before a clear must not even run `onActivate`, which may store something.
      this.requests.queue.refuseErased();
      if (!this.requests.queue.hasCalls() && !this.group.transactionLock?.checkpoint) return 'done';
    }
    this.#on('started');
    this.#enter(() => {
      const { grainClass, tasks } = this.behaviour;
      this.instance = grainClass ? construct(grainClass, new ActivationContext(this)) : tasks;
      return grainClass && loadAndActivate(this);
    });
    return undefined;
  }

  #enter(prepare: () => unknown, hasStayed = false): void {
    const { group, behaviour } = this;
    if (this.host.stage === 'deactivating') this.#on('stopped');
    this.requests.beginTurn(ON_ACTIVATE);
    runHook(this, prepare, (failure) => {
      if (this.phase !== 'activating') return;
      if (!failure && behaviour.autoSave && !('state' in (this.instance as Instance)))
        failure = { error: hasNoState(this.label) };
      if (failure) {
        // A stateless grain's other calls are not this activation's: any other may serve them.
        this.#fail(failure.error, this.type.placement === SHARED ? 1 : Infinity);
        if (hasStayed) reportMemoryLost(this, "because onActivate('moved') failed", failure.error);
        return;
      }
      if (behaviour.isMovable) group.migration?.drop();
      if (behaviour.autoSave) this.watchState();
      this.#on('activated');
      this.changes?.note();
      this.noteUse();
      this.#wake();
    });
  }

  #fail(error: unknown, calls: number): void {
    this.#on('failed');
    this.#failure = { error, calls };
    const migration = this.behaviour.isMovable ? this.group.migration : undefined;
    const hasArrived = migration?.hasArrived;
    if (hasArrived && migration.keepForRetry()) {
      // They stay in the state that is kept.
      for (const held of this.#sender?.heldObservers ?? []) this.host.observers.leave(held, this.sender);
    } else if (hasArrived) {
      reportMemoryLost(this, "because onActivate('moved') failed twice", error);
      this.#failure = undefined;
    }
    this.#wake();
  }

  /** The next call tries afresh. */
  #refuseCalls(): void {
    const failure = this.#failure;
    const { code, message } = Object(failure?.error) as GrainmillError;
    if (code === 'OUTDATED') this.host.report({ kind: 'outdated', message, grains: [this.label] });
    if (failure && this.requests.queue.refuseCalls(failure.error, failure.calls) === 0)
      this.host.reportError(`${this.label} could not be activated`, [this.label], failure.error);
    this.#dispose();
  }

  /** An `onActivate` has no caller, so the oldest call stands for it. */
  abandon(error: GrainmillError): void {
    if (this.phase !== 'activating') {
      this.discard(error);
      return;
    }
    this.#storage?.fail(error);
    this.#fail(error, 1);
    this.requests.failAll(error);
  }

  discard(error: unknown): void {
    if (this.isDisposed) return;
    this.#storage?.fail(error);
    this.#dispose(error);
    this.requests.failAll(error);
  }

  reload(): void {
    this.requests.hasServed = true;
    this.leave('requested');
  }

  /** `error` makes what its running requests fail with. */
  noteStorageChange(change: StorageChange, error: () => unknown): void {
    this.group.transactionLock?.dropCheckpoint();
    if (this.behaviour.persistence && this.#keeper?.state.isReplacedBy(change)) this.discard(error());
  }

  #leaveIfDrained(): boolean {
    const load = this.#load();
    const event = departure(this.#state, load);
    const asked = this.#state.reason;
    if (asked === 'requested' || asked === 'stopped')
      this.requests.closeStepsAheadOfEvents(() => streamCut(this.label, asked));
    // An origin grain may be asked to stop early. Requests that interleave still have the whole grace period.
    if (!event || (load.free > 0 && this.host.stage === 'draining')) return false;
    this.#on(event);
    this.#endHold();
    this.requests.beginTurn(ON_DEACTIVATE);
    const reason = this.#state.reason as DeactivationReason;
    const hook = () => closeAndDeactivate(this, reason, this.requests.streams);
    runHook(this, hook, (failure) => {
      if (this.phase !== 'deactivating') return;
      if (failure) this.host.reportError(`${this.label}.onDeactivate failed`, [this.label], failure.error);
      this.#on('deactivated');
      if (this.isDisposed) this.#dispose();
      else this.group.schedule();
    });
    return true;
  }

  #migrate(): void {
    let hasMoved = false;
    try {
      hasMoved =
        !this.isImmovable && this.keeper.moveAway(this.#timers?.save() ?? [], this.#sender?.heldObservers);
    } catch (error) {
      this.#hasFailedToMove = true;
      this.host.reportError(
        `${this.label} is movable, but stays on its worker from now on`,
        [this.label],
        error,
      );
    }
    if (hasMoved) {
      this.#dispose();
    } else {
      this.#on('stayed');
      this.#enter(() => callOnActivate(this, 'moved'), true);
    }
  }

  /** References and left-over code may keep this object, so it lets go of the grain's memory. */
  #dispose(error?: unknown): void {
    this.gate?.endSharing();
    this.#on('ended');
    const writing = this.#storage?.leaveBehind();
    this.stateWatch?.end();
    this.instance = this.stateWatch = this.#failure = this.#keeper = this.#storage = undefined;
    this.group.transactionLock?.noteEnded(error);
    this.requests.queue.dropLocal();
    this.#endHold();
    this.#idle?.stop();
    this.#timers?.clearAll();
    this.#sender?.disposeObservers();
    this.changes?.note();
    this.group.noteEnded(writing);
    this.requests.runDueTurns();
    this.#ending?.abort();
  }
}
