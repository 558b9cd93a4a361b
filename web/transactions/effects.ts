// What a grain sends in a transaction cannot be called back. So it waits here, and leaves after the commit or never.

import type { Activation } from '../activation/activation.js';
import { GrainmillError } from '../base/error.js';
import type { Call } from '../calls/call.js';
import type { Caller } from '../calls/caller.js';
import type { Deferring } from '../calls/calling-activation.js';
import { referenceExporter } from '../calls/reference.js';
import { keep } from '../calls/transport.js';
import { decodeCopy, type Encoded, encode, toCopy, transfer } from '../codec/index.js';

type Effect = [effect: () => void, otherwise: (() => void) | undefined];

/** It is no real promise, since that would count as a failure even where nobody awaits it. */
function unanswerable(label: string): Promise<unknown> {
  const message = `${label} awaited a callback in a transaction, but callbacks run only after the commit. Call it without await.`;
  const rejected = () => Promise.reject(new GrainmillError('INVALID_OPERATION', message));
  return {
    // biome-ignore lint/suspicious/noThenProperty: a real promise cannot tell that it is awaited
    then: (onValue, onError) => rejected().then(onValue, onError),
    catch: (onError) => rejected().catch(onError),
    finally: (onEnd) => rejected().finally(onEnd),
    [Symbol.toStringTag]: 'Promise',
  };
}

export class Effects implements Deferring {
  readonly #activation: Activation;
  readonly #caller: Caller;
  #waiting: Effect[] = [];
  /** Undefined until the outcome. */
  #end: { isCommitted: boolean; error: unknown } | undefined;

  constructor(activation: Activation, caller: Caller) {
    this.#activation = activation;
    this.#caller = caller;
  }

  get areWaiting(): boolean {
    return this.#waiting.length > 0;
  }

  defer(effect: () => void, otherwise?: () => void): void {
    if (!this.#end) this.#waiting.push([effect, otherwise]);
    else (this.#end.isCommitted ? effect : otherwise)?.();
  }

  deferCall(callback: (...args: unknown[]) => unknown, args: unknown[]): Promise<unknown> {
    const { host, sender, label } = this.#activation;
    const encoded = encode(args, 'arguments', host.codec, referenceExporter);
    const { transfers } = encoded;
    const copy = toCopy(encoded);
    this.defer(() => {
      const importValue = (token: unknown) => host.importReference(token, sender);
      const copies = decodeCopy(copy, host.codec, { importValue }) as unknown[];
      const holder = copies.find((each) => each === Object(each));
      if (transfers && holder) transfer(holder, transfers);
      callback(...copies);
    });
    return unanswerable(label);
  }

  /** For a call that does not join. If it is never sent, only code that awaits it hears of that. */
  deferSend(call: Call, encoded: Encoded): void {
    const caller = this.#caller;
    const kept = { ...encoded, ...keep(encoded) };
    this.defer(
      () => caller.resume(call, kept, caller.lines),
      () => caller.settle(call, !call.options?.oneWay, this.#end?.error),
    );
  }

  end(isCommitted: boolean, error: unknown): void {
    const { host, label } = this.#activation;
    this.#end = { isCommitted, error };
    for (const [effect, otherwise] of this.#waiting.splice(0)) {
      try {
        this.defer(effect, otherwise);
      } catch (failure) {
        host.reportError(
          `Something that ${label} had sent in a transaction could not leave`,
          [label],
          failure,
        );
      }
    }
  }
}
