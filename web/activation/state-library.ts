import { GrainmillError } from '../base/error.js';
import { isObject } from '../base/options.js';
import { naming } from '../calls/call-errors.js';
import { isObserver } from '../calls/observers.js';
import { gated, referenceExporter, unanswered } from '../calls/reference.js';
import { classNamed, isCustom } from '../codec/classes.js';
import { errorOf, holdingOf, kindOf, peek, propertiesOf, restore } from '../codec/errors.js';
import { ENUMERABLE, HIDDEN, INHERITED } from '../codec/format.js';
import { decode, encode, isNative } from '../codec/index.js';
import { OBSERVER } from '../protocol/envelope.js';
import { OUT_OF_BAND } from '../protocol/header.js';
import { contentsOf } from '../transport/out-of-band.js';
import { construct } from './grain.js';

/** What the code that stores and moves state would import, if it could. */
export const stateLibrary = {
  GrainmillError,
  ENUMERABLE,
  HIDDEN,
  INHERITED,
  OBSERVER,
  OUT_OF_BAND,
  classNamed,
  construct,
  contentsOf,
  decode,
  encode,
  errorOf,
  gated,
  holdingOf,
  isCustom,
  isNative,
  isObject,
  isObserver,
  kindOf,
  naming,
  peek,
  propertiesOf,
  referenceExporter,
  restore,
  unanswered,
};

export type StateLibrary = typeof stateLibrary;
