// A stack shows the server's code, so no error takes one to a client, however deep in a value it lies. That of an error
// which the app did not mean to throw goes to the server's log instead.

import type { Silo } from '../../activation/silo.js';
import { GrainmillError } from '../../base/error.js';
import { classOf } from '../../codec/errors.js';
import { ERROR } from '../../codec/format.js';
import { type Copy, decodeCopy } from '../../codec/index.js';
import { pack } from '../../remote/values.js';

const isUnmeant = ({ codec }: Silo, error: unknown) =>
  error instanceof Error && !(error instanceof GrainmillError) && !classOf(error, codec.errors ?? {})[0];

/** For a frame about a call to the grain of this label. */
export function withoutStacks<Frame extends unknown[]>(silo: Silo, label: string, frame: Frame): Frame {
  const [kind, , hasFailed] = frame;
  const copy = frame.at(-1) as Copy | undefined;
  // An error begins with this byte, so most values need not be read.
  if (!copy?.bytes?.includes(ERROR)) return frame;
  const found: Error[] = [];
  const read = () =>
    decodeCopy(copy, silo.codec, {
      importValue: (token) => silo.importReference(token, undefined),
      noteError: (error) => found.push(error),
    });
  const value = read();
  if (found.length === 0) return frame;
  // A live value's outcome is an item of three parts.
  const isLiveFailure =
    kind === 'item' && Array.isArray(value) && value[1] === true && isUnmeant(silo, value[2]);
  for (const error of found) delete error.stack;
  if (isLiveFailure)
    silo.reportError(`A client's live value of ${label} failed`, [label], (read() as unknown[])[2]);
  else if (kind === 'reply' && hasFailed && isUnmeant(silo, value))
    silo.reportError(`A client's call to ${label} failed`, [label], read());
  return frame.with(-1, pack(silo, value)) as Frame;
}
