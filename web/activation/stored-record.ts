// Between `this.state` and the record of stored format 1, in which an object stands for each grain
// reference and each error.

import { GrainmillError } from '../base/error.js';
import { isObject } from '../base/options.js';
import { naming } from '../calls/call-errors.js';
import { referenceExporter } from '../calls/reference.js';
import { errorOf, holdingOf, kindOf, peek, propertiesOf, restore } from '../codec/errors.js';
import { ENUMERABLE, HIDDEN, INHERITED } from '../codec/format.js';
import { decode, type ErrorClasses, encode } from '../codec/index.js';
import type { ReferenceToken } from '../protocol/envelope.js';
import type { StoredError, StoredRecord } from '../storage/provider.js';
import { contentsOf } from '../transport/out-of-band.js';
import type { Persistence } from './host.js';
import type { Scope } from './request.js';

/** Replaces, in place and at any depth, the objects that `replacements` maps to something else. */
function substitute(root: unknown, replacements: Map<unknown, unknown>): unknown {
  const containers = new Set<object>();
  const replace = (value: unknown) => {
    const result = replacements.get(value) ?? value;
    if (isObject(result) && !ArrayBuffer.isView(result)) containers.add(result);
    return result;
  };
  const result = replace(root);
  for (const value of containers) {
    if (value instanceof Map || value instanceof Set) {
      const entries = [...value.entries()];
      value.clear();
      for (const [key, item] of entries) {
        if (value instanceof Map) value.set(replace(key), replace(item));
        else value.add(replace(item));
      }
    } else {
      for (const name of value instanceof Error ? Object.getOwnPropertyNames(value) : Object.keys(value)) {
        const item = Reflect.get(value, name);
        if (!Object.is(replace(item), item)) Object.defineProperty(value, name, { value: replace(item) });
      }
    }
  }
  return result;
}

function storeError(error: Error, classes: ErrorClasses = {}): StoredError {
  const names = propertiesOf(error);
  const held = (how: number) => names.filter((name) => holdingOf(error, name) === how);
  const value = Object.fromEntries(names.map((name) => [name, peek(error, name)]));
  return { value, ...kindOf(error, classes), hidden: held(HIDDEN), inherited: held(INHERITED) };
}

function loadError(stored: StoredError, classes: ErrorClasses = {}): Error {
  const error = errorOf(stored, stored.value as Error, classes);
  for (const [name, value] of Object.entries(stored.value)) {
    const holding = stored.hidden.includes(name)
      ? HIDDEN
      : stored.inherited.includes(name)
        ? INHERITED
        : ENUMERABLE;
    restore(error, name, holding, value);
  }
  return error;
}

export function stateOf(scope: Scope, { state, references, errors = [], version }: StoredRecord): unknown {
  const { label, host } = scope;
  const persistence = scope.behaviour.persistence as Persistence;
  if (version > persistence.version) {
    throw new GrainmillError(
      'STATE_CONFLICT',
      `${label} is stored as version ${version}, and this code knows only up to ${persistence.version}. ` +
        'Reload the page to get the newer code.',
    );
  }
  const standIns = new Map<unknown, unknown>();
  // One whose type is no longer hosted stays as { type, key }, for `upgrade` to deal with.
  for (const stored of references) {
    if (host.hosts(stored.type)) standIns.set(stored, host.reference(stored.type, stored.key, scope));
  }
  for (const stored of errors) standIns.set(stored.value, loadError(stored, host.codec.errors));
  const restored = standIns.size > 0 ? substitute(state, standIns) : state;
  try {
    return version < persistence.version ? persistence.upgrade?.(restored, version) : restored;
  } catch (cause) {
    throw new GrainmillError(
      'STORAGE_FAILED',
      `The upgrade of ${label} from version ${version} to ${persistence.version} threw (${String(cause)}). ` +
        'What is stored is unchanged.',
      { cause },
    );
  }
}

/** Copies the state. Throws NOT_COPYABLE. */
export function recordOf({ instance, label, host, behaviour }: Scope): StoredRecord {
  const references: StoredRecord['references'] = [];
  const found: Error[] = [];
  const importer = {
    noteError: (error: Error) => found.push(error),
    importValue(token: unknown) {
      const [, type, key] = token as ReferenceToken;
      return references[references.push({ type, key }) - 1];
    },
  };
  try {
    const { bytes, foreign } = encode(instance?.state, 'this.state', host.codec, referenceExporter);
    const state = decode(contentsOf(bytes), 0, host.codec, importer, foreign);
    const { version } = behaviour.persistence as Persistence;
    const record = { revision: host.platform.randomId(), version, state, references };
    if (found.length === 0) return record;
    const errors = found.map((error) => storeError(error, host.codec.errors));
    const standIns = new Map(found.map((error, index) => [error, errors[index]?.value]));
    return { ...record, state: substitute(state, standIns), errors };
  } catch (error) {
    throw naming(label, error);
  }
}
