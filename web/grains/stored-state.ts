import { GrainmillError } from '../base/error.js';
import { isObject } from '../base/options.js';
import { naming } from '../calls/call-errors.js';
import { referenceExporter } from '../calls/reference.js';
import { decode, encode } from '../codec/index.js';
import type { ReferenceToken } from '../protocol/envelope.js';
import type { StoredKey, StoredRecord } from '../storage/provider.js';
import { contentsOf } from '../transport/out-of-band.js';
import type { Activation } from './activation.js';
import { Context, requestDeactivation } from './context.js';
import { construct, type Grain, type Instance } from './grain.js';
import type { Persistence } from './hosted.js';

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

/** A persistent activation's link to its record. Its operations run one after another. */
export class StoredState {
  /** Of the record last read or written; undefined if there was none. */
  revision: string | undefined;
  readonly #activation: Activation;
  readonly #persistence: Persistence;
  readonly #key: StoredKey;
  #last: Promise<unknown> = Promise.resolve();
  #pending = 0;
  #isStale = false;

  constructor(activation: Activation, persistence: Persistence) {
    this.#activation = activation;
    this.#persistence = persistence;
    this.#key = [activation.type.name, activation.key];
  }

  get isBusy(): boolean {
    return this.#pending > 0;
  }

  whenIdle(): Promise<unknown> {
    return this.#last;
  }

  #inTurn<T>(operation: () => Promise<T>): Promise<T> {
    this.#pending++;
    const result = this.#last.then(operation).finally(() => this.#pending--);
    this.#last = result.catch(() => {});
    return result;
  }

  #setState(state: unknown): void {
    (this.#activation.instance as Instance).state = state;
  }

  #initialState(): unknown {
    const activation = this.#activation;
    return construct(activation.behaviour.grainClass as new () => Grain, new Context(activation)).state;
  }

  #stateOf({ state, references, version }: StoredRecord): unknown {
    const activation = this.#activation;
    const { label, worker } = activation;
    const persistence = this.#persistence;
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
      if (worker.hosts(stored.type))
        standIns.set(stored, worker.reference(stored.type, stored.key, activation));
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

  async #read(whenMissing?: () => void): Promise<false> {
    const record = await this.#activation.worker.storage.read(this.#key);
    if (record) this.#setState(this.#stateOf(record));
    else whenMissing?.();
    this.revision = record?.revision;
    this.#isStale = false;
    return false;
  }

  /** For a new instance. Resolves to false, as the grain did not move. */
  load(): Promise<false> {
    return this.#inTurn(() => this.#read());
  }

  reload(): Promise<unknown> {
    return this.#inTurn(() => this.#read(() => this.#setState(this.#initialState())));
  }

  async #store(record: StoredRecord | undefined): Promise<void> {
    try {
      await this.#activation.worker.storage.write(this.#key, this.revision, record);
      this.revision = record?.revision;
    } catch (error) {
      this.#isStale ||= (error as GrainmillError).code === 'STATE_CONFLICT';
      throw error;
    }
  }

  /** Copies the state now. Throws NOT_COPYABLE. */
  write(): Promise<void> {
    const { instance, label, worker } = this.#activation;
    const references: StoredRecord['references'] = [];
    const importer = {
      importValue(token: unknown) {
        const [, type, key] = token as ReferenceToken;
        return references[references.push({ type, key }) - 1];
      },
    };
    let state: unknown;
    try {
      const { bytes, foreign } = encode(instance?.state, 'this.state', worker.errors, referenceExporter);
      state = decode(contentsOf(bytes), 0, worker.errors, importer, foreign);
    } catch (error) {
      throw naming(label, error);
    }
    const revision = worker.platform.randomId();
    return this.#inTurn(() =>
      this.#store({ revision, version: this.#persistence.version, state, references }),
    );
  }

  clear(): Promise<void> {
    return this.#inTurn(async () => {
      await this.#store(undefined);
      this.#setState(this.#initialState());
    });
  }

  /** An error has left one of the grain's methods. After its own conflict, its memory is out of date. */
  noteEscaped(error: unknown): void {
    if (this.#isStale && error instanceof GrainmillError && error.code === 'STATE_CONFLICT') {
      requestDeactivation(this.#activation);
    }
  }
}
