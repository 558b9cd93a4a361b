// Whether a client may make a call: `expose` and `authorize` decide that, before any grain's object is made.

import { isThenable } from '../../activation/invoke.js';
import { GrainmillError } from '../../base/error.js';
import { isObject } from '../../base/options.js';
import type { FilteredCall, RequestContext } from '../../calls/types.js';
import type { MethodInfo } from '../../protocol/manifest.js';
import type { CallDetails, WireValue } from '../../remote/frames.js';
import type { ServerApp } from './app.js';
import { readAside, readValue, type Tokens } from './client-frames.js';

/** The error that refuses a call, or undefined if it may go on. */
export type Verdict = GrainmillError | undefined;

export interface Judge {
  readonly app: ServerApp;
  /** A copy of what `authenticate` gave. */
  readContext(): RequestContext;
  reportError(what: string, error: unknown): void;
}

export interface Application {
  readonly method: MethodInfo;
  /** The ids of those among its arguments. */
  readonly observers: Set<number>;
  /** Asks `authorize`. It neither throws nor rejects. */
  decide(): Verdict | Promise<Verdict>;
}

const denied = (label: string, why: string) =>
  new GrainmillError('DENIED', `Call to ${label} was refused: ${why}.`);

function ask(judge: Judge, call: FilteredCall): boolean | Promise<boolean> {
  const fail = (error: unknown) => {
    judge.reportError(`authorize threw for ${call.type}.${call.method}, so the call was refused`, error);
    return false;
  };
  try {
    const answer = judge.app.options.authorize(call);
    return isThenable(answer)
      ? Promise.resolve(answer).then((value) => value === true, fail)
      : answer === true;
  } catch (error) {
    return fail(error);
  }
}

/**
 * A grain that is passed a reference calls it with the server's own rights. So a client may pass only a reference to
 * a grain on which it could call every exposed method itself.
 */
async function checkReferences(judge: Judge, label: string, { references }: Tokens): Promise<Verdict> {
  for (const [type, key] of references.values()) {
    const methods = [...(judge.app.exposed.get(type)?.keys() ?? [])];
    let isAllowed = methods.length > 0;
    for (const method of methods)
      isAllowed &&= await ask(judge, { type, key, method, args: [], context: judge.readContext() });
    if (!isAllowed)
      return denied(
        label,
        `it passes a reference to ${type}/${key}, which this client may not use in full. Pass the key instead`,
      );
  }
  return undefined;
}

/** Throws the error that refuses the call, if that needs no `authorize`. */
export function apply(
  judge: Judge,
  [type, key]: [string, string],
  name: string,
  packed: WireValue,
  details: CallDetails | undefined,
): Application {
  const { exposed, codec } = judge.app;
  const label = `${type}/${key}.${name}`;
  const method = exposed.get(type)?.get(name);
  if (!method) throw denied(label, 'the server does not expose it');
  // A live value's run counts as no change, so a client could hide a write from the others' live values.
  if (details?.digest !== undefined && !method.isReadOnly)
    throw new GrainmillError(
      'INVALID_OPERATION',
      `A client's live value cannot run ${label}, which may change its grain. If it only reads, declare it 'readOnly' in ${type}.options.methods.`,
    );
  const tokens: Tokens = { count: 0, observers: new Set(), references: new Map() };
  const args = readValue(packed, codec, tokens);
  const client = details?.context === undefined ? undefined : readAside(details.context, codec, 'A context');
  if (!Array.isArray(args) || args.length > 1024 || (client !== undefined && !isObject(client)))
    throw new GrainmillError(
      'NOT_COPYABLE',
      `${label} needs a list of up to 1024 arguments, and a context that is an object.`,
    );
  const conclude = (isAllowed: boolean) => {
    if (!isAllowed) return denied(label, 'the server does not allow it for this client');
    return tokens.references.size > 0 ? checkReferences(judge, label, tokens) : undefined;
  };
  return {
    method,
    observers: tokens.observers,
    decide() {
      const context = client ? { client, ...judge.readContext() } : judge.readContext();
      const answer = ask(judge, { type, key, method: name, args, context });
      return typeof answer === 'boolean' ? conclude(answer) : answer.then(conclude);
    },
  };
}
