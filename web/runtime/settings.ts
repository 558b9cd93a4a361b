// From what `start` was given, and what the worker hosts, to what every thread is told.

import { MAX_SCHEDULERS } from '../core/index.js';
import { GrainmillError } from '../error.js';
import { choices } from '../messaging/catalog.js';
import type { Manifest, Settings } from '../messaging/protocol.js';
import {
  aDuration,
  aFunction,
  anInteger,
  anObject,
  aPositiveDuration,
  aString,
  checkOptions,
  checkValue,
  type Rule,
} from '../options.js';
import {
  policyRules,
  ResourceManager,
  resolvePolicy,
  type SchedulerPolicy,
} from '../resource-manager/index.js';
import type { SchedulerOptions, StartOptions } from './types.js';

const MIB = 2 ** 20;
export const DEFAULT_NAME = 'grainmill';
export const DEFAULT_MEMORY_BYTES = 64 * MIB;

const startRules: Record<keyof StartOptions, Rule> = {
  worker: [aFunction[0], 'a function that returns a new Worker'],
  schedulers: anObject,
  resourceManager: [(value) => value instanceof ResourceManager, 'a ResourceManager'],
  name: aString,
  memoryBytes: anInteger(MIB, 1024 * MIB),
  callTimeoutMs: aPositiveDuration,
  errors: anObject,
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

export function checkStartOptions(options: StartOptions): void {
  checkOptions('options', options, startRules);
  checkValue('options.worker', options.worker, startRules.worker);
  for (const [name, value] of Object.entries(options.errors ?? {}))
    checkValue(`errors.${name}`, value, aFunction);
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

export function settingsOf(options: StartOptions, manifest: Manifest, isolated: boolean): Settings {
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
    timeOrigin: performance.timeOrigin,
  };
}
