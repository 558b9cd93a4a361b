import {
  GrainmillError,
  ResourceManager,
  type Runtime,
  type SchedulerProxy,
  type Snapshot,
  start,
  type TraceEvent,
} from 'grainmill';
import { showFailure } from '../ui/dom.js';
import { Emitter } from '../ui/emitter.js';
import type app from '../workloads/grains.js';
import { CustomScheduler, type Happening } from './custom-scheduler.js';
import type { Settings } from './settings.js';

export const SAMPLE_MS = 100;
/** A flock's step is short, so one that has waited this long is worth moving to an idle worker. */
const INTERACTIVE_QUANTUM_MS = 0.25;

export type MillRuntime = Runtime<typeof app>;

/** Calls that a change of settings cuts short are no failure. */
export function unlessStopped(error: unknown): void {
  if (!(error instanceof GrainmillError && error.code === 'STOPPED')) showFailure(error);
}

/** The runtime that the first three views share. It is watched only while it is running. */
export class Mill {
  readonly started = new Emitter<[MillRuntime]>();
  readonly toggled = new Emitter();
  readonly traced = new Emitter<[TraceEvent[]]>();
  readonly sampled = new Emitter<[Snapshot]>();
  readonly dealt = new Emitter<[Happening, scheduler: string, hardwareThread: number]>();
  readonly custom = new CustomScheduler((happening, thread) => this.dealt.emit(happening, 'custom', thread));
  runtime: MillRuntime | undefined;
  #customProxy: SchedulerProxy | undefined;
  #isRunning = false;
  #unwatch: (() => void) | undefined;
  #restarts = Promise.resolve();

  get isRunning(): boolean {
    return this.#isRunning;
  }

  set isRunning(isRunning: boolean) {
    if (isRunning === this.#isRunning) return;
    this.#isRunning = isRunning;
    this.#watch();
    this.toggled.emit();
  }

  /** Policies and the thread count are read once, so new ones need a new runtime. */
  restart(settings: Settings): void {
    this.#restarts = this.#restarts.then(() => this.#replace(settings)).catch(showFailure);
  }

  async #replace({ hardwareThreads, schedulers }: Settings): Promise<void> {
    const old = this.runtime;
    this.runtime = undefined;
    this.#watch();
    await old?.stop({ graceMs: 0 });
    this.#customProxy?.shutdown();
    this.custom.roots.clear();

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
    this.#watch();
    this.started.emit(runtime);
    this.sampled.emit(snapshot);
  }

  #watch(): void {
    this.#unwatch?.();
    this.#unwatch = undefined;
    const { runtime } = this;
    if (!runtime || !this.#isRunning) return;

    let isWatching = true;
    const endTrace = runtime.trace((events) => {
      if (isWatching) this.#receive(events);
    });
    const sample = async () => {
      const snapshot = await runtime.inspect();
      if (isWatching) this.sampled.emit(snapshot);
    };
    const timer = setInterval(() => sample().catch(unlessStopped), SAMPLE_MS);
    this.#unwatch = () => {
      isWatching = false;
      clearInterval(timer);
      void endTrace();
    };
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
  }
}
