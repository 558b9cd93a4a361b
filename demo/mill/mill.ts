import {
  GrainmillError,
  ResourceManager,
  type Runtime,
  type SchedulerProxy,
  type Snapshot,
  start,
  type TraceEvent,
} from 'grainmill';
import { Emitter } from '../ui/emitter.js';
import { clearFailures, showFailure } from '../ui/failure.js';
import type app from '../workloads/grains.js';
import { CustomScheduler, type Happening } from './custom-scheduler.js';
import { defaultSettings, type Settings } from './settings.js';

export const SAMPLE_MS = 100;
/** A flock's step is short, so one that has waited this long is worth moving to an idle worker. */
const INTERACTIVE_QUANTUM_MS = 0.25;

export type MillRuntime = Runtime<typeof app>;

/** Calls that a change of settings cuts short are no failure. */
export function unlessStopped(source: unknown, error: unknown): void {
  if (!(error instanceof GrainmillError && error.code === 'STOPPED')) showFailure(source, error);
}

/** The runtime that the first three views share. */
export class Mill {
  readonly started = new Emitter<[MillRuntime]>();
  /** What was seen of the old runtime says nothing of the next. */
  readonly stopped = new Emitter();
  readonly toggled = new Emitter();
  readonly traced = new Emitter<[TraceEvent[]]>();
  readonly sampled = new Emitter<[Snapshot]>();
  readonly dealt = new Emitter<[Happening, scheduler: string, hardwareThread: number]>();
  readonly custom = new CustomScheduler((happening, thread) => this.dealt.emit(happening, 'custom', thread));
  runtime: MillRuntime | undefined;
  #customProxy: SchedulerProxy | undefined;
  #isRunning = false;
  #settings = defaultSettings;
  #isStarted = false;
  #isSampleDue = false;
  #restarts = Promise.resolve();

  get isRunning(): boolean {
    return this.#isRunning;
  }

  set isRunning(isRunning: boolean) {
    if (isRunning === this.#isRunning) return;
    this.#isRunning = isRunning;
    this.#sampleSoon();
    this.toggled.emit();
  }

  set isCustomAwake(isAwake: boolean) {
    this.custom.isActive = isAwake;
    this.#sampleSoon();
  }

  /** Does nothing unless this is the first start, or the last one failed. */
  start(): void {
    if (!this.#isStarted) this.restart();
  }

  /** Policies and the thread count are read once, so new ones need a new runtime. */
  restart(settings = this.#settings): void {
    const wanted = structuredClone(settings);
    this.#settings = wanted;
    this.#isStarted = true;
    this.#restarts = this.#restarts.then(async () => {
      if (wanted !== this.#settings) return;
      try {
        await this.#stop();
        await this.#launch(wanted);
      } catch (error) {
        if (wanted === this.#settings) this.#isStarted = false;
        showFailure(this, error);
      }
    });
  }

  async #stop(): Promise<void> {
    const old = this.runtime;
    this.runtime = undefined;
    await old?.stop({ graceMs: 0 });
    this.#customProxy?.shutdown();
    this.#customProxy = undefined;
    this.custom.roots.clear();
    clearFailures();
    this.stopped.emit();
  }

  async #launch({ hardwareThreads, schedulers }: Settings): Promise<void> {
    const resourceManager = new ResourceManager({ hardwareThreads });
    this.#customProxy = resourceManager.registerScheduler(this.custom);
    this.#customProxy.requestInitialVirtualProcessors();
    const runtime = await start<typeof app>({
      worker: () => new Worker(new URL('../workloads/grains.ts', import.meta.url), { type: 'module' }),
      name: 'grainmill-demo-workloads',
      resourceManager,
      schedulers: {
        interactive: { ...schedulers.interactive, quantumMs: INTERACTIVE_QUANTUM_MS },
        batch: { ...schedulers.batch, longTurnMs: 10_000 },
      },
    });
    const snapshot = await runtime.inspect();
    for (const { name, processors } of snapshot.schedulers) {
      for (const { hardwareThread } of processors) this.dealt.emit('add', name, hardwareThread);
    }
    this.runtime = runtime;
    // Also while paused: threads still change hands, and a still picture is painted.
    runtime.trace((events) => {
      if (runtime === this.runtime) this.#receive(events);
    });
    this.started.emit(runtime);
    this.sampled.emit(snapshot);
    this.#sampleSoon();
  }

  #sampleSoon(): void {
    if (this.#isSampleDue) return;
    this.#isSampleDue = true;
    setTimeout(() => {
      this.#isSampleDue = false;
      this.#sample().catch((error) => unlessStopped(this, error));
    }, SAMPLE_MS);
  }

  /** While paused, samples follow each change and end once the workers are idle. */
  async #sample(): Promise<void> {
    const { runtime } = this;
    if (!runtime) return;
    if (this.#isRunning) this.#sampleSoon();
    const snapshot = await runtime.inspect();
    if (runtime !== this.runtime) return;
    this.sampled.emit(snapshot);
    const processors = snapshot.schedulers.flatMap((scheduler) => scheduler.processors);
    if (processors.some(({ active }) => active)) this.#sampleSoon();
  }

  #receive(events: TraceEvent[]): void {
    for (const event of events) {
      if (event.kind !== 'processor-added' && event.kind !== 'processor-removed') continue;
      this.dealt.emit(
        event.kind === 'processor-added' ? 'add' : 'remove',
        event.scheduler,
        event.hardwareThread,
      );
    }
    this.traced.emit(events);
    this.#sampleSoon();
  }
}
