import { GrainmillError } from '../base/error.js';
import { Slots } from '../base/slots.js';
import { Throttle } from '../base/throttle.js';
import type { CallingActivation } from '../calls/calling-activation.js';
import { Endpoint } from '../calls/endpoint.js';
import { Target } from '../calls/reference.js';
import { type Encoded, encode } from '../codec/index.js';
import { createRegion, OwnerView, SMALLEST_PAYLOAD } from '../core/index.js';
import { EventLoop } from '../platform/event-loop.js';
import type { Port, WorkerPlatform } from '../platform/platform.js';
import { type Boot, PAGE_ID, post } from '../protocol/control.js';
import type { Diagnostic } from '../protocol/diagnostic.js';
import { ITEM, OUT_OF_BAND } from '../protocol/header.js';
import { numberTypes, type TypeInfo } from '../protocol/manifest.js';
import type { StorageContext, StorageProvider } from '../storage/provider.js';
import { TraceRecorder } from '../trace/recorder.js';
import { SharedTransport } from '../transport/shared-transport.js';
import { keep } from '../transport/transport.js';
import { ACTIVE, type Activation } from './activation.js';
import { Dispatcher } from './dispatcher.js';
import type { Behaviour, Hosted } from './hosted.js';
import { PageRelay } from './page-relay.js';
import type { Request } from './request.js';
import { WaitReporter } from './waits.js';

/** How long the loop runs before timers, fetches and messages get their turn. */
const SLICE_MS = 4;
const MOST_DIAGNOSTICS = 20;
const TASK_BEHAVIOUR: Behaviour = { idleTimeoutMs: Infinity };

/** One worker of a runtime: what its activations share. */
export class WorkerEndpoint extends Endpoint {
  declare readonly transport: SharedTransport;
  readonly core: OwnerView;
  readonly page: Port;
  readonly tasks: Hosted['tasks'];
  readonly activations = new Slots<Activation>();
  /** Requests that care when their caller changes their block, by block. */
  readonly watched = new Map<number, Request>();
  readonly dispatcher: Dispatcher;
  readonly loop: EventLoop;
  readonly storage: StorageProvider;
  readonly recorder: TraceRecorder;
  readonly waits: WaitReporter;
  /** Only where the page is not isolated. */
  readonly relay: PageRelay | undefined;
  stage: 'running' | 'draining' | 'deactivating' = 'running';
  /** The one activation that is leaving for balance. A second could pick the same idle worker. */
  balancing: Activation | undefined;
  readonly #behaviours: Behaviour[];
  readonly #names = { grains: new Map<unknown, string>(), tasks: new Map<unknown, string>() };
  readonly #stateless: Map<string, Activation>[];
  readonly #throttle = new Throttle(MOST_DIAGNOSTICS);
  #permits = 0;

  constructor(
    platform: WorkerPlatform,
    boot: Boot,
    hosted: Hosted,
    openStorage: (context: StorageContext) => StorageProvider,
  ) {
    const { page } = platform;
    const { errors } = hosted;
    const memory = boot.memory ?? createRegion(boot.settings.memoryBytes);
    const { workerId, settings } = boot;
    const core = new OwnerView(boot.module, memory, workerId, platform.engine);
    const transport = new SharedTransport(platform, core, settings.isolated);
    super({ platform, workerId, settings, types: numberTypes(hosted.manifest, settings), errors, transport });
    this.core = core;
    this.page = page;
    this.tasks = hosted.tasks;
    this.#behaviours = hosted.behaviours;
    this.#stateless = this.types.map(() => new Map());
    // Backwards, so that a class or function with two names goes by its first.
    for (const { index, name } of this.types.slice(0, hosted.behaviours.length).reverse()) {
      this.#names.grains.set(hosted.behaviours[index]?.grainClass, name);
    }
    for (const [name, task] of Object.entries(hosted.tasks).reverse()) this.#names.tasks.set(task, name);
    this.storage = openStorage({
      name: settings.name,
      timers: platform.timers,
      checkFence: () => this.checkNotFenced(),
    });
    this.waits = new WaitReporter(this);
    this.recorder = new TraceRecorder(core, platform.timeOrigin - settings.timeOrigin);
    this.dispatcher = new Dispatcher(this);
    this.loop = new EventLoop(platform, this.dispatcher, transport, SLICE_MS);
    this.relay = settings.isolated ? undefined : new PageRelay(this, boot, memory);
    transport.onRetry = () => this.wake();
    this.messenger.outOfBand.connect(PAGE_ID, page);
  }

