import { callMethod } from '../activation/invoke.js';
import type { IncomingCall } from '../activation/mailbox.js';
import { type Scope, unlisted } from '../activation/request.js';
import type { Chain } from '../calls/call-chain.js';
import { naming } from '../calls/call-errors.js';
import { asTurn } from '../calls/calling-activation.js';
import { referenceExporter } from '../calls/reference.js';
import { decode, type Encoded, encode, type Importer } from '../codec/index.js';
import { RESULT, THROWN } from '../core/index.js';
import { type Envelope, FUNCTION, OBSERVER, REFERENCE, SIGNAL, type Token } from '../protocol/envelope.js';
import { CALLBACK, ENVELOPED, ITEM, RECEIPT, STARTED } from '../protocol/header.js';
import { type Access, type MethodInfo, ORDINARY, type TypeInfo } from '../protocol/manifest.js';
import { type Contents, contentsOf } from '../transport/out-of-band.js';
import type { WorkerServices } from './services.js';
import { refreshOnRead } from './signal-argument.js';

/** What a call knows of the mailbox that it is in. */
interface Source {
  readonly worker: WorkerServices;
  readonly type: TypeInfo;
  readonly key: string;
  readonly entry: number;
}

/** A call's block in the region, from the mailbox to its reply. */
export class RegionCall implements IncomingCall, Importer {
  readonly method: MethodInfo;
  access: Access = ORDINARY;
  place = 0;
  awaits = 0;
  turns = 0;
  readonly #source: Source;
  readonly #block: number;
  readonly #envelope: Envelope | undefined;
  /** Arguments that have come out of band, or why they have not. */
  #payload: Contents | { error: unknown } | undefined;
  #scope: Scope | undefined;
  #isAnswered = false;
  #links: { controllers: AbortController[]; latestAbort: number; onChange?: () => void } | undefined;

