import { type Encoded, type ErrorClasses, encode } from '../codec/index.js';
import { OwnerView, SMALLEST_PAYLOAD } from '../core/index.js';
import { GrainmillError } from '../error.js';
import { catalogOf, type TypeInfo } from '../messaging/catalog.js';
import { Endpoint } from '../messaging/endpoint.js';
import type { Home } from '../messaging/home.js';
import { type Boot, PAGE_ID, type Port, post } from '../messaging/protocol.js';
import { Pump } from '../messaging/pump.js';
import { Target } from '../messaging/reference.js';
import { SharedTransport } from '../messaging/shared-transport.js';
import { Slots } from '../messaging/slots.js';
import { Throttle } from '../messaging/throttle.js';
import { ITEM, keep, PARCELLED } from '../messaging/transport.js';
import type { Diagnostic } from '../messaging/types.js';
import { TraceRecorder } from '../trace/recorder.js';
import { ACTIVE, type Activation } from './activation.js';
import { Dispatcher } from './dispatcher.js';
import type { Behaviour, Hosted } from './hosted.js';
import { PageBridge } from './page-bridge.js';
import type { Request } from './request.js';
import { Storage } from './storage.js';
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
  readonly pump: Pump;
  readonly storage: Storage;
  readonly recorder: TraceRecorder;
  readonly waits = new WaitReporter(this);
  /** Only where the page is not isolated. */
  readonly bridge: PageBridge | undefined;
  stage: 'running' | 'draining' | 'deactivating' = 'running';
  /** The one activation that is leaving for balance. A second could pick the same idle worker. */
  balancing: Activation | undefined;
  readonly #behaviours: Behaviour[];
  readonly #names = { grains: new Map<unknown, string>(), tasks: new Map<unknown, string>() };
  readonly #stateless: Map<string, Activation>[];
  readonly #throttle = new Throttle(MOST_DIAGNOSTICS);
  #permits = 0;

  constructor(page: Port, boot: Boot, memory: WebAssembly.Memory, hosted: Hosted, errors: ErrorClasses) {
    const { workerId, settings } = boot;
    const core = new OwnerView(boot.module, memory, workerId);
    const transport = new SharedTransport(core, settings.isolated ? navigator.hardwareConcurrency || 1 : 0);
    super({ workerId, settings, types: catalogOf(hosted.manifest, settings), errors, transport });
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
    this.storage = new Storage(settings.name, () => this.checkNotCondemned());
    this.recorder = new TraceRecorder(core, performance.timeOrigin - settings.timeOrigin);
    this.dispatcher = new Dispatcher(this);
    this.pump = new Pump(this.dispatcher, transport, SLICE_MS);
    this.bridge = settings.isolated ? undefined : new PageBridge(this, boot, memory);
    transport.onRetry = () => this.kick();
    this.parcels.connect(PAGE_ID, page);
  }

  kick(): void {
    this.pump.kick();
  }

  checkNotCondemned(): void {
    if (this.core.isCondemned()) throw new GrainmillError('WORKER_LOST', 'This worker has been given up.');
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

  protected targetFor(type: TypeInfo, key: string, home: Home | undefined): Target {
    return new Target(this.caller, type, key, home);
  }

  protected override poked(call: number): void {
    this.watched.get(call)?.poke();
  }

  override notify(to: number, kind: number, id: number, value: unknown, root?: string): void {
    super.notify(to, kind, id, value, root);
    if (kind !== ITEM) this.bridge?.flushSoon();
  }

  /** Always gets through: by postMessage if the region has no room, and behind any earlier notice. */
  reply(call: number, kind: number, encoded: Encoded): void {
    const { core, transport } = this;
    const to = core.callerOf(call);
    const isBulky = this.isBulky(encoded);
    if (transport.isBackedUp(to)) {
      const fits = !isBulky && encoded.length <= SMALLEST_PAYLOAD;
      const packet = keep(fits ? encoded : this.pushParcel(to, encoded));
      transport.postLater(to, () => core.reply(call, kind, fits ? 0 : PARCELLED, packet));
    } else if (isBulky || !core.reply(call, kind, 0, encoded)) {
      core.reply(call, kind, PARCELLED, this.pushParcel(to, encoded));
    }
    this.kick();
  }

  report(diagnostic: Diagnostic, subject?: string): void {
    const note = this.core.isCondemned() ? undefined : this.#throttle.pass(diagnostic.kind, subject);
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
