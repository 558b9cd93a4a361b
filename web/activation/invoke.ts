// The one way from a request to its method, and from the outcome to whoever asked.

import { GrainmillError } from '../base/error.js';
import { choices, type MethodInfo, methodOf, SYSTEM } from '../protocol/manifest.js';
import type { ActivationView, Request, Requests } from './request.js';

/** What keeps count of an activation's requests. */
interface Invoker extends Pick<Requests, 'suspend' | 'member'> {
  readonly activation: ActivationView;
  beginRequest(request: Request): void;
  endRequest(request: Request): void;
}

export const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';

/** Runs the first turn of a request that has been admitted. */
export function invoke(invoker: Invoker, request: Request): void {
  invoker.beginRequest(request);
  let result: unknown;
  try {
    result = request.perform(invoker.activation);
    if (isThenable(result)) {
      awaitOutcome(invoker, request, result);
      return;
    }
  } catch (error) {
    finish(invoker, request, true, error);
    return;
  }
  invoker.activation.group.endedAtOnce();
  finish(invoker, request, false, result);
}

function awaitOutcome(invoker: Invoker, request: Request, result: PromiseLike<unknown>): void {
  const end = (hasFailed: boolean, value: unknown) => {
    try {
      if (!suspended.end()) return;
      invoker.activation.group.countRequests(-1);
      finish(invoker, request, hasFailed, value);
    } catch (error) {
      // Nobody awaits this, and a thread that has been given up throws at whatever it tries.
      invoker.activation.host.platform.reportError(error);
    }
  };
  const fail = (error: unknown) => end(true, error);
  Promise.resolve(result).then((value) => end(false, value), fail);
  const suspended = invoker.suspend(request, fail);
  invoker.activation.group.countRequests(1);
  request.noteSuspended?.();
}

function finish(invoker: Invoker, request: Request, hasFailed: boolean, value: unknown): void {
  if (hasFailed) invoker.activation.noteEscaped(value);
  if (!invoker.member?.takeOutcome(request, hasFailed, value))
    request.settle(invoker.activation, hasFailed, value);
  invoker.endRequest(request);
}

/** The method's function, if callers may call it: one of the class, or in a field of the instance. */
function functionOf(
  { instance = {}, type }: ActivationView,
  { name, index }: MethodInfo,
): (...args: unknown[]) => unknown {
  const isOwn =
    index < type.methods.length || (Object.hasOwn(instance, name) && !/^on(Dea|A)ctivate$/.test(name));
  const member = isOwn ? instance[name] : undefined;
  if (typeof member === 'function') return member as () => unknown;
  const known = choices(type.methods.map((method) => method.name));
  throw new GrainmillError('NOT_FOUND', `${type.name} has no method named ${name}. ${known}`);
}

/** For a timer or a reminder. Throws NOT_FOUND. */
export function methodNamed(activation: ActivationView, name: string): MethodInfo {
  const method = methodOf(activation.type, name);
  // In a constructor the fields are not there yet, so only a name of the class can be checked then.
  if (activation.instance) functionOf(activation, method);
  return method;
}

/** Calls, tasks, ticks and the opening of a stream all reach the grain's code here, through the incoming filters. */
export function callMethod(activation: ActivationView, request: Request, args: unknown[]): unknown {
  const filters = activation.host.incomingFilters;
  return filters && request.method.name !== SYSTEM
    ? filters(activation, request, args, (filtered) => apply(activation, request, filtered))
    : apply(activation, request, args);
}

const apply = (activation: ActivationView, request: Request, args: unknown[]) =>
  activation.requests.asRequest(request, functionOf(activation, request.method), args);
