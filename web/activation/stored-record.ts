// Between `this.state` and the record of stored format 1, in which an object stands for each grain reference.

import { GrainmillError } from '../base/error.js';
import { isObject } from '../base/options.js';
import { naming } from '../calls/call-errors.js';
import { referenceExporter } from '../calls/reference.js';
import { decode, encode } from '../codec/index.js';
import type { ReferenceToken } from '../protocol/envelope.js';
import type { StoredRecord } from '../storage/provider.js';
import { contentsOf } from '../transport/out-of-band.js';
import type { Persistence } from './host.js';
import type { Scope } from './request.js';

/** Replaces, in place and at any depth, the objects that `seen` maps to something else. */
function substitute(value: unknown, seen: Map<unknown, unknown>): unknown {
  if (!isObject(value) || ArrayBuffer.isView(value)) return value;
  if (seen.has(value)) return seen.get(value);
  seen.set(value, value);
  if (value instanceof Map || value instanceof Set) {
    const entries = [...value.entries()];
    value.clear();
    for (const [key, item] of entries) {
      if (value instanceof Map) value.set(substitute(key, seen), substitute(item, seen));
      else value.add(substitute(item, seen));
    }
  } else {
    for (const [name, item] of Object.entries(value)) {
      const replacement = substitute(item, seen);
      if (!Object.is(replacement, item)) Object.defineProperty(value, name, { value: replacement });
    }
  }
  return value;
}

export function stateOf(scope: Scope, { state, references, version }: StoredRecord): unknown {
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
  const importer = {
    importValue(token: unknown) {
      const [, type, key] = token as ReferenceToken;
      return references[references.push({ type, key }) - 1];
    },
  };
  try {
    const { bytes, foreign } = encode(instance?.state, 'this.state', host.errors, referenceExporter);
    const state = decode(contentsOf(bytes), 0, host.errors, importer, foreign);
    const { version } = behaviour.persistence as Persistence;
    return { revision: host.platform.randomId(), version, state, references };
  } catch (error) {
    throw naming(label, error);
  }
}