  wake(): void {
    this.loop.wake();
  }

  isActive(type: string, key: string): boolean {
    return this.activations.values().some((each) => each.type.name === type && each.key === key);
  }

  reportUncaught(what: string, error: unknown): void {
    // A fenced worker's next core operation traps, which is how its loop finds out.
    if (this.core.isFenced()) this.loop.stop();
    const { latest } = this.dispatcher;
    const after = latest ? ` (its latest turn was ${latest.label}.${latest.during.name})` : '';
    this.reportError(`${what} in worker ${this.workerId}${after}`, latest ? [latest.label] : [], error);
  }

  /** After `close` the current task goes on, and would start calls that it can never finish. */
  close(): void {
    this.relay?.flush();
    this.core.fenceSelf();
    this.loop.stop();
    post(this.page, 'closing', null);
  }

  checkNotFenced(): void {
    if (this.core.isFenced()) throw new GrainmillError('WORKER_LOST', 'This worker has been given up.');
  }

  behaviourOf(type: TypeInfo): Behaviour {
    return this.#behaviours[type.index] ?? TASK_BEHAVIOUR;
  }

  hosts(typeName: string): boolean {
    return this.types.some(({ name }) => name === typeName);
  }

  /** The name that a class or task was hosted under. For anything else, words that name nothing. */
  nameOf(value: unknown, kind: 'grains' | 'tasks'): string {
    const name = this.#names[kind].get(value);
    return (
      name ??
      `${typeof value === 'function' ? value.name || 'anonymous' : String(value)} (this very function)`
    );
  }

  statelessActivations(type: TypeInfo): Map<string, Activation> {
    return this.#stateless[type.index] as Map<string, Activation>;
  }

  nextPermit(): number {
    return this.workerId * 2 ** 32 + (this.#permits++ >>> 0);
  }

  protected targetFor(type: TypeInfo, key: string, home: CallingActivation | undefined): Target {
    return new Target(this.caller, type, key, home);
  }

  protected override callChanged(call: number): void {
    this.watched.get(call)?.callChanged();
  }

  override notify(to: number, kind: number, id: number, value: unknown, root?: string): void {
    super.notify(to, kind, id, value, root);
    if (kind !== ITEM) this.relay?.flushSoon();
  }

  /** Always gets through: by postMessage if the region has no room, and behind any earlier notice. */
  reply(call: number, kind: number, encoded: Encoded): void {
    const { core, transport } = this;
    const to = core.callerOf(call);
    const isBulky = this.messenger.goesOutOfBand(encoded);
    if (transport.isBackedUp(to)) {
      const fits = !isBulky && encoded.length <= SMALLEST_PAYLOAD;
      const packet = keep(fits ? encoded : this.messenger.pushOutOfBand(to, encoded));
      transport.postLater(to, () => core.reply(call, kind, fits ? 0 : OUT_OF_BAND, packet));
    } else if (isBulky || !core.reply(call, kind, 0, encoded)) {
      core.reply(call, kind, OUT_OF_BAND, this.messenger.pushOutOfBand(to, encoded));
    }
    this.wake();
  }

  report(diagnostic: Diagnostic, subject?: string): void {
    const note = this.core.isFenced()
      ? undefined
      : this.#throttle.pass(this.platform.timers.now(), diagnostic.kind, subject);
    if (note === undefined) return;
    const plain = { kind: diagnostic.kind, message: diagnostic.message + note, grains: diagnostic.grains };
    let encoded: Encoded | undefined;
    try {
      encoded = encode({ ...diagnostic, ...plain }, 'diagnostic', this.errors);
    } catch {}
    if (!encoded || encoded.foreign)
      encoded = encode({ ...plain, message: plain.message.slice(0, 10_000) }, '', {});
    post(this.page, 'diagnostic', [keep(encoded).bytes, subject]);
  }

  override forget(lostWorkerId: number): void {
    super.forget(lostWorkerId);
    for (const request of this.watched.values()) request.stream?.refresh();
  }

  stop(stage: 'draining' | 'deactivating'): void {
    this.stage = stage;
    if (stage === 'draining') return;
    for (const activation of this.activations.values()) {
      if (activation.phase <= ACTIVE) activation.leaving = 'stopped';
      activation.wake();
    }
  }
}
