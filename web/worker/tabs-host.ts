import { unlisted } from '../activation/request.js';
import { GrainmillError } from '../base/error.js';
import { isAwaitable, markAwaitable } from '../calls/awaitable.js';
import { NOT_STARTED } from '../calls/call-errors.js';
import { isObserver, observer } from '../calls/observers.js';
import { referenceExporter, Target } from '../calls/reference.js';
import { RuntimeSender } from '../calls/runtime-sender.js';
import { decode, encode } from '../codec/index.js';
import { Timer } from '../platform/timer-queue.js';
import { post } from '../protocol/control.js';
import { FOR_OTHER_TAB } from '../protocol/header.js';
import type { Library } from '../tabs/types.js';

/** What web/tabs would import, if it could. */
export const library: Library = {
  GrainmillError,
  RuntimeSender,
  Target,
  Timer,
  FOR_OTHER_TAB,
  NOT_STARTED,
  decode,
  encode,
  isAwaitable,
  isObserver,
  markAwaitable,
  observer,
  post,
  referenceExporter,
  unlisted,
};
