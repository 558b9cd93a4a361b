import type { Platform } from '../../platform/platform.js';
import type { TypeInfo } from '../../protocol/manifest.js';
import type { VirtualProcessorRoot } from '../../resource-manager/index.js';
import type { TraceEvent, TraceRecord } from '../../trace/types.js';

type Listener = (events: TraceEvent[]) => void;

/** Turns what workers and schedulers record into events, for whoever listens. */
export class Tracing {
  readonly listeners = new Set<Listener>();
  readonly #types: readonly TypeInfo[];
  readonly #platform: Platform;

  constructor(platform: Platform, types: readonly TypeInfo[]) {
    this.#platform = platform;
    this.#types = types;
  }

  get isOn(): boolean {
    return this.listeners.size > 0;
  }

  deliver(events: TraceEvent[]): void {
    if (events.length === 0) return;
    for (const listener of [...this.listeners]) {
      try {
        listener([...events]);
      } catch (error) {
        this.#platform.reportError(error);
      }
    }
  }

  #eventOf([at, workerId, typeIndex, key, detail, method]: TraceRecord): TraceEvent {
    const type = this.#types[typeIndex] as TypeInfo;
    const grain = `${type.name}/${key}`;
    if (method === undefined)
      return { kind: 'migration', at, grain, fromWorkerId: detail, toWorkerId: workerId };
    return { kind: 'turn', at, durationMs: detail, workerId, scheduler: type.schedulerName, grain, method };
  }

  recorded(records: TraceRecord[], dropped: number): void {
    const events = records.map((record) => this.#eventOf(record)).sort((a, b) => a.at - b.at);
    if (dropped > 0) events.push({ kind: 'dropped', at: this.#platform.pacing.now(), count: dropped });
    this.deliver(events);
  }

  processor(
    kind: 'processor-added' | 'processor-removed',
    scheduler: string,
    root: VirtualProcessorRoot,
  ): void {
    if (!this.isOn) return;
    const event = {
      kind,
      at: this.#platform.pacing.now(),
      scheduler,
      processorId: root.id,
      hardwareThread: root.hardwareThread,
    };
    // Not from inside the manager's callback.
    queueMicrotask(() => this.deliver([event]));
  }
}
