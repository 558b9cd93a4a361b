// From one runtime to the next, under a dev server. The old workers hand back the page's calls that have not
// started, and post their grains' state as they deactivate. New calls wait meanwhile. Then all go on in order.

import type { Call } from '../calls/call.js';
import { NOT_STARTED } from '../calls/call-errors.js';
import { Caller } from '../calls/caller.js';
import { whenOpen } from '../calls/filters/when-open.js';
import { partsOf, referenceExporter, type SendOptions, type Target } from '../calls/reference.js';
import { decodeCopy, encode, type Importer, toCopy, transfer } from '../codec/index.js';
import { type CarriedState, listen, post } from '../hosts/control.js';
import type { createRuntime } from '../hosts/page/runtime.js';
import type { Unsaved } from '../hosts/page/unsaved.js';
import type { PageEndpoint } from '../hosts/pool/page-endpoint.js';
import type { PoolWorker } from '../hosts/pool/pool-worker.js';
import type { HostedApp, Runtime } from '../hosts/types.js';
import { FUNCTION, OBSERVER, REFERENCE, type Token } from '../protocol/envelope.js';
import { DROPPED } from '../protocol/header.js';
import { type MethodInfo, methodOf, TASKS } from '../protocol/manifest.js';

/** For the calls that are running in the old workers. */
const GRACE_MS = 2000;

export interface Generation {
  runtime: Runtime<HostedApp>;
  endpoint: PageEndpoint;
  unsaved: Unsaved;
  map: ReturnType<typeof createRuntime>['map'];
}

/** Copies the arguments of a call that must wait, as sending it at once would have. */
function copyArguments(args: unknown[], { codec }: PageEndpoint): unknown[] {
  const kept: object[] = [];
  const isKept = (value: object) =>
    typeof value === 'function' || value instanceof AbortSignal || referenceExporter.exportValue(value);
  const encoded = encode(args, 'arguments', codec, {
    exportValue: (value) => (isKept(value) ? kept.push(value) : undefined),
  });
  const importValue = (token: unknown) => kept[(token as number) - 1];
  const copy = decodeCopy(toCopy(encoded), codec, { importValue }) as unknown[];
  return encoded.transfers ? transfer(copy, encoded.transfers) : copy;
}

const isLive = (call: Call) => call.extras?.envelope?.digest !== undefined;

/** What a swap sends when it ends: the calls that were handed back, and those that were made meanwhile. */
type Waiting = Record<'returned' | 'fresh', (() => void)[]>;

/** Takes calls through references of any generation to the current one. */
export class Switchboard {
  current: Generation;
  /** By label, until the grain is activated again. */
  readonly carried = new Map<string, CarriedState | undefined>();
  #waiting: Waiting | undefined;

  constructor(first: Generation) {
    this.current = first;
  }

  get isSwapping(): boolean {
    return this.#waiting !== undefined;
  }

  /** `way` is 'send' for a call that has been through the filters. */
  #forward(
    way: 'call' | 'send',
    { type, key }: Target,
    { name }: MethodInfo,
    args: unknown[],
    options: SendOptions | undefined,
  ): unknown {
    const { endpoint } = this.current;
    try {
      const target =
        type.name === TASKS
          ? endpoint.tasksOf(key)
          : partsOf('', endpoint.reference(type.name, key, undefined))[0];
      const method = methodOf(target.type, name);
      // Each runtime has its own count of clears.
      return endpoint.caller[way](target, method, args, options && { ...options, clears: undefined });
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #later(list: keyof Waiting, send: () => unknown): Promise<unknown> {
    return new Promise((resolve) => this.#waiting?.[list].push(() => resolve(send())) ?? resolve(send()));
  }

  #redirect({ endpoint }: Generation, way: 'call' | 'send'): void {
    endpoint.caller[way] = (target, method, args, options) => {
      if (!this.#waiting) return this.#forward(way, target, method, args, options);
      let copy = args;
      try {
        copy = copyArguments(args, endpoint);
      } catch {
        // The call itself says what is wrong with them.
      }
      const answer = this.#later('fresh', () => this.#forward(way, target, method, copy, options));
      if (options?.oneWay && !options.isAwaited) return undefined;
      return method.isStream && !options?.oneWay
        ? whenOpen(
            answer,
            target.label,
            () => void answer.then((stream) => (stream as AsyncGenerator).return(undefined)),
          )
        : answer;
    };
  }

  /** A call that was handed back has its arguments as its reply. */
  #catchReturned({ endpoint }: Generation): void {
    const { caller, observers, codec } = endpoint;
    caller.receiveReply = (kind, id, flags, source, offset) => {
      const call = caller.sent.get(id);
      const isReturned = call && kind === DROPPED && !call.isSettled && !isLive(call);
      if (isReturned) {
        const importer: Importer = {
          importValue(value) {
            const token = value as Token;
            if (token[0] === REFERENCE) return endpoint.importReference(token, undefined);
            if (token[0] === OBSERVER) return observers.ownedAs(token[2]);
            if (token[0] === FUNCTION) return call.extras?.callbacks[token[1]];
            return call.extras?.signals[token[1]] ?? AbortSignal.abort();
          },
        };
        const context = call.extras?.envelope?.context;
        const options = {
          signal: call.options?.signal,
          timeoutMs: call.options?.timeoutMs,
          isBatch: call.options?.isBatch,
          wholeContext: context && (decodeCopy({ bytes: context }, codec, importer) as object),
        };
        this.#resend(caller, call, endpoint.read(flags, source, offset, importer) as unknown[], options);
      }
      Caller.prototype.receiveReply.call(caller, kind, id, flags, source, offset);
    };
    // STOPPED would end a live value for good.
    caller.abandonAll = () => {
      for (const call of caller.sent.values()) if (isLive(call)) caller.abandon(call, NOT_STARTED);
      // Those that are still in a filter go on to the next workers.
      caller.filtered.clear();
      Caller.prototype.abandonAll.call(caller);
    };
  }

  #resend(caller: Caller, call: Call, args: unknown[], options: SendOptions): void {
    const { resolve, reject } = call;
    call.resolve = () =>
      this.#later('returned', () => this.#forward('send', call.target, call.method, args, options)).then(
        resolve,
        reject,
      );
    caller.settle(call, false, undefined);
  }

  async swap(next: Generation): Promise<void> {
    const old = this.current;
    const waiting: Waiting = { returned: [], fresh: [] };
    this.#waiting = waiting;
    next.unsaved.count = old.unsaved.count;
    this.#redirect(old, 'call');
    this.#redirect(old, 'send');
    this.#catchReturned(old);
    const retire = ({ port, signal }: PoolWorker) => {
      const carried = ([label, state]: [string, CarriedState | undefined]) => {
        this.carried.set(label, state);
        post(port, 'carried', [label, undefined]);
      };
      listen(port, { carried }, { signal });
      post(port, 'replaced', null);
    };
    old.endpoint.workers.forEach(retire);
    old.endpoint.onAdmit.push(retire);
    await old.runtime.stop({ graceMs: GRACE_MS });
    this.current = next;
    this.#waiting = undefined;
    for (const send of [...waiting.returned, ...waiting.fresh]) send();
  }
}
