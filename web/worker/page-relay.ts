import type { Activation } from '../activation/activation.js';
import { PageView } from '../core/index.js';
import type { Batch } from '../protocol/batch.js';
import { type Boot, PAGE_ID, post, type RegionReport } from '../protocol/control.js';
import type { MethodInfo } from '../protocol/manifest.js';
import { TraceReader } from '../trace/reader.js';
import { Relay } from '../transport/relay.js';
import { SharedTransport } from '../transport/shared-transport.js';
import type { WorkerServices } from './services.js';

/** A method with a turn this long is not trusted to keep finished replies waiting. */
const SLOW_MS = 1;
/** It is trusted again after this many quick turns. */
const PROBATION_TURNS = 64;
/** Or after this many, if it had long been quick: the pause was probably the machine's, and small batches stay small. */
const SHORT_PROBATION_TURNS = 2;
/** A batch this old may have cancellations queued behind it. */
const STALE_MS = 2;
/** No more notices than this stand before a reply. */
const MOST_UNREAD = 1024;
/** A turn cannot hear that the page has read them, so past that it may send this many in a millisecond. */
const TRICKLE = 8;

/** Where the page is not isolated, the one worker also does the page's part in the region. */
export class PageRelay {
  readonly #worker: WorkerServices;
  readonly #view: PageView;
  readonly #relay: Relay;
  readonly #trace: TraceReader;
  /** By method: its quick turns in a row, and how many it needs to be trusted. */
  readonly #records = new WeakMap<MethodInfo, { quick: number; needed: number }>();
  readonly #changes = new Map<string, boolean>();
  #flushedAt = 0;
  #trickle = 0;

  constructor(worker: WorkerServices, { module, workerId }: Boot, memory: WebAssembly.Memory) {
    const view = new PageView(module, memory, PAGE_ID, worker.platform.engine);
    view.openThread(PAGE_ID);
    view.openThread(workerId);
    view.openProcessor(0, 0, false);
    view.assign(0, workerId);
    const transport = new SharedTransport(worker.platform, view, false);
    transport.outboxes.onRetry = () => worker.wake();
    this.#worker = worker;
    this.#view = view;
    this.#trace = new TraceReader(view);
    this.#relay = new Relay(transport, worker.types, worker.messenger.outOfBand, (batch, transfers) =>
      post(worker.platform.page, 'replies', batch, transfers),
    );
  }

  /** False if it is so old that cancellations may be queued behind it. */
  accept(batch: Batch, sentAt: number): boolean {
    this.#relay.accept(batch);
    return this.#worker.platform.wallClock() - sentAt <= STALE_MS;
  }

  hasCredit(to: number): boolean {
    return to !== PAGE_ID || this.#relay.unread < MOST_UNREAD || this.#trickle-- > 0;
  }

  noteActive({ label, behaviour }: Activation, isActive: boolean): void {
    if (behaviour.grainClass) this.#changes.set(label, isActive);
  }

  #post(): void {
    if (this.#changes.size > 0) post(this.#worker.platform.page, 'activations', new Map(this.#changes));
    this.#changes.clear();
    this.#relay.flush();
  }

  flush(): void {
    this.#post();
    this.#view.reclaim();
    if (!this.#worker.core.isTracing()) return;
    const { records, dropped } = this.#trace.read([this.#worker.workerId], Infinity);
    if (records.length + dropped > 0) post(this.#worker.platform.page, 'traced', [records, dropped]);
  }

  /** A callback should reach the page while the turn that calls it still runs. */
  flushSoon(): void {
    const now = this.#worker.platform.pacing.now();
    if (now - this.#flushedAt < SLOW_MS) return;
    this.#flushedAt = now;
    this.#trickle = TRICKLE;
    this.#post();
  }

  beforeTurn(method: MethodInfo): void {
    const record = this.#records.get(method);
    if (!record || record.quick < record.needed) this.#post();
  }

  afterTurn(method: MethodInfo, durationMs: number): void {
    const record = this.#records.get(method);
    if (durationMs > SLOW_MS) {
      const needed = record && record.quick > PROBATION_TURNS ? SHORT_PROBATION_TURNS : PROBATION_TURNS;
      this.#records.set(method, { quick: 0, needed });
    } else if (!record) {
      this.#records.set(method, { quick: 1, needed: 1 });
    } else if (record.quick <= PROBATION_TURNS) {
      record.quick++;
    }
  }

  setTracing(tracing: boolean): void {
    this.flush();
    this.#view.setTracing(tracing);
  }

  inspect(): RegionReport {
    this.flush();
    const view = this.#view;
    return { usedBytes: view.usedBytes(), totals: view.counters(0), activations: view.residents(0) };
  }
}
