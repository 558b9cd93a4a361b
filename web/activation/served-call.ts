// What a call means to the thread that serves it: its method, arguments, callbacks, signals and outcome. Where
// its bytes lie is known only to its `Delivery`, so this is the same for every kind of mailbox.

import type { Chain } from '../calls/call-chain.js';
import { madeBeforeClear, naming } from '../calls/call-errors.js';
import { CallbackUses } from '../calls/callback-outcomes.js';
import type { CallingActivation } from '../calls/calling-activation.js';
import { portableExporter, referenceExporter } from '../calls/reference.js';
import { keep } from '../calls/transport.js';
import type { RequestContext } from '../calls/types.js';
import { type Copy, decode, decodeCopy, type Encoded, encode, type Importer } from '../codec/index.js';
import { type Envelope, FUNCTION, OBSERVER, REFERENCE, SIGNAL, type Token } from '../protocol/envelope.js';
import {
  CALLBACK,
  DROPPED,
  ENVELOPED,
  FOR_PEER,
  ITEM,
  RECEIPT,
  RESULT,
  STARTED,
  THROWN,
} from '../protocol/header.js';
import { type Access, type MethodInfo, ORDINARY, unlisted } from '../protocol/manifest.js';
import type { Ticket } from '../protocol/ticket.js';
import { CallTies } from './call-ties.js';
import { callMethod } from './invoke.js';
import type { Delivery, IncomingCall } from './mailbox.js';
import type { LiveRun, OnDemand } from './modules.js';
import type { ActivationView } from './request.js';
import type { Addressee } from './serving.js';

/** One call, from its mailbox to its reply. */
export class ServedCall implements IncomingCall, Importer {
  readonly kind = 'call';
  readonly isUse = true;
  readonly method: MethodInfo;
  access: Access = ORDINARY;
  place = 0;
  awaits = 0;
  turns = 0;
  context: RequestContext | undefined;
  /** Infinity for a call of another tab, until its epoch has been checked. */
  clears = 0;
  readonly #grain: Addressee;
  readonly #delivery: Delivery;
  #envelope: Envelope | undefined;
  /** Arguments that have come out of band, or why they have not. */
  #payload: Copy | { error: unknown } | undefined;
  /** The activation that runs it, or else the sender that forwards it. */
  #activation: ActivationView | undefined;
  #forwarder: CallingActivation | undefined;
  #liveRun: LiveRun | undefined;
  #isAnswered = false;
  #hasReceipt = false;
  #ties: CallTies | undefined;

