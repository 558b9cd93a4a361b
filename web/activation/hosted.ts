// Reads and checks what was given to `host`.

import { GrainmillError } from '../base/error.js';
import {
  aBoolean,
  aDuration,
  aFunction,
  anInteger,
  anObject,
  aPositiveDuration,
  aString,
  checkOptions,
  checkValue,
  isObject,
  type Rule,
} from '../base/options.js';
import { aFilterList } from '../calls/filters/checks.js';
import { checkClasses, type ErrorClasses } from '../codec/index.js';
import {
  type Access,
  choices,
  DEFAULT_MAX_QUEUED_CALLS,
  FREE,
  type Manifest,
  type MethodInfo,
  MOVABLE,
  ORDINARY,
  PLAIN,
  READ_ONLY,
  SHARED,
  TASKS,
  type TypeManifest,
} from '../protocol/manifest.js';
import type { Persistence } from '../state/owner.js';
import { Grain } from './grain.js';
import type { Behaviour } from './host.js';
import type { App, GrainOptions, Hosting } from './types.js';

const DEFAULT_IDLE_MS = 15 * 60_000;
const RESERVED = ['constructor', 'onActivate', 'onDeactivate', 'then', 'toJSON', 'state'];

export interface Hosted {
  manifest: Manifest;
  /** In the order of the manifest's grains. */
  behaviours: Behaviour[];
  tasks: App['tasks'];
  errors: ErrorClasses;
  extensions: Pick<Hosting<unknown, unknown>, 'classes' | 'filters' | 'storage'>;
  /** By class, and by function. */
  names: Record<'grains' | 'tasks', Map<unknown, string>>;
}

const grainRules: Record<keyof GrainOptions, Rule> = {
  scheduler: aString,
  reentrant: aBoolean,
  methods: anObject,
  mayInterleave: aFunction,
  stateless: aBoolean,
  movable: aBoolean,
  persistent: [
    (value) => typeof value === 'boolean' || isObject(value),
    'true, false or { version, upgrade }',
  ],
  autoSave: aBoolean,
  scope: [(value) => value === 'runtime' || value === 'origin', "'runtime' or 'origin'"],
  idleTimeoutMs: aDuration,
  requestLimitMs: aPositiveDuration,
  maxQueuedCalls: anInteger(1, 2 ** 31 - 1),
};
const aMode: Rule = [
  (value) =>
    value === undefined || value === 'readOnly' || value === 'alwaysInterleave' || value === 'transaction',
  "'readOnly', 'alwaysInterleave' or 'transaction'",
];
const aGrainClass: Rule = [
  (value) => typeof value === 'function' && value.prototype instanceof Grain,
  'a class that extends Grain',
];

const isStream = (method: unknown) =>
  Object.prototype.toString.call(method) === '[object AsyncGeneratorFunction]';

/** From the base class below `Grain` down to `grainClass`. */
function lineage(grainClass: object): { options?: GrainOptions; prototype: object }[] {
  return grainClass === Grain ? [] : [...lineage(Object.getPrototypeOf(grainClass)), grainClass as never];
}

export function optionsOf(name: string, grainClass: object): GrainOptions {
  let merged: GrainOptions = {};
  for (const ancestor of lineage(grainClass)) {
    const { options } = ancestor;
    if (!Object.hasOwn(ancestor, 'options') || options === undefined) continue;
    checkOptions(`${name}.options`, options, grainRules);
    merged = { ...merged, ...options, methods: { ...merged.methods, ...options.methods } };
  }
  if (
    merged.stateless &&
    (merged.movable || merged.persistent || merged.autoSave || merged.scope === 'origin')
  ) {
    throw new GrainmillError(
      'INVALID_OPTION',
      `${name}.options.stateless cannot go with movable, persistent, autoSave or the scope 'origin': it has no one state. Remove one of them.`,
    );
  }
  return merged;
}