  constructor(source: Source, block: number) {
    const { worker, type } = source;
    const { core } = worker;
    this.#source = source;
    this.#block = block;
    if (core.flagsOf(block) & ENVELOPED)
      this.#envelope = decode(core, core.payloadOf(block), worker.codec) as Envelope;
    this.method = type.methods[core.methodOf(block)] ?? unlisted(this.#envelope?.name ?? '', type.access);
  }

  get kind(): 'call' {
    return 'call';
  }

  get isUse(): boolean {
    return true;
  }

  get sender(): number {
    return this.#source.worker.core.senderOf(this.#block);
  }

  get chain(): Chain | undefined {
    return this.#envelope?.chain;
  }

  get hasArguments(): boolean {
    return this.#envelope?.payloadId === undefined || this.#payload !== undefined;
  }

  get isCancelled(): boolean {
    const { core, messenger } = this.#source.worker;
    return core.isCancelled(this.#block) || messenger.outOfBand.isLost(core.callerOf(this.#block));
  }

  get consumed(): number {
    return this.#source.worker.core.consumedOf(this.#block);
  }

  take(): boolean {
    return this.#source.worker.core.start(this.#source.entry, this.#block);
  }

  fetch(onArrival: () => void): void {
    const { outOfBand } = this.#source.worker.messenger;
    const payloadId = this.#envelope?.payloadId as number;
    const open = () => {
      try {
        this.#payload = outOfBand.open(payloadId);
      } catch (error) {
        this.#payload = { error };
      }
      if (!this.#isAnswered) onArrival();
    };
    if (outOfBand.fetch(payloadId, open)) open();
  }

  /** Throws if they did not arrive. */
  #readArguments(importer: Importer): unknown[] {
    const { core, codec } = this.#source.worker;
    const envelope = this.#envelope;
    if (!envelope) return decode(core, core.payloadOf(this.#block), codec, importer) as unknown[];
    const contents = envelope.body
      ? contentsOf(envelope.body)
      : (this.#payload as Contents | { error: unknown });
    if ('error' in contents) throw contents.error;
    return decode(contents, 0, codec, importer, contents.foreign) as unknown[];
  }

  previewArguments(scope: Scope): unknown[] {
    return this.#readArguments({
      importValue(token) {
        const [kind] = token as Token;
        if (kind === REFERENCE) return scope.host.importReference(token, scope);
        return kind === SIGNAL ? new AbortController().signal : () => {};
      },
    });
  }

  perform(scope: Scope): unknown {
    this.#scope = scope;
    if (this.chain) scope.chains.serve(this.chain, 1);
    const args = this.#readArguments(this);
    this.#payload = undefined;
    if (this.#links) this.#readAborts();
    this.#source.worker.checkNotFenced();
    return callMethod(scope, this.method, args);
  }

  noteSuspended(): void {
    const { core } = this.#source.worker;
    core.truncate(this.#block);
    if (core.flagsOf(this.#block) & RECEIPT) this.#notify(STARTED, undefined, '');
  }

  importValue(value: unknown): unknown {
    const { worker } = this.#source;
    const scope = this.#scope as Scope;
    const token = value as Token;
    if (token[0] === REFERENCE) return worker.importReference(token, scope);
    if (token[0] === OBSERVER) return worker.observers.import(token, scope);
    if (token[0] === FUNCTION)
      return (...args: unknown[]) => this.#notify(CALLBACK, [...args, token[1]], 'arguments');

    const controller = new AbortController();
    if (token[2]) {
      controller.abort((decode(contentsOf(token[2]), 0, worker.codec, this) as unknown[])[1]);
      return controller.signal;
    }
    this.#link().controllers[token[1]] = controller;
    return refreshOnRead(controller.signal, () => this.#readAborts());
  }

  #link() {
    this.#links ??= { controllers: [], latestAbort: 0 };
    const links = this.#links;
    this.#source.worker.watched.set(this.#block, () => {
      if (links.controllers.length > 0) asTurn(this.#scope, () => this.#readAborts());
      links.onChange?.();
    });
    return links;
  }

  watch(onChange: () => void): void {
    this.#link().onChange = onChange;
  }

  #readAborts(): void {
    const links = this.#links;
    if (this.#isAnswered || !links) return;
    const { core, codec } = this.#source.worker;
    const seen = links.latestAbort;
    let message = core.latestAbort(this.#block);
    links.latestAbort = message;
    for (; message !== 0 && message !== seen && !this.#isAnswered; message = core.earlierAbort(message)) {
      const [index, reason] = decode(core, core.payloadOf(message), codec, this) as [number, unknown];
      links.controllers[index]?.abort(reason);
    }
  }

  abortSignals(): void {
    this.#readAborts();
    for (const controller of this.#links?.controllers ?? []) controller?.abort();
  }

  /** To the caller, ahead of the reply. Nothing is sent after it. Throws NOT_COPYABLE. */
  #notify(kind: number, value: unknown, root: string): void {
    const { worker } = this.#source;
    if (!this.#isAnswered)
      worker.notify(
        worker.core.callerOf(this.#block),
        kind,
        worker.core.idOf(this.#block),
        value,
        this.#source,
        root,
      );
  }

  sendItem(item: unknown): void {
    this.#notify(ITEM, item, 'item');
  }

  settle(scope: Scope, hasFailed: boolean, value: unknown): void {
    if (this.chain) scope.chains.serve(this.chain, -1);
    this.#answer(hasFailed ? THROWN : RESULT, value);
  }

  refuse(error: unknown): void {
    this.#answer(THROWN, error);
  }

  #answer(kind: number, value: unknown): void {
    const { worker, type, key } = this.#source;
    let encoded: Encoded;
    let outcome = kind;
    try {
      encoded = encode(value, kind === RESULT ? 'result' : 'error', worker.codec, referenceExporter);
    } catch (error) {
      const label = `${type.name}/${key}.${this.method.name}`;
      const copyable = error instanceof Error ? naming(label, error) : new Error(`${label}: a getter threw.`);
      outcome = THROWN;
      encoded = encode(copyable, 'error', worker.codec, referenceExporter);
    }
    this.#isAnswered = true;
    if (this.#links) worker.watched.delete(this.#block);
    worker.reply(this.#block, outcome, encoded, this.#source);
  }
}
