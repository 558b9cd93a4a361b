import type { Silo } from '../activation/silo.js';
import { Slots } from '../base/slots.js';
import type { Address, TypeInfo } from '../protocol/manifest.js';
import { PRIVATE } from './index.js';
import type { Mover } from './migration.js';
import type { WorkerTransport } from './near-calls.js';
import type { OwnerView } from './owner-view.js';
import { RegionGroup } from './region-group.js';
import { RegionMailbox, SharedMailbox } from './region-mailbox.js';

/** Which activations live on this worker. */
export class Catalog {
  readonly #silo: Silo;
  readonly #core: OwnerView;
  readonly #mover: Mover;
  readonly #groups = new Slots<RegionGroup>();
  /** By type, and then by key. */
  readonly #stateless: Map<string, RegionGroup>[];

  constructor(silo: Silo, core: OwnerView, mover: Mover) {
    this.#silo = silo;
    this.#core = core;
    this.#mover = mover;
    this.#stateless = silo.types.map(() => new Map());
  }

  all(): RegionGroup[] {
    return this.#groups.values();
  }

  /** Any entry's group on this worker: its own, or for a stateless grain's mailbox this worker's activation. */
  of(entry: number): RegionGroup | undefined {
    const core = this.#core;
    const group = this.#groups.get(core.localOf(entry));
    if (group?.entry === entry) return group;
    for (const each of this.#stateless[core.typeOf(entry)]?.values() ?? [])
      if (each.shared?.entry === entry) return each;
    return undefined;
  }

  /** For an entry that this worker owns. */
  ofOwn(entry: number): RegionGroup | undefined {
    return this.#groups.get(this.#core.localOf(entry));
  }

  add(type: TypeInfo, key: string, entry: number): RegionGroup {
    const group = new RegionGroup(
      this.#silo,
      new RegionMailbox(this.#silo, this.#core, type, key, entry),
      this.#mover,
    );
    group.local = this.#groups.add(group);
    this.#core.wasm.ownerSetLocal(entry, group.local);
    return group;
  }

  stateless(type: TypeInfo, key: string): RegionGroup | undefined {
    return this.#stateless[type.index]?.get(key);
  }

  /** Undefined if the region has no room for it. */
  addStateless(type: TypeInfo, key: string): RegionGroup | undefined {
    const address: Address = { type, key, entry: 0, generation: 0 };
    if (!this.#core.resolve(address, PRIVATE)) return undefined;
    const group = this.add(type, key, address.entry);
    group.shared = new SharedMailbox(this.#silo, this.#core, type, key, 0);
    this.#stateless[type.index]?.set(key, group);
    group.schedule();
    return group;
  }

  /** `isOwner` is false if the entry has gone to another worker. */
  remove(group: RegionGroup, isOwner: boolean): void {
    const core = this.#core;
    const { shared } = group;
    if (isOwner) core.wasm.ownerSetLocal(group.entry, 0);
    this.#groups.delete(group.local);
    group.leave();
    (this.#silo.transport as WorkerTransport).neighbours[group.type.index]?.delete(group.key);
    if (!shared) return;
    shared.withdrawRefusal();
    this.#stateless[group.type.index]?.delete(group.key);
    // Whoever visits the mailbox without an activation for it retires it.
    if (shared.entry !== 0) core.wakeOwner(shared);
  }
}
