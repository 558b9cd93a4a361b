// Reads and checks what was given to `serve`.

import { describeApp, type Hosted, optionsOf } from '../../activation/hosted.js';
import type { GrainOptions } from '../../activation/types.js';
import { GrainmillError } from '../../base/error.js';
import {
  aFunction,
  anArray,
  anInteger,
  anObject,
  checkOptions,
  checkValue,
  type Rule,
} from '../../base/options.js';
import type { CodecOptions } from '../../codec/index.js';
import type { Diagnostic } from '../../protocol/diagnostic.js';
import { choices, FREE, type MethodInfo, type TypeManifest } from '../../protocol/manifest.js';
import { ALL_INLINE, type MethodRules, nameOfMethod } from '../../remote/socket.js';
import type { Limits, ServeOptions } from './types.js';

const MIB = 2 ** 20;
const DEFAULT_LIMITS: Limits = {
  calls: 10_000,
  callBytes: 32 * MIB,
  subscriptions: 5000,
  grains: 5000,
  rate: 100_000,
  unreadBytes: 32 * MIB,
};

const DEFAULT_IDLE_MS = 15 * 60_000;

/** The options that mean nothing on a server, and why. */
const FOR_BROWSERS: Partial<Record<keyof GrainOptions, string>> = {
  scheduler: 'each grain has an object of its own',
  stateless: 'each key has one activation',
  movable: 'the engine places the objects',
  scope: 'each grain is one object for all clients',
};

export interface ServerApp {
  readonly options: ServeOptions;
  readonly hosted: Hosted;
  readonly codec: CodecOptions;
  /** By type, and then by name. */
  readonly exposed: Map<string, Map<string, MethodInfo>>;
  readonly limits: Limits;
  /** Of the exposed methods. */
  readonly rules: MethodRules;
  report(diagnostic: Diagnostic): void;
}

const anOrigin: Rule = [
  (value) => typeof value === 'string' && /^[a-z][a-z\d+.-]*:\/\/[^/\s*A-Z]+$/.test(value),
  "an origin in lower case, such as 'https://app.example', with no path and no wildcard",
];

const required: Record<string, Rule> = {
  grains: anObject,
  expose: [anObject[0], "the methods that clients may call, such as { Cart: ['add'] }"],
  authenticate: [aFunction[0], "a function that gives a client's context, or throws to refuse it"],
  authorize: [aFunction[0], 'a function that returns true for the calls that a client may make'],
};

function refuse(message: string): never {
  throw new GrainmillError('INVALID_OPTION', message);
}

function checkServeOptions(options: ServeOptions): void {
  checkOptions("serve's argument", options, {
    ...required,
    origins: anArray,
    config: aFunction,
    errors: anObject,
    classes: anObject,
    filters: anObject,
    limits: anObject,
    onDiagnostic: aFunction,
  });
  for (const [name, rule] of Object.entries(required))
    checkValue(`serve's ${name}`, Reflect.get(options, name), rule);
  for (const origin of options.origins ?? []) checkValue('Each of origins', origin, anOrigin);
  const rules = Object.fromEntries(Object.keys(DEFAULT_LIMITS).map((name) => [name, anInteger(1)]));
  checkOptions('limits', options.limits ?? {}, { ...rules, unreadBytes: anInteger(MIB, 256 * MIB) });
}

function exposedBy({ expose }: ServeOptions, { manifest: { grains } }: Hosted): ServerApp['exposed'] {
  const exposed: ServerApp['exposed'] = new Map();
  for (const [typeName, names = []] of Object.entries(expose)) {
    const { methods } =
      grains.find(({ name }) => name === typeName) ??
      refuse(`expose.${typeName} is not one of grains. ${choices(grains.map(({ name }) => name))}`);
    checkValue(`expose.${typeName}`, names, [Array.isArray, 'a list of the names of methods']);
    const methodNamed = (name: string) =>
      methods.find((method) => method.name === name) ??
      refuse(
        `expose.${typeName} has ${name}, which is not a method of its class. ${choices(methods.map((method) => method.name))}`,
      );
    exposed.set(typeName, new Map(names.map((name: string) => [name, methodNamed(name)])));
  }
  return exposed;
}

export function rulesOf(types: TypeManifest[], exposed?: ServerApp['exposed']): MethodRules {
  const rules: MethodRules = {};
  for (const type of types)
    for (const { name, isTransaction, access } of type.methods) {
      const rule = isTransaction ? 'transaction' : access === FREE && type.access !== FREE && 'overtakes';
      if (rule && (!exposed || exposed.get(type.name)?.has(name)))
        rules[nameOfMethod(type.name, name)] = rule;
    }
  return rules;
}

function warn({ message, error }: Diagnostic): void {
  console.warn(`grainmill: ${message}`, ...(error === undefined ? [] : [error]));
}

/** Throws INVALID_OPTION. */
export function describeServer(options: ServeOptions): ServerApp {
  checkServeOptions(options);
  const { grains, errors, classes, filters, onDiagnostic = warn } = options;
  const hosted = describeApp({ grains, errors, classes, filters });
  for (const [index, type] of hosted.manifest.grains.entries()) {
    const own = optionsOf(type.name, grains[type.name] as object);
    for (const [name, why] of Object.entries(FOR_BROWSERS))
      if (Reflect.get(own, name))
        refuse(`${type.name}.options.${name} means nothing on a server, where ${why}. Remove it.`);
    // Such a grain's group asks a claim whether to run its calls or to forward them.
    type.isOrigin = true;
    const transaction = type.methods.find(({ isTransaction }) => isTransaction);
    if (transaction && !type.persists)
      refuse(
        `${type.name}.${transaction.name} is a transaction, which on a server covers only its own grain. Make that persistent, so that it can be undone.`,
      );
    // Also one that is not persistent, or its object would never hibernate.
    if (own.idleTimeoutMs === undefined)
      Object.assign(hosted.behaviours[index] as object, {
        idleTimeoutMs: DEFAULT_IDLE_MS,
        idlesByDefault: true,
      });
  }
  const given = Object.entries(options.limits ?? {}).filter(([, value]) => value !== undefined);
  const exposed = exposedBy(options, hosted);
  return {
    options,
    hosted,
    codec: { ...ALL_INLINE, errors, classes },
    exposed,
    rules: rulesOf(hosted.manifest.grains, exposed),
    limits: { ...DEFAULT_LIMITS, ...Object.fromEntries(given) },
    report: onDiagnostic,
  };
}
