import type { Settings } from './settings.js';

/** How a request is admitted. */
export const ORDINARY = 0;
export const READ_ONLY = 1;
export const FREE = 2;
export type Access = typeof ORDINARY | typeof READ_ONLY | typeof FREE;

// Where a grain type's activations live.
/** One, which stays on its worker. */
export const PLAIN = 0;
export const MOVABLE = 1;
/** A stateless grain, or a scheduler's tasks: one on each worker, which all take calls from one mailbox. */
export const SHARED = 2;

/** The index of a method that is not on the class's prototype: its name travels in the envelope. */
export const BY_NAME = 0xffff;

export interface MethodInfo {
  name: string;
  index: number;
  access: Access;
  isStream: boolean;
  /** As declared, also where it is free. */
  isReadOnly: boolean;
  isTransaction?: boolean;
}

export interface TypeManifest {
  name: string;
  schedulerName: string;
  /** PLAIN, MOVABLE or SHARED. */
  placement: number;
  maxQueuedCalls: number;
  /** The access of a method that is not listed. */
  access: Access;
  /** Whether `mayInterleave` may free a call that its method does not. */
  asks: boolean;
  persists: boolean;
  /** It has one activation among all tabs, as a persistent grain has by default. */
  isOrigin: boolean;
  /** Its options say so themselves. It then fails without Web Locks, and takes only values that can cross tabs. */
  asksForOrigin: boolean;
  methods: MethodInfo[];
}

/** What `host` was given. Every worker of a runtime must report the same. */
export interface Manifest {
  grains: TypeManifest[];
  tasks: MethodInfo[];
}

export interface TypeInfo extends Readonly<TypeManifest> {
  readonly index: number;
  /** The index of its scheduler. */
  readonly scheduler: number;
  /** By method: whether a call gets in however full the mailbox is. */
  readonly exempt: readonly boolean[];
  /** Whether some of its calls may start ahead of others that wait. */
  readonly hasOvertaking: boolean;
  /** Only on a server's client: what stands for `name` in a reference that is passed on. */
  readonly alias?: string;
  /** Only on a server, which has no region: why a call is refused when there is no room for it, and the way out. */
  readonly whenFull?: string;
}

/** A method that is not in the manifest: a hook, or a function in a field. */
export const unlisted = (name: string, access: Access = ORDINARY): MethodInfo => ({
  name,
  index: BY_NAME,
  access,
  isStream: false,
  isReadOnly: false,
});

export const methodOf = ({ methods, access }: TypeManifest, name: string): MethodInfo =>
  methods.find((method) => method.name === name) ?? unlisted(name, access);

/** A grain, as a transport is told to send to it. */
export interface Address {
  readonly type: Pick<TypeInfo, 'index' | 'placement' | 'scheduler' | 'maxQueuedCalls' | 'exempt'>;
  readonly key: string;
  /** Who calls it, as 16 bits. */
  readonly sender?: number;
  /** Where the transport last found the grain, and how it tells that this still holds. `entry` starts at 0. */
  entry: number;
  generation: number;
  epoch?: number;
}

/** The type whose methods are the tasks. Its key is the name of their scheduler. */
export const TASKS = '(task)';
/** Beside the tasks: the one through which the page has a worker use the storage. */
export const SYSTEM = '(system)';
export const LONGEST_KEY = 8192;
export const DEFAULT_MAX_QUEUED_CALLS = 1_000_000;

export const hasTransactions = ({ grains }: Manifest): boolean =>
  grains.some(({ methods }) => methods.some(({ isTransaction }) => isTransaction));

/** Numbers the grain types, and after them each scheduler's tasks, alike on every thread. */
export function numberTypes(manifest: Manifest, { schedulers, isolated }: Settings): TypeInfo[] {
  const tasks = schedulers.map(
    ({ name }): TypeManifest => ({
      name: TASKS,
      schedulerName: name,
      placement: SHARED,
      maxQueuedCalls: DEFAULT_MAX_QUEUED_CALLS,
      access: FREE,
      asks: false,
      persists: false,
      isOrigin: false,
      asksForOrigin: false,
      methods: manifest.tasks,
    }),
  );
  return [...manifest.grains, ...tasks].map((type, index) => ({
    name: type.name,
    schedulerName: type.schedulerName,
    placement: type.placement,
    maxQueuedCalls: type.maxQueuedCalls,
    access: type.access,
    asks: type.asks,
    persists: type.persists,
    isOrigin: type.isOrigin,
    asksForOrigin: type.asksForOrigin,
    methods: type.methods,
    // A method that interleaves may be the only way to free a grain that is stuck.
    exempt: type.methods.map(({ access }) => access === FREE && type.access !== FREE),
    hasOvertaking: type.asks || (type.access !== FREE && type.methods.some(({ access }) => access === FREE)),
    index,
    scheduler: isolated ? schedulers.findIndex(({ name }) => name === type.schedulerName) : 0,
  }));
}

/** Ends an error about an unknown name. */
export function choices(names: readonly string[]): string {
  return names.length > 0 ? `Use one of: ${names.join(', ')}.` : 'There are none.';
}
