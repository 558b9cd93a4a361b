import { unlisted } from '../activation/request.js';
import { watchAbort } from '../base/abort-listeners.js';
import { GrainmillError } from '../base/error.js';
import { anObject, checkValue } from '../base/options.js';
import { isAwaitable, markAwaitable } from '../calls/awaitable.js';
import { NOT_STARTED } from '../calls/call-errors.js';
import { anArray, iteratorOf } from '../calls/filters.js';
import { isObserver, observer } from '../calls/observers.js';
import { referenceExporter, Target } from '../calls/reference.js';
import { RuntimeSender } from '../calls/runtime-sender.js';
import { decode, encode } from '../codec/index.js';
import { Timer } from '../platform/timer-queue.js';
import { post } from '../protocol/control.js';
import { FOR_OTHER_TAB } from '../protocol/header.js';
import { FREE } from '../protocol/manifest.js';

/** What the scripts that a worker loads later would import, if they could. */
export const library = {
  GrainmillError,
  RuntimeSender,
  Target,
  Timer,
  FOR_OTHER_TAB,
  FREE,
  NOT_STARTED,
  anArray,
  anObject,
  checkValue,
  decode,
  encode,
  isAwaitable,
  isObserver,
  iteratorOf,
  markAwaitable,
  observer,
  post,
  referenceExporter,
  unlisted,
  watchAbort,
};
