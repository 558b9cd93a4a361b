import { Throttle } from '../../base/throttle.js';
import { Backlog } from '../../calls/backlog.js';
import { Endpoint } from '../../calls/endpoint.js';
import { Target } from '../../calls/reference.js';
import type { OutgoingFilters } from '../../calls/thread.js';
import type { Transport } from '../../calls/transport.js';
import { decodeCopy } from '../../codec/index.js';
import { EventLoop, NOTHING, type Progress, RESUMED, WORKED, type Work } from '../../platform/event-loop.js';
import type { Diagnostic, Pulse, Wait } from '../../protocol/diagnostic.js';
import { PAGE_ID } from '../../protocol/header.js';
import { type Manifest, numberTypes, type TypeInfo } from '../../protocol/manifest.js';
import type { Settings, StopStage } from '../../protocol/settings.js';
import type { ResourceManager } from '../../resource-manager/index.js';
import { listen, post, type Region } from '../control.js';
import type { PagePlatform } from '../platform.js';
import type { RuntimeOptions } from '../types.js';
import { findCycles } from './cycles.js';
import type { PoolWorker } from './pool-worker.js';
import { startFailed } from './start-errors.js';
import { Tracing } from './tracing.js';

/** With the step that may be under way when it ends, this stays within 4 ms. */
const SLICE_MS = 3;
const MOST_FOR_LISTENER = 100;
const MOST_FOR_CONSOLE = 5;
const MOST_NAMED = 10;
/** A worker that lived no longer than this makes the wait for the next one longer. */
const QUICK_LOSS_MS = 1000;

/** What `start` has found out by the time it can make a cluster. */
export interface RuntimeSetup {
  platform: PagePlatform;
  options: RuntimeOptions;
  settings: Settings;
  manifest: Manifest;
  manager: ResourceManager;
  outgoingFilters: OutgoingFilters | undefined;
}

export const nameGrains = (grains: string[]) =>
  grains.slice(0, MOST_NAMED).join(', ') +
  (grains.length > MOST_NAMED ? ` and ${grains.length - MOST_NAMED} more` : '');

