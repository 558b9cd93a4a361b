import { GrainmillError } from '../base/error.js';
import { bufferOf, isDetached, tagOf } from './kinds.js';

/** From a container to a part: a property, an index, what a Map holds under `[key]`, or null for its key. */
export type Step = string | number | [key: unknown] | null;

const SHOWN_STEPS = 24;

/** `path` starts with the root's name. */
export function notCopyable(path: Step[], problem: string, options?: ErrorOptions): GrainmillError {
  const steps = path.slice(1, SHOWN_STEPS + 1).map(spell);
  if (path.length > SHOWN_STEPS + 1) steps.push('...');
  return new GrainmillError('NOT_COPYABLE', `${path[0]}${steps.join('')} ${problem}`, options);
}

function spell(step: Step): string {
  if (step === null) return '.keys()';
  if (typeof step === 'object') return `.get(${literal(step[0])})`;
  if (/^\d+$/.test(`${step}`)) return `[${step}]`;
  return /^[a-z_$][\w$]*$/i.test(`${step}`) ? `.${step}` : `[${literal(step)}]`;
}

function literal(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value);
  return Object(value) === value ? '...' : String(value);
}

export function nameOf(value: unknown): string {
  return typeof value === 'object' ? tagOf(value) : typeof value;
}

/** What is wrong with a value that cannot be copied, and the way out. */
export function problemWith(value: unknown): string {
  const name = isDetached(bufferOf(value)) ? 'detached ArrayBuffer' : nameOf(value);
  let wayOut = 'Send plain data instead';
  if (name === 'Promise') wayOut = 'Await it first';
  else if (/Generator$/.test(name)) wayOut = 'Only a method declared `async *` streams';
  else if (/^detached/.test(name)) wayOut = 'Copy it before it is transferred';
  else if (
    value instanceof MessagePort ||
    /^(Readable|Writable|Transform)Stream$|^OffscreenCanvas$/.test(name)
  ) {
    wayOut = 'Move it with transfer(value, [it])';
  }
  return `is ${/^[AEIO]/.test(name) ? 'an' : 'a'} ${name}, which cannot be copied. ${wayOut}.`;
}
