// A silo is a thread that hosts activations: here is all that they share. It knows neither what kind of thread it
// is nor where its mailboxes are. Its host gives it a transport and a dispatcher that go together.

import { GrainmillError } from '../base/error.js';
import { aFunction, checkValue } from '../base/options.js';
import { Throttle } from '../base/throttle.js';
import { type Delegation, Permits } from '../calls/call-chain.js';
import { replacedError } from '../calls/call-errors.js';
import type { CallingActivation } from '../calls/calling-activation.js';
import { Endpoint } from '../calls/endpoint.js';
import type { IncomingFilters } from '../calls/filters/incoming.js';
import type { ServingTransport } from '../calls/outboxes.js';
import { partsOf, Target } from '../calls/reference.js';
import { RuntimeSender } from '../calls/runtime-sender.js';
import { keep, type SendingGrain } from '../calls/transport.js';
import { decodeCopy, type Encoded } from '../codec/index.js';
import { EventLoop } from '../platform/event-loop.js';
import type { Platform } from '../platform/platform.js';
import type { Diagnostic, Pulse, Unfinished } from '../protocol/diagnostic.js';
import {
  ANSWER,
  CALL_CHANGED,
  DELEGATED,
  ITEM,
  OUT_OF_BAND,
  SMALLEST_PAYLOAD,
  TIMED_OUT,
} from '../protocol/header.js';
import { numberTypes, SYSTEM, type TypeInfo, unlisted } from '../protocol/manifest.js';
import type { Erasures, Settings, StopStage } from '../protocol/settings.js';
import type { TransactionEvent } from '../protocol/ticket.js';
import type { Store } from '../storage/store.js';
import type { StorageChange } from '../storage/types.js';
import type { Dispatcher, Group, GroupHost } from './group.js';
import type { Behaviour } from './host.js';
import type { Hosted } from './hosted.js';
import type { Delivery } from './mailbox.js';
import type { ActivationModules, OnDemand } from './modules.js';
import { PulseSender } from './pulse.js';
import { PendingAnswers, type ReadNotice } from './serving.js';

/** How long the loop runs before timers, fetches and messages get their turn. */
const SLICE_MS = 4;
const MOST_DIAGNOSTICS = 20;

/** A value that has come out of band is kept until it is read. */
function drop(read: ReadNotice): void {
  try {
    read({ importValue() {} });
  } catch {}
}

/** A silo's grains share one config, so a change by one would show in those that happen to be on its worker. */
function freeze(value: unknown): unknown {
  const isPlain = Array.isArray(value) || (value as object | undefined)?.constructor === Object;
  if (isPlain && !Object.isFrozen(value)) Object.values(Object.freeze(value) as object).forEach(freeze);
  return value;
}

/** What a silo tells, and asks of, the place that it is in. */
export interface Surroundings {
  /** `subject` marks a diagnostic that is not worth repeating. */
  report(diagnostic: Diagnostic, subject: string | undefined): void;
  /** A reminder is due then, on the wall clock. */
  noteDue(at: number): void;
  noteKeysChanged?(): void;
  /** This thread has found something out about clears, which the runtime's others must hear. */
  noteErasures?(erasures: Erasures, hasLostLocks: boolean): void;
  /** Runs the commit of a clear or an import so that other runtimes learn of it. */
  announce?(change: StorageChange, commit: () => Promise<boolean>): Promise<boolean>;
  /** A callback or an observer has been called, whose thread should hear of that before the turn ends. */
  noteNotice?(): void;
  /** To the runtime's other threads. */
  sendPulse?(pulse: Pulse): void;
  /** For whoever traces. `at` is on the clock of `pacing`. */
  trace?(event: TransactionEvent): void;
  /** Whether the default storage has ever been opened under the runtime's name. */
  hasDatabase(): Promise<boolean>;
  /** Whether this thread has been given up, so that its grains may live elsewhere soon. */
  isFenced(): boolean;
}