function methodsOf(name: string, grainClass: object, options: GrainOptions): MethodInfo[] {
  const functions = new Map<string, unknown>();
  for (const { prototype } of lineage(grainClass)) {
    for (const [method, { value }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      if (typeof value === 'function' && !RESERVED.includes(method)) functions.set(method, value);
    }
  }
  const modes = new Map(Object.entries(options.methods ?? {}));
  for (const [method, mode] of modes) {
    const option = `${name}.options.methods.${method}`;
    checkValue(option, mode, aMode);
    if (isStream(functions.get(method)))
      checkValue(option, mode, [() => mode !== 'transaction', 'another rule, since it is a stream']);
    if (!functions.has(method)) {
      throw new GrainmillError(
        'INVALID_OPTION',
        `${option} is not a method. ${choices([...functions.keys()])}`,
      );
    }
  }
  return [...functions].map(([method, value], index) => {
    const mode = modes.get(method);
    const isReadOnly = mode === 'readOnly';
    const access: Access =
      options.reentrant || mode === 'alwaysInterleave' ? FREE : isReadOnly ? READ_ONLY : ORDINARY;
    const isTransaction = mode === 'transaction';
    return { name: method, index, access, isStream: isStream(value), isReadOnly, isTransaction };
  });
}

function persistenceOf(name: string, { persistent, autoSave }: GrainOptions): Persistence | undefined {
  if (!isObject(persistent)) return persistent || autoSave ? { version: 1 } : undefined;
  const rules = { version: anInteger(1), upgrade: aFunction };
  checkOptions(`${name}.options.persistent`, persistent, rules);
  checkValue(`${name}.options.persistent.version`, persistent.version, rules.version);
  return persistent;
}

/** Backwards, so that one with two names goes by its first. */
const namesOf = (values: object = {}) =>
  new Map(
    Object.entries(values)
      .map(([name, value]) => [value, name] as const)
      .reverse(),
  );

/** Throws INVALID_OPTION. */
export function describeApp(app: Hosting<App['grains'], App['tasks']>): Hosted {
  checkOptions("host's argument", app, {
    grains: anObject,
    tasks: anObject,
    errors: anObject,
    classes: anObject,
    filters: anObject,
    storage: aFunction,
  });
  checkOptions('filters', app.filters ?? {}, { incoming: aFilterList, outgoing: aFilterList });
  checkClasses(app);
  const grains: TypeManifest[] = [];
  const behaviours: Behaviour[] = [];
  for (const [name, grainClass] of Object.entries(app.grains ?? {})) {
    checkValue('The name of a grain type', name, [(value) => value !== TASKS, `anything but "${TASKS}"`]);
    checkValue(`grains.${name}`, grainClass, aGrainClass);
    const options = optionsOf(name, grainClass);
    const persistence = persistenceOf(name, options);
    const asksForOrigin = options.scope === 'origin';
    const isOrigin = asksForOrigin || (persistence !== undefined && options.scope !== 'runtime');
    // A move lets go of the grain's lock for a moment, in which another tab could take the grain and its files.
    const isMovable = options.movable === true && !asksForOrigin;
    grains.push({
      name,
      schedulerName: options.scheduler ?? 'default',
      placement: options.stateless ? SHARED : isMovable ? MOVABLE : PLAIN,
      maxQueuedCalls: options.maxQueuedCalls ?? DEFAULT_MAX_QUEUED_CALLS,
      access: options.reentrant ? FREE : ORDINARY,
      asks: options.mayInterleave !== undefined,
      persists: persistence !== undefined,
      isOrigin,
      asksForOrigin,
      methods: methodsOf(name, grainClass, options),
    });
    behaviours.push({
      grainClass,
      mayInterleave: options.mayInterleave,
      persistence,
      autoSave: options.autoSave,
      isMovable,
      requestLimitMs: options.requestLimitMs ?? Infinity,
      idleTimeoutMs: options.idleTimeoutMs ?? (persistence || options.stateless ? DEFAULT_IDLE_MS : Infinity),
      idlesByDefault: persistence && options.idleTimeoutMs === undefined,
    });
  }
  const tasks = { ...app.tasks };
  const taskMethods = Object.entries(tasks).map(([name, task], index): MethodInfo => {
    checkValue(`tasks.${name}`, task, aFunction);
    return { name, index, access: FREE, isStream: isStream(task), isReadOnly: false };
  });
  const names = { grains: namesOf(app.grains), tasks: namesOf(tasks) };
  return {
    manifest: { grains, tasks: taskMethods },
    behaviours,
    tasks,
    errors: app.errors ?? {},
    extensions: { ...app },
    names,
  };
}