/** The page's end of a runtime: its calls, and what it hears from its workers. */
export class PageEndpoint extends Endpoint implements Work {
  declare readonly platform: PagePlatform;
  readonly setup: RuntimeSetup;
  readonly loop: EventLoop;
  readonly tracing: Tracing;
  /** The workers that have been sent `boot`, and are not lost. */
  readonly workers = new Set<PoolWorker>();
  stage: StopStage | undefined;
  /** Answers the workers' interrupt. True if there was one. */
  attend: () => boolean = () => false;
  /** Each is called with every worker that joins `workers`. */
  readonly onAdmit: ((worker: PoolWorker) => void)[] = [];
  readonly #onDiagnostic: RuntimeOptions['onDiagnostic'];
  readonly #throttle: Throttle;
  readonly #targets: Map<string, WeakRef<Target>>[];
  readonly #collected = new FinalizationRegistry<[TypeInfo, string]>(([{ index }, key]) => {
    if (!this.#targets[index]?.get(key)?.deref()) this.#targets[index]?.delete(key);
  });
  #latestTarget: Target | undefined;
  readonly #waits = new Map<number, Wait[]>();
  #quickLosses = 0;
  #isOutdated = false;

  constructor(setup: RuntimeSetup, transport: Transport) {
    const { errors = {}, classes, onDiagnostic } = setup.options;
    const types = numberTypes(setup.manifest, setup.settings);
    super({ ...setup, workerId: PAGE_ID, types, errors, classes, transport }, Backlog);
    this.setup = setup;
    this.loop = new EventLoop(setup.platform, this, transport, SLICE_MS);
    this.tracing = new Tracing(setup.platform, types);
    this.#onDiagnostic = onDiagnostic;
    this.#throttle = new Throttle(onDiagnostic ? MOST_FOR_LISTENER : MOST_FOR_CONSOLE);
    this.#targets = types.map(() => new Map());
  }

  get isClosed(): boolean {
    return this.ending.signal.aborted;
  }

  step(): Progress {
    const wasInterrupted = this.attend();
    if (this.transport.receive(this)) return RESUMED;
    return wasInterrupted ? WORKED : NOTHING;
  }

  pause(): void {
    this.outOfBand.hasPosted = false;
  }

  expectsMore(): boolean {
    return this.caller.awaited > 0 && !this.outOfBand.isInFlight;
  }

  expectReply(): void {
    this.loop.expect();
  }

  /** One for each grain, for as long as a reference or a call has it. */
  protected targetFor(type: TypeInfo, key: string): Target {
    if (this.#latestTarget?.type === type && this.#latestTarget.key === key) return this.#latestTarget;
    const targets = this.#targets[type.index] as Map<string, WeakRef<Target>>;
    let target = targets.get(key)?.deref();
    if (!target) {
      target = new Target(this.caller, type, key, undefined);
      targets.set(key, new WeakRef(target));
      this.#collected.register(target, [type, key]);
    }
    this.#latestTarget = target;
    return target;
  }

  report(diagnostic: Diagnostic, subject?: string): void {
    if (diagnostic.kind === 'outdated' && this.#isOutdated) return;
    this.#isOutdated ||= diagnostic.kind === 'outdated';
    const listener = this.#onDiagnostic;
    const note =
      listener && diagnostic.kind === 'worker-lost'
        ? ''
        : this.#throttle.pass(this.platform.timers.now(), diagnostic.kind, subject);
    if (note === undefined) return;
    const message = diagnostic.message + note;
    // Later, because the listener may call back in while a call or a loss is half dealt with.
    queueMicrotask(() => {
      if (listener) listener({ ...diagnostic, message });
      else console.warn('grainmill: %s', message, ...('error' in diagnostic ? [diagnostic.error] : []));
    });
  }

  /** Resolves when the worker can serve calls. `onClosed` is called if it ends by itself. */
  async boot(worker: PoolWorker, region: Region | undefined, onClosed: () => void): Promise<void> {
    if (JSON.stringify(await worker.hosted) !== JSON.stringify(this.setup.manifest))
      throw startFailed(
        'a worker hosts other grains than the first one did. If the site was updated, reload the page.',
      );
    const booted = worker.boot({ settings: { ...this.settings }, region }, onClosed);
    // Workers post payloads straight to each other, so that they need not wait for the page.
    for (const other of this.workers) {
      const [port1, port2] = this.platform.createChannel();
      post(other.port, 'connect', [worker.id, port1], [port1 as MessagePort]);
      post(worker.port, 'connect', [other.id, port2], [port2 as MessagePort]);
    }
    this.#admit(worker);
    await booted;
  }

  #admit(worker: PoolWorker): void {
    const { id, port, signal } = worker;
    this.workers.add(worker);
    this.outOfBand.connect(id, port, { signal });
    const diagnostic = ([bytes, subject]: [Uint8Array, string | undefined]) =>
      this.report(decodeCopy({ bytes }, this.codec) as Diagnostic, subject);
    const pulse = (heard: Pulse) => {
      this.caller.queues.hear(heard);
      for (const other of this.workers) if (other !== worker) post(other.port, 'pulse', heard);
    };
    listen(
      port,
      {
        diagnostic,
        pulse,
        event: (event) => this.tracing.deliver([event]),
        waits: (waits) => this.#noteWaits(id, waits),
      },
      { signal },
    );
    for (const listener of this.onAdmit) listener(worker);
    for (const lost of this.outOfBand.lost) post(port, 'forget', lost);
    if (this.stage) post(port, 'stop', this.stage);
  }

  /** Tells the other workers and the app. `why` completes "Worker 3 …". `grains` were active on it. */
  announceLoss(worker: PoolWorker, why: string, grains: string[], error?: unknown): void {
    this.workers.delete(worker);
    this.forget(worker.id);
    for (const { port } of this.workers) post(port, 'forget', worker.id);
    this.#noteWaits(worker.id, []);
    const forgotten = grains.length > 0 ? ` The memory of ${nameGrains(grains)} is gone.` : '';
    const message = `Worker ${worker.id} ${why}.${forgotten}`;
    this.report({ kind: 'worker-lost', message, grains, ...(error === undefined ? {} : { error }) });
  }

  /** Resolves when a lost worker has really ended, and a back-off is over. Rejects if the runtime ends first. */
  whenReplaceable(worker: PoolWorker): Promise<unknown> {
    const { pacing } = this.platform;
    const { signal } = this.ending;
    if (worker.isBooted && pacing.now() - worker.createdAt > QUICK_LOSS_MS) this.#quickLosses = 0;
    const [firstMs, longestMs] = worker.isBooted ? [5, 1000] : [100, 5000];
    const backOffMs = Math.min(firstMs * 2 ** this.#quickLosses++, longestMs);
    return Promise.all([worker.whenEnded(signal), pacing.sleep(backOffMs, signal)]);
  }

  setStage(stage: StopStage): void {
    this.stage = stage;
    for (const { port } of this.workers) post(port, 'stop', stage);
  }

  announceTracing(isOn: boolean): void {
    for (const { port } of this.workers) post(port, 'tracing', [isOn, this.platform.readClock()]);
  }

  #noteWaits(workerId: number, waits: Wait[]): void {
    if (waits.length > 0) this.#waits.set(workerId, waits);
    else this.#waits.delete(workerId);
    const cycles = findCycles([...this.#waits.values()].flat());
    const known = new Set(this.caller.cycles.map(({ story }) => story));
    if (cycles.length + known.size === 0) return;
    this.caller.cycles = cycles;
    for (const { port } of this.workers) post(port, 'cycles', cycles);
    for (const { grains, story } of cycles) {
      if (known.has(story)) continue;
      const message = `These calls may be waiting for each other: ${story}`;
      this.report({ kind: 'suspected-deadlock', message, grains }, [...grains].sort().join());
    }
  }
}
