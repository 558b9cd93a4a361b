import { Group } from '../activation/group.js';
import type { IncomingCall } from '../activation/mailbox.js';
import type { Silo } from '../activation/silo.js';
import { type Access, FREE } from '../protocol/manifest.js';
import type { Mover, RegionMigration } from './migration.js';
import type { RegionMailbox, SharedMailbox } from './region-mailbox.js';

/** A group over an entry of the directory. It may be one of a stateless grain's several, or move to another worker. */
export class RegionGroup extends Group<RegionMailbox> {
  /** Its index in the catalog. */
  local = 0;
  /** Where a stateless activation gets its calls. Its own mailbox stays empty. */
  shared: SharedMailbox | undefined;
  readonly #mover: Mover;
  #migration: RegionMigration | undefined;

  constructor(silo: Silo, mailbox: RegionMailbox, mover: Mover) {
    super(silo, mailbox);
    this.#mover = mover;
  }

  get entry(): number {
    return this.mailbox.entry;
  }

  /** Only for a movable grain. */
  get migration(): RegionMigration {
    this.#migration ??= new (this.#mover.migrationClass as typeof RegionMigration)(this.mailbox, this.#mover);
    return this.#migration;
  }

  override get keepsCallsWaiting(): boolean {
    return this.shared ? this.shared.hasRefused : super.keepsCallsWaiting;
  }

  override reconsider(): void {
    this.shared?.withdrawRefusal();
  }

  override notePermit(): void {
    if (this.shared) this.shared.mayHoldPermit = true;
    super.notePermit();
  }

  /** Whether a plain call to its empty mailbox would be the next to start, and would do so now. */
  startsAtOnce(access: Access): boolean {
    const { activation } = this;
    return (
      activation.isActive &&
      !this.transactionLock &&
      !activation.behaviour.mayInterleave &&
      !activation.requests.streams?.size &&
      this.queue.admitsAtOnce(access) &&
      !this.claim?.mustWait()
    );
  }

  /** For a stateless activation that owns `shared` just now. Takes at most one call, and returns it if it starts at once. */
  visit(shared: SharedMailbox): IncomingCall | undefined {
    const { activation, queue, type } = this;
    const { phase } = activation;
    const isActive = phase === 'active' || phase === 'draining';
    const isOpen = (phase === 'created' || activation.intake === 'all') && !queue.keepsCall;
    const before = queue.taken;
    const takesPermitted = shared.mayHoldPermit && activation.intake === 'all' && type.access !== FREE;
    let call = takesPermitted ? queue.takePermitted(shared, activation.requests) : undefined;
    if (!call && queue.taken === before) {
      shared.mayHoldPermit &&= activation.intake !== 'all';
      call = queue.takeShared(shared, activation.requests, isOpen, type.access !== FREE);
    }
    // Where transactions come, only the lock lets a call start.
    if (call && isActive && !call.ticket && !this.transactionLock && (isOpen || activation.isServing))
      return call;
    if (call) queue.keep(call);
    if (queue.taken !== before) this.schedule();
    else if (shared.waiting > 0) shared.refuse();
    return undefined;
  }
}
