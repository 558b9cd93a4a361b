// How requests run differently on a server: each keeps its context across every `await`, none is taken for a reader
// on its caller's word, and a grain leaves soon after the last.

import type { Activation } from '../../activation/activation.js';
import { IdleClock } from '../../activation/idle-clock.js';
import type { IncomingCall } from '../../activation/mailbox.js';
import type { Awaiting, Request } from '../../activation/request.js';
import { RequestRunner } from '../../activation/request-runner.js';
import { GrainmillError } from '../../base/error.js';
import type { Turn } from '../../calls/calling-activation.js';
import type { RequestContext } from '../../calls/types.js';
import { STAMP } from '../../live/reading.js';
import type { AsyncContext } from '../../platform/ambient.js';
import { type Access, ORDINARY, READ_ONLY } from '../../protocol/manifest.js';

/** An object cannot hibernate while its grain is active. So by default a grain that loses nothing by it leaves this soon. */
const EARLY_IDLE_MS = 10_000;

/** Whether its code may run again without a call. */
export const awaitsEvents = ({ timers, hasListeners }: Activation): boolean =>
  hasListeners || timers.save().length > 0;

export class ServerRunner extends RequestRunner {
  /** A request has run that may have changed the grain's memory. */
  hasWritten = false;
  #idle: IdleClock | undefined;

  /**
   * A live value's run may call any method, which in a browser makes that a reader. A client, which starts the run,
   * could so have a method that writes interleave with itself, or a transaction run as none.
   */
  override classify(call: IncomingCall): Access | undefined {
    const { method, isLive, label } = call;
    if (isLive && method.isTransaction)
      throw new GrainmillError(
        'INVALID_OPERATION',
        `${label} is a transaction, so a live value cannot run it. Call it instead.`,
      );
    const access = super.classify(call);
    return access === READ_ONLY && !method.isReadOnly && method.name !== STAMP ? ORDINARY : access;
  }

  override beginRequest(request: Request): void {
    this.hasWritten ||= !request.isReadOnly;
    super.beginRequest(request);
  }

  override endRequest(request: Request): void {
    const activation = this.activation as Activation;
    const { behaviour, type, host, isDisposed } = activation;
    super.endRequest(request);
    if (isDisposed || !type.persists || !behaviour.idlesByDefault) return;
    if (!this.#idle) {
      const leave = () => awaitsEvents(activation) || activation.leave('idle');
      this.#idle = new IdleClock(host.platform.timers, EARLY_IDLE_MS, leave);
      activation.signal.addEventListener('abort', () => this.#idle?.stop());
    }
    this.#idle.restart();
  }
}

type Current = [runner: RequestRunner, request: Partial<Awaiting>];

export function runnerClassOf(asyncContext: AsyncContext<unknown> | undefined): typeof ServerRunner {
  if (!asyncContext) return ServerRunner;
  return class extends ServerRunner {
    /** The event loop may have been woken by another activation's request, and so have inherited that. */
    get #request(): Partial<Awaiting> {
      const [runner, request] = (asyncContext.getStore() as Current | undefined) ?? [];
      return (runner === this && request) || {};
    }

    override asRequest<T>(request: Awaiting, run: (...args: unknown[]) => T, args?: unknown[]): T {
      return asyncContext.run([this, request], () => super.asRequest(request, run, args));
    }

    /** A callback belongs to the request that passed it, and an observer to none. */
    override enqueue(turn: Turn): void {
      const { during, cause } = turn;
      const request = cause && cause !== this ? cause : {};
      super.enqueue({ during, cause, run: () => asyncContext.run([this, request], () => turn.run()) });
    }

    override get onStack(): Awaiting | undefined {
      const request = this.#request;
      return request.method ? (request as Awaiting) : super.onStack;
    }

    override get context(): RequestContext | undefined {
      return this.#request.context;
    }

    override readContext(): RequestContext {
      const request = this.#request;
      request.context ??= {};
      return request.context;
    }
  };
}
