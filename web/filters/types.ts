import type { watchAbort } from '../base/abort-listeners.js';
import type { GrainmillError } from '../base/error.js';
import type { anObject, checkValue } from '../base/options.js';
import type { anArray, iteratorOf } from '../calls/filters.js';

/** What this folder would import, if it could. */
export interface Library {
  GrainmillError: typeof GrainmillError;
  anArray: typeof anArray;
  anObject: typeof anObject;
  checkValue: typeof checkValue;
  iteratorOf: typeof iteratorOf;
  watchAbort: typeof watchAbort;
}
