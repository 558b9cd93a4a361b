import { type Route, SHARED } from '../core/index.js';
import { FREE, type Manifest, type Settings, type TypeManifest } from './protocol.js';

export type TypeInfo = Readonly<TypeManifest> & Route;

/** The type whose methods are the tasks. Its key is the name of their scheduler. */
export const TASKS = '(task)';
export const DEFAULT_MAX_QUEUED_CALLS = 1_000_000;

/** Numbers the grain types, and after them each scheduler's tasks, alike on every thread. */
export function catalogOf(manifest: Manifest, { schedulers, isolated }: Settings): TypeInfo[] {
  const tasks = schedulers.map(
    ({ name }): TypeManifest => ({
      name: TASKS,
      schedulerName: name,
      trait: SHARED,
      maxQueuedCalls: DEFAULT_MAX_QUEUED_CALLS,
      access: FREE,
      asks: false,
      methods: manifest.tasks,
    }),
  );
  return [...manifest.grains, ...tasks].map((type, index) => ({
    name: type.name,
    schedulerName: type.schedulerName,
    trait: type.trait,
    maxQueuedCalls: type.maxQueuedCalls,
    access: type.access,
    asks: type.asks,
    methods: type.methods,
    // A method that interleaves may be the only way to free a grain that is stuck.
    exempt: type.methods.map(({ access }) => access === FREE && type.access !== FREE),
    index,
    scheduler: isolated ? schedulers.findIndex(({ name }) => name === type.schedulerName) : 0,
  }));
}

/** Ends an error about an unknown name. */
export function choices(names: readonly string[]): string {
  return names.length > 0 ? `Use one of: ${names.join(', ')}.` : 'There are none.';
}
