// How requests run differently on a server: each keeps its context across every `await`, and none is taken for a
// reader on a client's word.

import type { IncomingCall } from '../../activation/mailbox.js';
import type { Awaiting, Request } from '../../activation/request.js';
import { RequestRunner } from '../../activation/request-runner.js';
import { GrainmillError } from '../../base/error.js';
import type { Turn } from '../../calls/calling-activation.js';
import type { RequestContext } from '../../calls/types.js';
import { STAMP } from '../../live/reading.js';
import type { AsyncContext } from '../../platform/ambient.js';
import { type Access, ORDINARY, READ_ONLY } from '../../protocol/manifest.js';

export class ServerRunner extends RequestRunner {
  /** A request has run that may have changed the grain's memory. */
  hasWritten = false;

  /**
   * Any method can be run as a live value, which in a browser makes it a reader. A client could so have a method that
   * writes interleave with itself, or a transaction run as none.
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

    override get current(): Awaiting | undefined {
      const request = this.#request;
      return request.method ? (request as Awaiting) : super.current;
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