  constructor(grain: Addressee, delivery: Delivery) {
    const { thread, type } = grain;
    this.#grain = grain;
    this.#delivery = delivery;
    if (delivery.header.flags & ENVELOPED) {
      this.#envelope = decode(delivery.source, delivery.offset, thread.codec) as Envelope;
      this.clears = this.#envelope.epoch === undefined ? (this.#envelope.clears ?? 0) : Infinity;
    }
    this.method = type.methods[delivery.header.method] ?? unlisted(this.#envelope?.name ?? '', type.access);
  }

  get isReadOnly(): boolean {
    return this.method.isReadOnly || this.reading || this.digest !== undefined;
  }

  get isLive(): boolean {
    return this.digest !== undefined || (this.reading === true && !this.method.isStream);
  }

  get reading(): boolean | undefined {
    return this.#envelope?.reading;
  }

  get ticket(): Ticket | undefined {
    return this.#envelope?.ticket;
  }

  get digest(): number | undefined {
    return this.#envelope?.digest;
  }

  get dueAt(): number | undefined {
    return this.#envelope?.dueAt;
  }

  get label(): string {
    const { type, key } = this.#grain;
    return `${type.name}/${key}.${this.method.name}`;
  }

  get callerId(): number {
    return this.#delivery.header.callerId;
  }

  get sender(): number {
    return this.#delivery.header.sender;
  }

  get chain(): Chain | undefined {
    return this.#envelope?.chain;
  }

  get hasArguments(): boolean {
    if (!this.#envelope) return true;
    const hasPayload = this.#envelope.payloadId === undefined || this.#payload !== undefined;
    return hasPayload && !this.#isEarly && this.#missingModules.length === 0;
  }

  get #missingModules(): OnDemand[] {
    const { batch, live, transactions } = this.#grain.thread.modules;
    const missing: OnDemand[] = this.isLive && !live ? ['live'] : [];
    if (this.#envelope?.isBatch && !batch) missing.push('batch');
    return this.ticket && !transactions ? [...missing, 'transactions'] : missing;
  }

  /** It was made after a clear that this thread has not seen the end of. */
  get #isEarly(): boolean {
    const { thread, type } = this.#grain;
    return this.clears > thread.settings.clears && type.persists;
  }

  get isErased(): boolean {
    const { thread, type } = this.#grain;
    return this.clears < thread.settings.clears && type.persists;
  }

  get isCancelled(): boolean {
    return this.#delivery.isCancelled || this.#grain.thread.outOfBand.isLost(this.callerId);
  }

  get consumed(): number {
    return this.#delivery.consumed;
  }

  /** What the references, observers and callbacks among its arguments are bound to. */
  get #holder(): CallingActivation {
    return (this.#activation?.sender ?? this.#forwarder) as CallingActivation;
  }

  // On its way in.

  take(): boolean {
    const { thread, type } = this.#grain;
    if (!this.#delivery.take()) return false;
    // Another tab's call is made again by the worker that hosts the grain. If that was not this one, it has been lost,
    // and the tab has been told that the call failed, and may have sent later ones.
    const isOrphan =
      type.isOrigin && this.#delivery.header.flags & FOR_PEER && this.callerId !== thread.workerId;
    if (isOrphan) this.refuse(undefined);
    return !isOrphan;
  }

  fetch(onArrival: () => void): void {
    const { thread } = this.#grain;
    const { outOfBand, settings } = thread;
    const { payloadId, epoch } = this.#envelope as Envelope;
    if (epoch !== undefined) {
      void thread.checkEpoch().then(() => {
        this.clears = epoch === settings.epoch ? settings.clears : -1;
        onArrival();
      });
    } else if (this.#isEarly) {
      thread.whenCleared(this.clears, onArrival);
    }
    const fail = (error: unknown) => {
      this.#envelope = {};
      this.#payload = { error };
    };
    for (const name of this.#missingModules) void thread.loadModule(name).catch(fail).then(onArrival);
    if (payloadId === undefined) return;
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
  readArguments(importer: Importer): unknown[] {
    const { codec } = this.#grain.thread;
    const envelope = this.#envelope;
    if (!envelope) return decode(this.#delivery.source, this.#delivery.offset, codec, importer) as unknown[];
    const contents = envelope.body ? { bytes: envelope.body } : (this.#payload as Copy | { error: unknown });
    if ('error' in contents) throw contents.error;
    return decodeCopy(contents, codec, importer) as unknown[];
  }

  previewArguments(activation: ActivationView): unknown[] {
    return this.readArguments({
      importValue(token) {
        const [kind] = token as Token;
        if (kind === REFERENCE) return activation.host.importReference(token, activation.sender);
        return kind === SIGNAL ? new AbortController().signal : () => {};
      },
    });
  }

  open(forwarder?: CallingActivation): unknown[] {
    if (this.isErased) throw madeBeforeClear(this.label);
    const context = this.#envelope?.context;
    this.#forwarder = forwarder;
    this.#ties?.close();
    this.#ties = undefined;
    if (context)
      this.context = decodeCopy({ bytes: context }, this.#grain.thread.codec, this) as RequestContext;
    const args = this.readArguments(this);
    (this.#ties as CallTies | undefined)?.readAborts();
    return args;
  }

  importValue(value: unknown): unknown {
    const { thread } = this.#grain;
    const token = value as Token;
    if (token[0] === REFERENCE) return thread.importReference(token, this.#holder);
    if (token[0] === OBSERVER) return thread.observers.import(token, this.#holder);
    if (token[0] === FUNCTION) return this.#callback(token[1]);
    if (!token[2]) return this.#tie().signal(token[1]);
    const controller = new AbortController();
    controller.abort((decodeCopy({ bytes: token[2] }, thread.codec, this) as unknown[])[1]);
    return controller.signal;
  }

  #callback(index: number): (...args: unknown[]) => Promise<unknown> {
    const ties = this.#tie();
    const send = (...value: unknown[]) => this.#notify(CALLBACK, value, 'arguments');
    ties.callbackUses ??= new CallbackUses(
      (use) => ties.ask((id) => send([use, this.#grain.thread.workerId, id])),
      (batch) => send([batch]),
    );
    const uses = ties.callbackUses;
    const call = (...args: unknown[]) => {
      send(...args, index);
      return uses.next();
    };
    return (...args) => {
      // The callback of a call within a transaction is the code of a grain that is part of it too.
      const member = this.ticket?.path ? undefined : this.#activation?.requests.member;
      return member ? member.deferCall(call, args) : call(...args);
    };
  }

  // While it runs.

  perform(activation: ActivationView): unknown {
    this.#activation = activation;
    this.#grain.thread.pulse.noteStart(this.#grain.type);
    if (this.isLive) this.#liveRun = this.#grain.thread.modules.live?.beginRun(activation as never, this);
    if (this.chain) activation.sender.chains.serve(this.chain, 1);
    const args = this.open();
    this.#payload = undefined;
    // If the thread has been given up meanwhile, the bytes were no longer this call's.
    this.#grain.thread.checkNotFenced();
    return this.#envelope ? this.#performEnveloped(activation, args) : callMethod(activation, this, args);
  }

  #performEnveloped(activation: ActivationView, args: unknown[]): unknown {
    const { thread } = this.#grain;
    const call = (given = args) => callMethod(activation, this, given);
    if (this.#liveRun) return this.#liveRun.perform(call);
    if (this.#envelope?.isBatch) return thread.modules.batch?.runBatch(args[0] as Uint8Array, thread, call);
    return this.dueAt === undefined ? call() : activation.runTick(this.method.name, this.dueAt, call);
  }

  noteSuspended(): void {
    this.#delivery.freePayload();
    if (this.#delivery.header.flags & RECEIPT && !this.#hasReceipt) this.noteRunning(0);
    this.#hasReceipt = true;
  }

  noteRunning(ageMs: number): void {
    const grain = this.#grain;
    // Not by `#notify`: a call whose reply waits for the output gate is still running to its caller.
    if (!this.#isAnswered || grain.thread.pulse.gated.has(this))
      grain.thread.notify(this.callerId, STARTED, this.#delivery.header.id, ageMs, grain);
  }

  noteMoved(stillMs: number): void {
    const { thread, type, key } = this.#grain;
    thread.pulse.noteMoved(type, key, stillMs);
  }

  #tie(): CallTies {
    this.#ties ??= new CallTies(this.#grain.thread, this.#delivery, this, this.#holder);
    return this.#ties;
  }

  watch(onChange: () => void): void {
    this.#tie().onChange = onChange;
  }

  abortSignals(): void {
    this.#ties?.abortSignals();
  }

  // On its way out.

  /** To the caller, ahead of the reply. Nothing is sent after it. Throws NOT_COPYABLE. */
  #notify(kind: number, value: unknown, root: string): void {
    const grain = this.#grain;
    if (!this.#isAnswered)
      grain.thread.sendNotice(
        this.callerId,
        kind,
        this.#delivery.header.id,
        this.#encode(value, root),
        grain,
      );
  }

  #encode(value: unknown, root: string): Encoded {
    const { thread, type } = this.#grain;
    const isPortable = type.asksForOrigin || this.#delivery.header.flags & FOR_PEER;
    return encode(value, root, thread.codec, isPortable ? portableExporter : referenceExporter);
  }

  /** The value is copied now, and goes when the output gate lets it. */
  #afterGate(
    waiting: Promise<unknown>,
    encoded: Encoded,
    send: (kept: Encoded) => void,
    fail: (error: unknown) => void,
  ): void {
    const kept = { ...encoded, ...keep(encoded) };
    waiting.then(() => send(kept), fail).catch((error) => this.#grain.thread.platform.reportError(error));
  }

  passItem(item: unknown): void {
    this.#notify(ITEM, item, 'item');
  }

  /** If the gate fails, so does the reply that follows. */
  sendItem(item: unknown, onGateFailure: (error: unknown) => void = () => {}): void {
    const grain = this.#grain;
    const waiting = this.#activation?.gate?.pass(this.isReadOnly);
    const send = (kept: Encoded) =>
      grain.thread.sendNotice(this.callerId, ITEM, this.#delivery.header.id, kept, grain);
    if (!waiting) this.passItem(item);
    else if (!this.#isAnswered) this.#afterGate(waiting, this.#encode(item, 'item'), send, onGateFailure);
  }

  settle(activation: ActivationView, hasFailed: boolean, value: unknown): void {
    if (this.chain) activation.sender.chains.serve(this.chain, -1);
    if (!this.#liveRun?.settle(hasFailed, value))
      this.answer(hasFailed, value, activation.gate?.pass(this.isReadOnly));
  }

  refuse(error: unknown): void {
    if (error === undefined) this.reply(DROPPED, this.#encode(undefined, ''));
    else this.answer(true, error);
  }

  /** An outcome that cannot be copied becomes the error that says so. */
  answer(hasFailed: boolean, value: unknown, waiting?: Promise<unknown>): void {
    let kind = hasFailed ? THROWN : RESULT;
    let encoded: Encoded;
    try {
      encoded = this.#encode(value, hasFailed ? 'error' : 'result');
    } catch (error) {
      kind = THROWN;
      encoded = this.#encodeRefusal(error);
    }
    if (!waiting) {
      this.reply(kind, encoded);
      return;
    }
    const { pulse, platform } = this.#grain.thread;
    pulse.gated.set(this, platform.timers.now());
    this.#afterGate(waiting, encoded, this.reply.bind(this, kind), this.answer.bind(this, true));
    this.#isAnswered = true;
    this.#ties?.close();
  }

  #encodeRefusal(error: unknown): Encoded {
    try {
      if (error instanceof Error) return this.#encode(naming(this.label, error), 'error');
    } catch {
      // What a getter throws may be a trap too, such as a revoked proxy.
    }
    return this.#encode(new Error(`${this.label}: a getter threw.`), 'error');
  }

  reply(kind: number, encoded: Encoded): void {
    if (this.#isAnswered) this.#grain.thread.pulse.gated.delete(this);
    this.#isAnswered = true;
    this.#grain.thread.reply(this.#delivery, kind, encoded, this.#grain);
    // After the reply, since it may run code that encodes.
    this.#ties?.close();
  }
}
