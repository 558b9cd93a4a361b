import { naming } from '../calls/call-errors.js';
import { STREAM_AHEAD } from '../calls/stream-reader.js';
import { RESULT, THROWN } from '../core/index.js';
import { Timer } from '../platform/timer-queue.js';
import { ITEM } from '../protocol/header.js';
import { type Access, FREE, type MethodInfo } from '../protocol/manifest.js';
import type { Job } from './activation.js';
import type { Request } from './request.js';

const HOLDING_REPORT_MS = 1000;

/** The producer's end of a stream. Each pull is a request, and so is the generator's `finally`. */
export class Stream implements Job {
  readonly access: Access;
  readonly during: MethodInfo;
  ticket = 0;
  readonly #request: Request;
  readonly #generator: AsyncGenerator;
  #state: 'pulling' | 'queued' | 'paused' | 'closing' | 'ended' = 'pulling';
  /** Once it is closing: what to answer. */
  #closure: [kind: number, value: unknown] | undefined;
  #sent = 0;
  readonly #holding: Timer;
  #sentAtCheck = 0;

  constructor(request: Request, generator: AsyncGenerator) {
    this.access = request.access;
    this.during = request.during;
    this.#request = request;
    this.#holding = new Timer(request.activation.worker.platform.timers, () => this.#checkHolding());
    this.#generator = generator;
  }

  /** The call's own admission serves for the first pull. */
  start(): void {
    const { activation, call } = this.#request;
    const extras = activation.extend();
    extras.streams = (extras.streams ?? new Set()).add(this);
    activation.worker.watched.set(call, this.#request);
    this.#pull();
    this.refresh();
  }

  /** Admitted: pulls, or closes. */
  run(): void {
    if (this.#state !== 'queued') return;
    const { activation } = this.#request;
    activation.beginRequest(this.access);
    const closure = this.#closure;
    if (!closure) {
      this.#pull();
      return;
    }
    this.#state = 'closing';
    void this.#closeGenerator().then(() => {
      this.#end(...closure);
      activation.endRequest(this.access, true);
    });
  }

  #pull(): void {
    this.#state = 'pulling';
    if (this.access !== FREE && !this.#holding.isSet) {
      this.#sentAtCheck = this.#sent;
      this.#holding.set(HOLDING_REPORT_MS);
    }
    this.#generator.next().then(
      (step) => this.#pulled(() => (step.done ? this.#end(RESULT, step.value) : this.#send(step.value))),
      (error) => this.#pulled(() => this.#end(THROWN, error)),
    );
  }

  #pulled(act: () => void): void {
    if (this.#state !== 'pulling') return;
    this.#state = 'paused';
    act();
    this.#request.activation.endRequest(this.access, true);
    this.refresh();
  }

  #send(item: unknown): void {
    try {
      this.#request.notify(ITEM, item, 'item');
      this.#sent++;
    } catch (error) {
      this.#closure = [THROWN, naming(this.#request.label, error)];
    }
  }

  /** Acts on what the consumer has done: taken items, closed the stream, or been lost. */
  refresh(): void {
    if (this.#state === 'ended') return;
    const { activation, call } = this.#request;
    const {
      core,
      messenger: { outOfBand },
    } = activation.worker;
    if (core.isCancelled(call) || outOfBand.isLost(core.callerOf(call)))
      this.#closure ??= [RESULT, undefined];
    if (this.#state === 'pulling' && this.#closure) {
      this.cut(...this.#closure);
    } else if (
      this.#state === 'paused' &&
      (this.#closure || ((this.#sent - core.consumedOf(call)) | 0) < STREAM_AHEAD)
    ) {
      this.#state = 'queued';
      activation.submit(this);
    }
  }

  /** Ends it now. A pull may wait for ever, so the grain is freed without waiting for the generator. */
  cut(kind: number, value: unknown): void {
    const state = this.#state;
    if (state === 'ended') return;
    this.#state = 'closing';
    this.#request.abortSignals();
    this.#end(kind, value);
    if (state !== 'closing') void this.#closeGenerator();
    if (state === 'pulling') this.#request.activation.endRequest(this.access, true);
  }

  async #closeGenerator(): Promise<void> {
    const { activation, label } = this.#request;
    try {
      await this.#generator.return(undefined);
    } catch (error) {
      activation.worker.reportError(`${label} threw while its stream closed`, [activation.label], error);
    }
  }

  #end(kind: number, value: unknown): void {
    if (this.#state === 'ended') return;
    this.#state = 'ended';
    this.#holding.clear();
    this.#request.activation.extras?.streams?.delete(this);
    this.#request.conclude(kind, value);
  }

  #checkHolding(): void {
    if (this.#state !== 'pulling') return;
    const { activation, label } = this.#request;
    const { worker } = activation;
    const isSamePull = this.#sent === this.#sentAtCheck;
    if (isSamePull && (activation.extras?.hasRefused || worker.core.waitingCount(activation.entry) > 0)) {
      const message =
        `The stream ${label} has waited ${HOLDING_REPORT_MS} ms for its next item, and other calls wait behind ` +
        "it. If it depends on them, declare it 'alwaysInterleave'.";
      worker.report({ kind: 'suspected-deadlock', message, grains: [activation.label] }, label);
      return;
    }
    this.#sentAtCheck = this.#sent;
    this.#holding.set(HOLDING_REPORT_MS);
  }
}