export interface SiloOptions {
  platform: Platform;
  workerId: number;
  settings: Settings;
  hosted: Hosted;
  modules: ActivationModules;
  surroundings: Surroundings;
  transport: ServingTransport;
  createDispatcher(silo: Silo): Dispatcher;
}

export class Silo extends Endpoint implements GroupHost {
  declare readonly transport: ServingTransport;
  readonly dispatcher: Dispatcher;
  readonly loop: EventLoop;
  readonly pulse: PulseSender;
  readonly modules: ActivationModules;
  readonly config: unknown;
  readonly incomingFilters: IncomingFilters | undefined;
  readonly watched = new Map<number, () => void>();
  /** Each is called when a grain's record may have been made or deleted, in any tab. */
  readonly onKeysChanged = new Set<() => void>();
  readonly pendingAnswers = new PendingAnswers();
  readonly permits = new Permits(this.workerId, (to, delegation) =>
    this.notify(to, DELEGATED, 0, delegation),
  );
  claims: (GroupHost['claims'] & { stop(): void }) | undefined;
  storageChangedAt: number;
  deletions = 0;
  stage: StopStage | undefined;
  readonly #hosted: Hosted;
  readonly #surroundings: Surroundings;
  readonly #behaviours: Behaviour[];
  #store: Store | Promise<Store> | undefined;
  readonly #awaitingClear: [clears: number, listener: () => void][] = [];
  readonly #throttle = new Throttle(MOST_DIAGNOSTICS);

  constructor(options: SiloOptions) {
    const { platform, settings, hosted, modules, transport } = options;
    const { classes, filters } = hosted.extensions;
    super({
      ...options,
      types: numberTypes(hosted.manifest, settings),
      errors: hosted.errors,
      classes,
      outgoingFilters: filters?.outgoing?.length
        ? modules.filters?.outgoing([...filters.outgoing])
        : undefined,
    });
    this.incomingFilters = filters?.incoming?.length
      ? modules.filters?.incoming([...filters.incoming])
      : undefined;
    this.config = settings.config && freeze(decodeCopy(settings.config, this.codec));
    this.modules = modules;
    this.storageChangedAt = platform.wallClock();
    this.#hosted = hosted;
    this.#surroundings = options.surroundings;
    const system = async (name: 'claimDue', ...args: []) => {
      const { tasks, records } = await this.openStore();
      return { ...tasks, ...modules.transactions?.receiptsIn(records) }[name](...args);
    };
    const tasks = {
      tasks: { ...hosted.tasks, [SYSTEM]: system },
      isMovable: false,
      idleTimeoutMs: Infinity,
      requestLimitMs: Infinity,
    };
    this.#behaviours = this.types.map(({ index }) => hosted.behaviours[index] ?? tasks);
    this.dispatcher = options.createDispatcher(this);
    this.pulse = new PulseSender(
      this.caller,
      (pulse) => this.#surroundings.sendPulse?.(pulse),
      () => this.isFenced(),
    );
    this.loop = new EventLoop(platform, this.dispatcher, transport, SLICE_MS);
    transport.outboxes.onRetry = () => this.wake();
    if (modules.transactions) this.caller.lines = modules.transactions.linesOf(this);
  }

  async loadModule(name: OnDemand): Promise<void> {
    const { modules } = this;
    modules[name] = (await modules.load(name).catch((cause) => {
      throw new GrainmillError('START_FAILED', `A script of the worker did not load (${cause}).`, { cause });
    })) as never;
  }

  trace(event: TransactionEvent): void {
    this.#surroundings.trace?.(event);
  }

  // Storage.

  /** False if this app has never stored anything, which is found out without loading the code for storage. */
  async mayHaveStorage(): Promise<boolean> {
    return this.#hosted.extensions.storage !== undefined || this.#surroundings.hasDatabase();
  }

