import { printDiffOrStringify } from '@vitest/utils/diff';
import { inspect } from '@vitest/utils/display';
import type { Failure } from './protocol.js';

/** A thrown value, then its causes. */
export function describeFailure(prefix: string, thrown: unknown, depth = 0): Failure[] {
  if (!(thrown instanceof Error)) return [{ message: prefix + inspect(thrown), stack: '' }];
  const { code, actual, expected, showDiff } = thrown as Error & Record<string, unknown>;
  const title = `${prefix}${thrown.name}${typeof code === 'string' ? ` [${code}]` : ''}: ${thrown.message}`;
  const diff = showDiff && printDiffOrStringify(actual, expected, { expand: false, truncateThreshold: 60 });
  const causes =
    thrown.cause !== undefined && depth < 5 ? describeFailure('Caused by ', thrown.cause, depth + 1) : [];
  return [{ message: diff ? `${title}\n\n${diff}` : title, stack: thrown.stack ?? '' }, ...causes];
}
