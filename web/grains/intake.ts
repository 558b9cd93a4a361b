// Takes calls out of a mailbox: classifies each once, then starts it or makes it wait.

import { Fifo } from '../base/fifo.js';
import { decode, type Importer } from '../codec/index.js';
import { type Envelope, REFERENCE, SIGNAL, type Token } from '../protocol/envelope.js';
import { ENVELOPED } from '../protocol/header.js';
import { type Access, FREE } from '../protocol/manifest.js';
import { contentsOf } from '../transport/out-of-band.js';
import type { Activation } from './activation.js';
import { admits } from './admission.js';
import { methodOf, Request } from './request.js';

function envelopeOf({ worker: { core, errors } }: Activation, call: number): Envelope | undefined {
  return core.flagsOf(call) === ENVELOPED
    ? (decode(core, core.payloadOf(call), errors) as Envelope)
    : undefined;
}

/** The arguments as `mayInterleave` sees them. The call may start elsewhere, so nothing is linked yet. */
function previewArguments(activation: Activation, call: number, envelope: Envelope | undefined): unknown[] {
  const { worker } = activation;
  const importer: Importer = {
    importValue(token) {
      const [kind] = token as Token;
      if (kind === REFERENCE) return worker.importReference(token, activation);
      return kind === SIGNAL ? new AbortController().signal : () => {};
    },
  };
  if (envelope?.body) return decode(contentsOf(envelope.body), 0, worker.errors, importer) as unknown[];
  return decode(worker.core, worker.core.payloadOf(call), worker.errors, importer) as unknown[];
}

/** Throws what `mayInterleave` throws. It is not asked about a parcel, which is not here yet. */
function classify(activation: Activation, call: number, envelope: Envelope | undefined): Access {
  const { name, access } = methodOf(activation, call, envelope);
  if (access === FREE || (envelope?.chain && activation.permits(envelope.chain))) return FREE;
  const { mayInterleave } = activation.behaviour;
  if (!mayInterleave || envelope?.payloadId !== undefined) return access;
  return mayInterleave(name, previewArguments(activation, call, envelope)) ? FREE : access;
}

/** Undefined if its caller cancelled it first. */
export function accept(
  activation: Activation,
  mailbox: number,
  call: number,
  access: Access,
  envelope = envelopeOf(activation, call),
): Request | undefined {
  if (!activation.worker.core.wasm.ownerStart(mailbox, call)) return undefined;
  return new Request(activation, call, envelope, access);
}

/** The oldest waiting call, if admission allows it. */
export function takeWaiting(activation: Activation, mailbox: number): Request | undefined {
  const { core } = activation.worker;
  while (core.waitingCount(mailbox) > 0) {
    const call = core.wasm.ownerPeekWaiting(mailbox);
    const access = call === 0 ? FREE : (core.accessOf(call) as Access);
    if (call === 0 || !admits(activation, access, false)) break;
    const request = accept(activation, mailbox, call, access);
    if (request) return request;
  }
  return undefined;
}

/**
 * The first new call that may start; those before it now wait. A stateless activation that is not ready
 * leaves calls to the others. It `wants` only a free one that could get stuck behind blocked ones, or none.
 */
export function takeFresh(
  activation: Activation,
  mailbox: number,
  wants: 'any' | 'stuck' | 'none',
): Request | undefined {
  const { core } = activation.worker;
  const { type } = activation;
  for (let call = core.wasm.ownerPeekFresh(mailbox); call !== 0; call = core.wasm.ownerPeekFresh(mailbox)) {
    const envelope = envelopeOf(activation, call);
    let access: Access;
    try {
      access = classify(activation, call, envelope);
    } catch (error) {
      accept(activation, mailbox, call, FREE, envelope)?.refuse(error);
      continue;
    }
    const isOwn = mailbox === activation.entry;
    // Calls that could all start still take time, so in a lasting backlog a free one is looked for behind them.
    const isBacklogged = activation.overruns > 1 && (type.asks || type.exempt?.includes(true));
    const isBehind =
      core.waitingCount(mailbox) > 0 || (isOwn && Boolean(activation.jobs?.length || isBacklogged));
    const mustAsk = type.asks && isOwn && envelope?.payloadId !== undefined;
    const couldStick = wants === 'stuck' && access === FREE && type.access !== FREE;
    if (wants === 'any' ? mustAsk || admits(activation, access, isBehind) : couldStick) {
      const request = accept(activation, mailbox, call, access, envelope);
      if (request) return request;
    } else {
      core.wasm.ownerDefer(mailbox, access);
    }
  }
  return undefined;
}

/** Puts the request in line to begin. Nothing else starts meanwhile, which keeps the order. */
export function hold(request: Request): void {
  const { activation } = request;
  activation.taken ??= new Fifo();
  activation.taken.push(request);
  const parcel = request.envelope?.payloadId;
  if (parcel === undefined) return;
  request.isReady = activation.worker.messenger.outOfBand.fetch(parcel, () => {
    request.isReady = true;
    activation.wake();
  });
}

/** A held request whose time has come, if it may begin now. Otherwise it has been queued or refused. */
export function takeHeld(activation: Activation): Request | undefined {
  const request = activation.taken?.shift() as Request;
  const { mayInterleave } = activation.behaviour;
  activation.reconsiderRefusal();
  if (
    mayInterleave &&
    !activation.extras?.mailbox &&
    request.access !== FREE &&
    request.envelope?.payloadId !== undefined
  ) {
    try {
      if (mayInterleave(request.during.name, request.readArguments())) request.access = FREE;
    } catch (error) {
      request.refuse(error);
      return undefined;
    }
    const isBehind =
      activation.worker.core.waitingCount(activation.entry) > 0 || Boolean(activation.jobs?.length);
    if (admits(activation, request.access, isBehind)) return request;
  } else if (admits(activation, request.access, false)) {
    return request;
  }
  activation.submit(request);
  return undefined;
}
