// From what `start` was given, and what the worker hosts, to what every thread is told.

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
  type Rule,
} from '../base/options.js';
import { aFilterList } from '../calls/filters/checks.js';
import { checkClasses, encode, toCopy } from '../codec/index.js';
import { MAX_SCHEDULERS } from '../protocol/header.js';
import { choices, type Manifest } from '../protocol/manifest.js';
import type { Settings } from '../protocol/settings.js';
import {
  policyRules,
  ResourceManager,
  resolvePolicy,
  type SchedulerPolicy,
} from '../resource-manager/index.js';
import type { PagePlatform } from './platform.js';
import type { RuntimeOptions, SchedulerOptions } from './types.js';

const MIB = 2 ** 20;
export const DEFAULT_NAME = 'grainmill';
export const DEFAULT_MEMORY_BYTES = 64 * MIB;

const runtimeRules: Record<keyof RuntimeOptions, Rule> = {
  schedulers: anObject,
  resourceManager: [(value) => value instanceof ResourceManager, 'a ResourceManager'],
  name: aString,
  memoryBytes: anInteger(MIB, 1024 * MIB),
  callTimeoutMs: aPositiveDuration,
  errors: anObject,
  classes: anObject,
  config: [() => true, ''],
  filters: anObject,
  callerStacks: aBoolean,
  takeoverMs: aPositiveDuration,
  durability: [(value) => value === 'strict' || value === 'relaxed', "'strict' or 'relaxed'"],
  onDiagnostic: aFunction,
};

export function policyOf(
  name: string,
  options: SchedulerOptions | undefined,
  threads: number,
): SchedulerPolicy {
  const { quantumMs: _quantum, longTurnMs: _long, turnLimitMs: _limit, ...policy } = options ?? {};
  return resolvePolicy(`schedulers.${name}`, policy, threads);
}

/** `platformRules` are for the options that only one way of starting has. */
export function checkRuntimeOptions(options: RuntimeOptions, platformRules: Record<string, Rule>): void {
  checkOptions('options', options, { ...platformRules, ...runtimeRules });
  checkClasses(options);
  checkOptions('options.filters', options.filters ?? {}, { outgoing: aFilterList });
  const rules = {
    ...policyRules,
    quantumMs: aDuration,
    longTurnMs: aPositiveDuration,
    turnLimitMs: aPositiveDuration,
  };
  for (const [name, scheduler] of Object.entries(options.schedulers ?? {})) {
    checkOptions(`schedulers.${name}`, scheduler, rules);
    policyOf(name, scheduler, 1);
  }
}

/** Throws NOT_COPYABLE. */
export function copyConfig({ config, errors, classes }: RuntimeOptions): Settings['config'] {
  if (config === undefined) return undefined;
  const encoded = encode(config, 'options.config', { errors, classes });
  checkValue('options.config', config, [
    () => !encoded.transfers?.some((each) => !(each instanceof ArrayBuffer)),
    'something that every worker can get a copy of',
  ]);
  return toCopy(encoded);
}

export function settingsOf(
  platform: PagePlatform,
  options: RuntimeOptions,
  manifest: Manifest,
  config: Settings['config'],
): Settings {
  const isolated = !platform.singleWorkerCause;
  const listed = new Map(Object.entries(options.schedulers ?? {}));
  const usesDefault =
    manifest.tasks.length > 0 || manifest.grains.some((type) => type.schedulerName === 'default');
  const names = [...listed.keys()];
  if (!listed.has('default') && (usesDefault || names.length === 0)) names.unshift('default');
  checkValue('The number of schedulers', names.length, anInteger(1, MAX_SCHEDULERS));
  for (const { name, schedulerName } of manifest.grains) {
    if (names.includes(schedulerName)) continue;
    throw new GrainmillError(
      'INVALID_OPTION',
      `${name}.options.scheduler is "${schedulerName}", which start() was not given in schedulers. ${choices(names)}`,
    );
  }
  let schedulers = names.map((name) => {
    const { quantumMs = 2, longTurnMs = 1000, turnLimitMs = Infinity } = listed.get(name) ?? {};
    return { name, quantumMs, longTurnMs, turnLimitMs };
  });
  if (!isolated) {
    // One worker runs them all, so it must not be stricter with a turn than any of them is.
    const all = schedulers;
    schedulers = all.map(({ name }) => ({
      name,
      quantumMs: Math.min(...all.map((each) => each.quantumMs)),
      longTurnMs: Math.max(...all.map((each) => each.longTurnMs)),
      turnLimitMs: Math.max(...all.map((each) => each.turnLimitMs)),
    }));
  }
  return {
    name: options.name ?? DEFAULT_NAME,
    memoryBytes: options.memoryBytes ?? DEFAULT_MEMORY_BYTES,
    callTimeoutMs: options.callTimeoutMs ?? 30_000,
    schedulers,
    isolated,
    callerStacks: options.callerStacks === true,
    takeoverMs: options.takeoverMs ?? (platform.silencesWorkers ? 10_000 : 5000),
    durability: options.durability ?? 'strict',
    id: platform.randomId(),
    startedAt: platform.wallClock(),
    clears: 0,
    epoch: undefined,
    config,
  };
}
