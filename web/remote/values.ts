// A value must arrive over a link as it would in a local call, with its classes, errors and references. So it goes
// through the codec, unless it is primitive and any link carries it as it is.

import { GrainmillError } from '../base/error.js';
import type { Chain } from '../calls/call-chain.js';
import type { CallingActivation } from '../calls/calling-activation.js';
import { portableExporter } from '../calls/reference.js';
import { type Copy, decodeCopy, type Exporter, encode, toCopy } from '../codec/index.js';
import type { ArgumentToken, Refusal, WireValue } from './frames.js';
import type { LinkThread } from './link.js';

const isPrimitive = (value: unknown) =>
  value === null || (typeof value !== 'object' && typeof value !== 'function' && typeof value !== 'symbol');

/** Throws NOT_COPYABLE. */
export const pack = ({ codec }: LinkThread, value: unknown): WireValue =>
  isPrimitive(value) ? value : toCopy(encode(value, 'value', codec, portableExporter));

/** A list of primitives is not copied, so nobody may change it afterwards. */
export const packArguments = ({ codec }: LinkThread, args: unknown[], exporter?: Exporter): WireValue =>
  args.every(isPrimitive) ? args : toCopy(encode(args, 'arguments', codec, exporter ?? portableExporter));

/** A reason that cannot travel is left out: the signal still aborts. */
export function packReason(thread: LinkThread, { reason }: AbortSignal): WireValue {
  try {
    return pack(thread, reason);
  } catch {
    return undefined;
  }
}

export function unpack(
  thread: LinkThread,
  value: WireValue,
  from: CallingActivation | undefined,
  standInFor?: (token: ArgumentToken) => unknown,
): unknown {
  if (isPrimitive(value) || Array.isArray(value)) return value;
  const { refusal } = value as Partial<Refusal>;
  if (refusal) throw new GrainmillError('NOT_COPYABLE', refusal);
  const importValue = (token: unknown) =>
    typeof (token as ArgumentToken)[0] === 'string'
      ? standInFor?.(token as ArgumentToken)
      : thread.importReference(token, from);
  return decodeCopy(value as Copy, thread.codec, { importValue });
}

// A re-entry permit means something only in the runtime that gave it. Elsewhere it travels wrapped, under that
// runtime's id and the thread number 0, which no host of grains has. It is unwrapped if the chain comes back.

export const exportChain = (chain: Chain, runtimeId: string): Chain =>
  chain.map((pass) => (`${pass}`.startsWith('0 ') ? pass : `0 ${runtimeId} ${JSON.stringify(pass)}`));

export function importChain(chain: Chain, runtimeId: string): Chain {
  const own = `0 ${runtimeId} `;
  return chain.map((pass) =>
    `${pass}`.startsWith(own) ? JSON.parse(`${pass}`.slice(own.length)) : `${pass}`,
  );
}
