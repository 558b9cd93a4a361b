// What the parts of this folder need of the worker and of each other. A worker loads the folder only if a grain
// type has the scope 'origin', as a persistent one has by default.

import type { Group } from '../../activation/group.js';
import type { Behaviour } from '../../activation/host.js';
import type { Diagnostic } from '../../protocol/diagnostic.js';
import type { TypeInfo } from '../../protocol/manifest.js';
import type { Settings } from '../../protocol/settings.js';
import type { ServingLinkThread } from '../../remote/link.js';
import type { Store } from '../../storage/store.js';
import type { WorkerPlatform } from '../platform.js';
import type { Lease } from './lease.js';

export interface TabsThread extends ServingLinkThread {
  readonly settings: Settings;
  readonly types: readonly TypeInfo[];
  behaviourOf(type: TypeInfo): Behaviour;
  readonly loop: { resume(): void };
  /** Whether the page has given this worker up. */
  isFenced(): boolean;
  report(diagnostic: Diagnostic): void;
  /** False if this app has never stored anything. */
  mayHaveStorage(): Promise<boolean>;
  openStore(): Store | Promise<Store>;
}

/** `Tabs`, as its grains and peers see it. */
export interface TabsView {
  readonly thread: TabsThread;
  readonly platform: WorkerPlatform;
  readonly lease: Lease;
  /** Why other tabs cannot reach this worker. Undefined once they can. */
  readonly failure: { error: unknown } | 'not yet' | undefined;
  /** Web Locks or channels have never worked here. */
  readonly isCutOff: boolean;
  /** The names of the grains that another tab has had, or asked for, with a newer version of their type. */
  readonly outdated: Set<string>;
  nextTerm(): number;
  tell(what: 'who' | 'busy' | 'taken', grain: GrainView): void;
  watch(check: SilenceCheck): void;
  remove(grain: GrainView): void;
}

/** An `OriginGrain`, as its lock and its follower see it. */
export interface GrainView {
  /** Its type and key as JSON. */
  readonly name: string;
  readonly label: string;
  /** Of its type's state and methods, in this tab's code. */
  readonly version: number;
  readonly group: OriginGroup;
  readonly follower: SilenceCheck & { readonly isHandedOver: boolean; noteTaken(): void };
  noteLockLost(): void;
  /** Fails the calls that wait. */
  refuse(error: unknown): void;
}

/** Something that waits for another tab, which may be frozen. */
export interface SilenceCheck {
  /** Called each `tickMs` while it returns true. Count ticks, not time, or this tab's own pauses look like silence. */
  checkSilence(tickMs: number): boolean;
}

export type OriginGroup = Pick<Group, 'type' | 'key' | 'queue' | 'hasLegacy' | 'activation' | 'schedule'>;
