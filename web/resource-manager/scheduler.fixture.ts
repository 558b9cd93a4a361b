import { afterEach, beforeEach, vi } from 'vitest';
import { FALL_TICKS, TICK_MS } from './demand.js';
import {
  getSchedulerId,
  type ManagedScheduler,
  ResourceManager,
  type SchedulerPolicy,
  type SchedulerProxy,
  type SchedulerStatistics,
  type VirtualProcessorRoot,
} from './index.js';

export type Roots = readonly VirtualProcessorRoot[];

export const FALL_MS = FALL_TICKS * TICK_MS;

export function installFakeClock(): void {
  beforeEach(() => {
    vi.useFakeTimers();
  });
  afterEach(() => {
    vi.useRealTimers();
    vi.restoreAllMocks();
    vi.unstubAllGlobals();
  });
}

/** Lets microtasks run, and then `ms` of fake time pass. */
export const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);

export const policy = (min: number, max: number, factor = 1): Partial<SchedulerPolicy> => ({
  minConcurrency: min,
  maxConcurrency: max,
  targetOversubscriptionFactor: factor,
});

export const threadsOf = (roots: Roots) => roots.map((root) => root.hardwareThread).sort((a, b) => a - b);

export function nth<T>(items: readonly T[], index: number): T {
  const item = items.at(index);
  if (item === undefined) throw new Error(`Expected an item at ${index}, but there are ${items.length}.`);
  return item;
}

/** Records what it is told, and does only what a test makes it do. */
export class TestScheduler implements ManagedScheduler {
  readonly id = getSchedulerId();
  readonly policy: Partial<SchedulerPolicy>;
  readonly proxy: SchedulerProxy;
  readonly held = new Set<VirtualProcessorRoot>();
  readonly recalled = new Set<VirtualProcessorRoot>();
  readonly events: [kind: 'add' | 'remove' | 'busy' | 'idle', roots: Roots][] = [];
  returnsAtOnce = true;
  report: SchedulerStatistics = { tasksArrived: 0, tasksCompleted: 0, tasksEnqueued: 0 };
  readings = 0;
  onAdd?: (roots: Roots) => void;
  onRemove?: (roots: Roots) => void;
  onStatistics?: () => void;

  constructor(manager: ResourceManager, policy: Partial<SchedulerPolicy> = {}) {
    this.policy = policy;
    this.proxy = manager.registerScheduler(this);
  }

  get owned(): Roots {
    return [...this.held].filter((root) => !root.borrowed && !this.recalled.has(root));
  }
  get loans(): Roots {
    return [...this.held].filter((root) => root.borrowed && !this.recalled.has(root));
  }
  /** Empties the record, and returns it as kinds with hardware threads. */
  takeEvents() {
    return this.events.splice(0).map(([kind, roots]) => [kind, threadsOf(roots)]);
  }
  giveBack(roots: Iterable<VirtualProcessorRoot>): void {
    for (const root of [...roots]) {
      this.held.delete(root);
      this.recalled.delete(root);
      root.remove();
    }
  }
  /** Activates every owned root, and reports `waiting` tasks besides. */
  saturate(waiting: number): void {
    for (const root of this.owned) root.activate();
    this.report.tasksEnqueued = waiting;
    this.proxy.notifyDemandChanged();
  }
  rest(): void {
    for (const root of this.held) root.deactivate();
    this.report.tasksEnqueued = 0;
  }

  getId() {
    return this.id;
  }
  getPolicy() {
    return this.policy;
  }
  addVirtualProcessors(roots: Roots): void {
    this.events.push(['add', roots]);
    for (const root of roots) this.held.add(root);
    this.onAdd?.(roots);
  }
  removeVirtualProcessors(roots: Roots): void {
    this.events.push(['remove', roots]);
    for (const root of roots) this.recalled.add(root);
    this.onRemove?.(roots);
    if (this.returnsAtOnce) this.giveBack(roots);
  }
  notifyResourcesExternallyBusy(roots: Roots): void {
    this.events.push(['busy', roots]);
  }
  notifyResourcesExternallyIdle(roots: Roots): void {
    this.events.push(['idle', roots]);
  }
  statistics(): SchedulerStatistics {
    this.readings++;
    this.onStatistics?.();
    return this.report;
  }
}

export function arrive(manager: ResourceManager, policy: Partial<SchedulerPolicy> = {}): TestScheduler {
  const scheduler = new TestScheduler(manager, policy);
  scheduler.proxy.requestInitialVirtualProcessors();
  return scheduler;
}

/** Registers them all, then starts them all, as a runtime does. */
export function setUp<const P extends Partial<SchedulerPolicy>[]>(hardwareThreads: number, ...policies: P) {
  const manager = new ResourceManager({ hardwareThreads });
  const schedulers = policies.map((policy) => new TestScheduler(manager, policy));
  for (const { proxy } of schedulers) proxy.requestInitialVirtualProcessors();
  return [manager, ...schedulers] as [ResourceManager, ...{ [I in keyof P]: TestScheduler }];
}

/** What `action` throws, as `CODE: message`. */
export function thrownBy(action: () => unknown): string {
  try {
    action();
  } catch (error) {
    const { code, message } = error as { code: string; message: string };
    return `${code}: ${message}`;
  }
  return 'nothing';
}