  openStore(): Store | Promise<Store> {
    this.#store ??= this.#loadStore().catch((cause) => {
      this.#store = undefined;
      throw new GrainmillError('STORAGE_FAILED', `The storage could not be opened (${cause}).`, { cause });
    });
    return this.#store;
  }

  /** Most apps store nothing, yet any grain may set a reminder. So the code for storage is loaded at its first use. */
  async #loadStore(): Promise<Store> {
    const { settings, config, modules } = this;
    const [storage, state] = await modules.loadStorage();
    modules.state ??= state;
    const defaultStorage = storage.defaultStorage(this);
    const custom = this.#hosted.extensions.storage;
    const provider = custom ? custom({ name: settings.name, config, defaultStorage }) : defaultStorage;
    for (const method of ['read', 'list', 'commit', 'clear'] as const)
      checkValue(`The provider's ${method}`, provider?.[method], aFunction);
    this.#store = new storage.Store(this, provider);
    return this.#store;
  }

  loadTables(): ReturnType<ActivationModules['loadTables']> {
    return this.modules.loadTables().catch((cause) => {
      throw new GrainmillError('STORAGE_FAILED', `The code for tables did not load (${cause}).`, { cause });
    });
  }

  noteDue(at: number): void {
    this.#surroundings.noteDue(at);
  }

  noteKeysChanged(): void {
    this.#surroundings.noteKeysChanged?.();
  }

  listsMethod(typeName: string, method: string): boolean {
    return this.types.some(
      ({ name, methods }) => name === typeName && methods.some((each) => each.name === method),
    );
  }

  versionOf(typeName: string): number | undefined {
    return this.#behaviours[this.types.findIndex(({ name }) => name === typeName)]?.persistence?.version;
  }

  /** A reminder's tick is a call with no time limit, so it follows its grain to another worker or tab. */
  tick(typeName: string, key: string, name: string, dueAt: number): unknown {
    const sender = new RuntimeSender(this.permits, this.types.at(-1) as TypeInfo, key);
    const [target] = partsOf('', this.reference(typeName, key, sender));
    const { methods, access } = target.type;
    const method = methods.find((each) => each.name === name && !each.isStream) ?? unlisted(name, access);
    return this.caller.send(target, method, [], { timeoutMs: Infinity, dueAt });
  }

  /** Ends the persistent activations that hold what was replaced. */
  noteStorageChange(change: StorageChange): void {
    this.storageChangedAt = this.platform.wallClock();
    const named = change[0] === 'imported' ? new Set(change[2]) : undefined;
    for (const { activation } of this.dispatcher.groups()) {
      const { label } = activation;
      if (!named || named.has(label))
        activation.noteStorageChange(change, () => replacedError(change[0], label));
    }
  }

  /** For what the page tells this worker, and for what it has found. */
  noteErasures({ clears, epoch }: Erasures): void {
    const { settings } = this;
    if (clears > settings.clears) {
      // First, so that the code which they leave behind stays under the old count. No activation has the epoch ''.
      this.noteStorageChange(['cleared', '']);
      Object.assign(settings, { clears, epoch });
      for (const [awaited, listener] of this.#awaitingClear.splice(0)) this.whenCleared(awaited, listener);
    } else if (clears === settings.clears && epoch !== undefined) {
      settings.epoch ??= epoch;
      if (epoch !== settings.epoch) void this.checkEpoch();
    }
  }

  foundErasures(erasures: Erasures, hasLostLocks = false): void {
    this.noteErasures(erasures);
    this.#surroundings.noteErasures?.(erasures, hasLostLocks);
  }

  whenCleared(clears: number, listener: () => void): void {
    if (clears > this.settings.clears) this.#awaitingClear.push([clears, listener]);
    else listener();
  }

  async checkEpoch(): Promise<void> {
    try {
      await (await this.openStore()).records.readEpoch('The epoch');
    } catch {
      // The next call that needs the storage says what is wrong with it.
    }
  }

  announce(change: StorageChange, commit: () => Promise<boolean>): Promise<boolean> {
    return this.#surroundings.announce?.(change, commit) ?? commit();
  }

  // Its thread.

  /** The callee may be in this silo. */
  expectReply(): void {
    this.loop.wake();
  }

  isFenced(): boolean {
    return this.#surroundings.isFenced();
  }

  checkNotFenced(): void {
    if (this.isFenced()) throw new GrainmillError('WORKER_LOST', 'This worker has been given up.');
  }

  // The app.

  behaviourOf(type: TypeInfo): Behaviour {
    return this.#behaviours[type.index] as Behaviour;
  }

  hosts(typeName: string): boolean {
    return this.types.some(({ name }) => name === typeName);
  }

  nameOf(value: unknown, kind: 'grains' | 'tasks'): string {
    const name = this.#hosted.names[kind].get(value);
    return (
      name ??
      `${typeof value === 'function' ? value.name || 'anonymous' : String(value)} (this very function)`
    );
  }

  // Calls.

  isInCycle(label: string): boolean {
    return this.caller.cycles.some(({ grains }) => grains.includes(label));
  }

  protected targetFor(type: TypeInfo, key: string, from: CallingActivation | undefined): Target {
    return new Target(this.caller, type, key, from);
  }

  protected override receiveAsServer(kind: number, id: number, read: ReadNotice): void {
    if (kind === CALL_CHANGED) this.watched.get(id)?.();
    else if (kind === ANSWER) (this.pendingAnswers.get(id) ?? drop)(read);
    else if (kind === DELEGATED) this.permits.accept(read() as Delegation);
    else if (kind === TIMED_OUT)
      this.dispatcher.groupAt?.(id)?.activation.requests.noteTimeout(read() as number);
    else this.dispatcher.groupAt?.(id)?.notePermit();
  }

  override sendNotice(to: number, kind: number, id: number, encoded: Encoded, sender?: SendingGrain): void {
    super.sendNotice(to, kind, id, encoded, sender);
    this.dispatcher.turns.hasAnswered = true;
    if (kind !== ITEM) this.#surroundings.noteNotice?.();
  }

  /** Always gets through: out of band if there is no room, and behind its grain's earlier notices. */
  reply(delivery: Delivery, kind: number, encoded: Encoded, sender?: SendingGrain): void {
    const { outOfBand } = this;
    const { outboxes } = this.transport;
    const to = delivery.header.callerId;
    this.dispatcher.turns.hasAnswered = true;
    const isOutOfBand = outOfBand.isNeededFor(encoded);
    if (outboxes.holds(to, sender)) {
      const fits = !isOutOfBand && encoded.length <= SMALLEST_PAYLOAD;
      const packet = keep(fits ? encoded : outOfBand.push(to, encoded));
      outboxes.add(to, sender, () => delivery.reply(kind, fits ? 0 : OUT_OF_BAND, packet));
    } else if (isOutOfBand || !delivery.reply(kind, 0, encoded)) {
      delivery.reply(kind, OUT_OF_BAND, outOfBand.push(to, encoded));
    }
    this.wake();
  }

  report(diagnostic: Diagnostic, subject?: string): void {
    if (this.isFenced()) return;
    const note = this.#throttle.pass(this.platform.timers.now(), diagnostic.kind, subject);
    if (note !== undefined)
      this.#surroundings.report({ ...diagnostic, message: diagnostic.message + note }, subject);
  }

  override forget(lostWorkerId: number): void {
    super.forget(lostWorkerId);
    for (const onChange of this.watched.values()) onChange();
  }

  // Stopping.

  /** Undefined once every activation has left. */
  unfinished(): Unfinished | undefined {
    const isWriting = (group: Group) => group.isWriting || group.activation.whenWritten() !== undefined;
    const groups = this.dispatcher.groups();
    const left = groups.filter((group) => isWriting(group) || group.activation.owesHook);
    return (
      groups[0] && { grains: left.map(({ activation }) => activation.label), isWriting: left.some(isWriting) }
    );
  }

  stop(stage: StopStage): void {
    this.stage = stage;
    this.claims?.stop();
    this.caller.lines?.flush();
    for (const { activation } of this.dispatcher.groups()) {
      activation.changes?.wakeWatchers();
      if (stage === 'deactivating') activation.leave('stopped');
    }
  }
}
