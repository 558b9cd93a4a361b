import type { Exporter, Importer } from '../codec/index.js';
import type { Packet } from '../core/index.js';
import type { Cohort, Timed } from './deadlines.js';
import { encodeAbort, FUNCTION, SIGNAL, type Token } from './envelope.js';
import type { Turn } from './home.js';
import { isObserver } from './observers.js';
import type { MethodInfo } from './protocol.js';
import { referenceExporter, type Target } from './reference.js';
import { keep } from './transport.js';

/** What only some calls have. */
export class Links {
  callbacks: ((...args: unknown[]) => unknown)[] = [];
  signals: AbortSignal[] = [];
  /** Each passes on its signal's abort, if that has happened and was not passed on yet. */
  forwards: (() => void)[] = [];
  /** Run when the caller has its answer. */
  whenSettled: (() => void)[] = [];
  /** Run when the grain is done with the call, which after a timeout is later. */
  whenReturned: (() => void)[] = [];
  stream: { push(item: unknown): void; discard(): void } | undefined;
}

const ignore = () => {};

/** The caller's record of one call, from its arguments until its block has come back. */
export class Call implements Timed, Turn, Exporter, Importer {
  readonly target: Target;
  readonly method: MethodInfo;
  readonly during: MethodInfo;
  resolve: (value: unknown) => void = ignore;
  reject: (error: unknown) => void = ignore;
  /** From the transport; 0 unless the call is out. */
  ticket = 0;
  flags = 0;
  /** The bytes that the page counts for it, and while the page holds it back, its payload. */
  cost = 0;
  held: Packet | undefined;
  sequence = 0;
  isSettled = false;
  isRetaining = false;
  hasFailed = false;
  outcome: unknown;
  links: Links | undefined;
  cohort: Cohort | undefined;
  earlier: Timed | undefined;
  later: Timed | undefined;

  constructor(target: Target, method: MethodInfo) {
    this.target = target;
    this.method = method;
    this.during = target.home?.during ?? method;
  }

  get label(): string {
    return `${this.target.label}.${this.method.name}`;
  }

  link(): Links {
    this.links ??= new Links();
    return this.links;
  }

  exportValue(value: object): Token | undefined {
    const { endpoint } = this.target.caller;
    if (typeof value === 'function') {
      if (isObserver(value)) return endpoint.observers.export(value, this.target.home);
      return [FUNCTION, this.link().callbacks.push(value as () => unknown) - 1];
    }
    if (!(value instanceof AbortSignal)) return referenceExporter.exportValue(value);
    if (!value.aborted) return [SIGNAL, this.link().signals.push(value) - 1];
    return [SIGNAL, -1, keep(encodeAbort(-1, value.reason, endpoint.errors, referenceExporter)).bytes];
  }

  importValue(token: unknown): unknown {
    return this.target.caller.endpoint.importReference(token, this.target.home);
  }

  expire(timeoutMs: number): void {
    this.target.caller.expire(this, timeoutMs);
  }

  /** Resumes the code that awaits the call. */
  run(): void {
    if (this.hasFailed) this.reject(this.outcome);
    else this.resolve(this.outcome);
    if (this.isRetaining) this.target.home?.release();
  }
}
