// What the scripts that a page loads later would import, if they could. A bundler puts shared code in the app's
// entry, and a script that imports an entry which is awaiting `start` never runs.

import { watchAbort } from '../base/abort-listeners.js';
import { GrainmillError } from '../base/error.js';
import { anInteger, anObject, aString, checkOptions, checkValue } from '../base/options.js';
import { awaitable } from '../calls/awaitable.js';
import { naming } from '../calls/call-errors.js';
import { anArray, iteratorOf } from '../calls/filters.js';
import { referenceExporter } from '../calls/reference.js';
import { encode } from '../codec/index.js';
import { within } from '../platform/countdown.js';
import { Timer } from '../platform/timer-queue.js';
import { listen, post } from '../protocol/control.js';
import { TASKS } from '../protocol/manifest.js';
import { catchUp } from './shutdown.js';

export const library = {
  GrainmillError,
  TASKS,
  Timer,
  anArray,
  anInteger,
  anObject,
  aString,
  awaitable,
  catchUp,
  checkOptions,
  checkValue,
  encode,
  iteratorOf,
  listen,
  naming,
  post,
  referenceExporter,
  watchAbort,
  within,
};

export type Library = typeof library;
