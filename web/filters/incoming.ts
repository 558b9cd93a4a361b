// A request on its way through the incoming filters to its method.

import type { IncomingFilters } from '../activation/host.js';
import type { Filter } from '../calls/types.js';
import { runFilters } from './run.js';
import type { Library } from './types.js';

export function incoming(library: Library, filters: Filter[]): IncomingFilters {
  return (scope, request, args, apply) => {
    const { type, key } = scope;
    const { method } = request;
    request.context ??= {};
    const call = { type: type.name, key, method: method.name, args, context: request.context };
    let running: Promise<unknown> | undefined;
    let isOver = false;
    const run = async () => {
      request.context = call.context;
      return apply(call.args);
    };
    return runFilters(library, filters, call, () => {
      if (running || isOver || scope.isDisposed) {
        const why = running
          ? 'called next twice. Only an outgoing filter can retry'
          : 'called next after its request had ended. Return what next() gives';
        throw new library.GrainmillError(
          'INVALID_OPERATION',
          `An incoming filter of ${scope.label}.${method.name} ${why}.`,
        );
      }
      running = run();
      return running;
    }).finally(() => {
      isOver = true;
      // A filter may answer without waiting for the method, which must keep the grain until it ends.
      return running?.catch(() => {});
    });
  };
}
