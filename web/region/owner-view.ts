import * as L from '../../core-as/layout.js';
import type { CallHeader } from '../activation/mailbox.js';
import type { Packet } from '../protocol/header.js';
import type { Address } from '../protocol/manifest.js';
import { Core } from './core.js';

const STAMPS_PER_MS = 16;

/** A worker's handle on the region: it also owns groups and serves calls. */
export class OwnerView extends Core {
  /** How many of `claimed` are in the order of a stack. The rest are in the order of their calls. */
  #turned = 0;

  // The worker itself.

  isFenced(): boolean {
    return (this.read(this.self + L.T_GUARD) & L.FENCED) !== 0;
  }

  fenceSelf(): void {
    this.wasm.pageFence(this.workerId);
  }

  /** `now` is on the page's clock. */
  beat(now: number): void {
    this.set(this.self + L.T_STEP_AT, now);
    this.set(this.self + L.T_BEAT, this.get(this.self + L.T_BEAT) + 1);
  }

  setRunning(entry: number): void {
    this.set(this.self + L.T_RUNNING, entry);
  }

  setMethod(method: number): void {
    this.set(this.self + L.T_METHOD, method);
  }

  /** Taking a group undoes it. */
  markIdle(): void {
    this.set(this.self + L.T_IDLE, 1);
    this.set(this.self + L.T_IDLE_COUNT, this.get(this.self + L.T_IDLE_COUNT) + 1);
  }

  /** Changes whenever that worker runs out of work. */
  idleCountOf(workerId: number): number {
    return this.get(this.wasm.anyThreadOf(workerId) + L.T_IDLE_COUNT);
  }

  isTracing(): boolean {
    return this.get(L.TRACING) !== 0;
  }

  // Its processor.

  /** The index of the scheduler that it works for, or -1 in the pool. */
  scheduler(): number {
    const processor = this.read(this.self + L.T_PROCESSOR);
    return processor === 0 ? -1 : this.read(processor + L.P_SCHEDULER);
  }

  isRecalled(): boolean {
    const processor = this.read(this.self + L.T_PROCESSOR);
    return processor !== 0 && this.read(processor + L.P_OWNERSHIP) === L.CLOSED;
  }

  isActive(): boolean {
    const processor = this.read(this.self + L.T_PROCESSOR);
    return processor !== 0 && this.read(processor + L.P_ACTIVE) !== 0;
  }

  schedule(entry: number, type: Address['type']): void {
    if (this.wasm.workerSchedule(entry, this.mayClaimFor(type))) this.claimed.push(entry);
  }

  /**
   * The first of the groups that the latest run has claimed, or else what earlier runs have left; or 0. So a tree
   * of calls is walked depth first, and few of them are open at a time.
   */
  takeClaimed(): number {
    const { claimed } = this;
    for (let low = this.#turned, high = claimed.length - 1; low < high; low++, high--) {
      const entry = claimed[low] as number;
      claimed[low] = claimed[high] as number;
      claimed[high] = entry;
    }
    const entry = claimed.pop() ?? 0;
    this.#turned = claimed.length;
    return entry;
  }

  /** Sends the groups that it has claimed to the back of the run queue. */
  queueClaimed(): void {
    while (this.claimed.length > 0) this.wasm.ownerRelease(this.takeClaimed(), true);
  }

  /** Groups that it sees for the first time count as runnable since `sinceMs`. */
  takeGroup(sinceMs: number): number {
    return this.wasm.workerTakeGroup((sinceMs * STAMPS_PER_MS) | 0);
  }

  // Entries that it owns.

  waitedMs(entry: number, nowMs: number): number {
    return ((((nowMs * STAMPS_PER_MS) | 0) - this.get(entry + L.E_SINCE)) | 0) / STAMPS_PER_MS;
  }

  /** Points `address` at an entry that it owns. */
  locate(address: Address, entry: number): void {
    address.entry = entry;
    address.generation = this.get(entry + L.E_GENERATION);
    address.epoch = this.read(L.ENTRY_EPOCH);
  }

  /** Whether the entry that `locate` gave it, and that it owns again, is still the same grain's. */
  isAt({ entry, generation, epoch }: Address): boolean {
    return generation === this.get(entry + L.E_GENERATION) && epoch === this.get(L.ENTRY_EPOCH);
  }

  localOf(entry: number): number {
    return this.get(entry + L.E_LOCAL);
  }

  migrationStateOf(entry: number): number {
    return this.get(entry + L.E_MIGRATION_STATE);
  }

  /** The oldest call that is not yet classified, or 0. One that comes just now makes the group run again. */
  peekFresh(entry: number): number {
    return (
      this.get(entry + L.E_FRESH) | (this.get(entry + L.E_INBOX) & ~L.STATE_BITS) &&
      this.wasm.ownerPeekFresh(entry)
    );
  }

  /** Whether its mailbox has no call, but for one that comes just now. */
  isEmpty(entry: number): boolean {
    const inbox = this.get(entry + L.E_INBOX) & ~L.STATE_BITS;
    return (inbox | this.get(entry + L.E_FRESH) | this.get(entry + L.E_WAITING)) === 0;
  }

  /** The oldest call in the mailbox, or 0. */
  peekAny(entry: number): number {
    const fresh = this.wasm.ownerPeekFresh(entry);
    return (this.get(entry + L.E_WAITING_COUNT) > 0 && this.wasm.ownerPeekWaiting(entry)) || fresh;
  }

  /** False if there is no room for the migration state, or no other processor. */
  handOver(entry: number, flags: number, packet: Packet, towardWorkerId = 0): boolean {
    const migrationState = this.wasm.anyOpenMessage(0, 0, flags, packet.length, false);
    if (migrationState === 0) return false;
    this.fill(migrationState, packet);
    return Boolean(this.wasm.ownerHandOver(entry, migrationState, towardWorkerId));
  }

  // Calls that it serves.

  /** For a call that has no block: as `count` in core-as/counters.ts. */
  count(counter: number, { scheduler }: Address['type']): void {
    const address = this.self + L.T_COUNTERS + (counter * L.MAX_SCHEDULERS + scheduler) * 8;
    this.#add(address, 1);
    if (counter !== L.DEQUEUED) this.#add(this.self + L.T_NEAR_OPEN, counter === L.ARRIVED ? 1 : -1);
    if (counter !== L.COMPLETED) this.#add(this.self + L.T_NEAR_QUEUED, counter === L.ARRIVED ? 1 : -1);
  }

  #add(address: number, change: number): void {
    this.set(address, this.get(address) + change);
  }

  /** Gives a block to such a call, which this worker has made. Returns that, or 0 if there is no room. */
  adopt(
    { entry, type }: Pick<Address, 'entry' | 'type'>,
    { id, method, sender }: CallHeader,
    packet: Packet,
    hasStarted: boolean,
  ): number {
    const call = this.wasm.anyOpenMessage(id, method, 0, packet.length, hasStarted);
    if (call === 0) return 0;
    this.fill(call, packet);
    this.units[(call + L.M_SENDER) >> 1] = sender;
    this.wasm.ownerAdopt(entry, call, type.scheduler, hasStarted);
    this.#add(this.self + L.T_NEAR_OPEN, -1);
    if (!hasStarted) this.#add(this.self + L.T_NEAR_QUEUED, -1);
    return call;
  }

  methodOf(call: number): number {
    return this.units[(call + L.M_METHOD) >> 1] as number;
  }

  /** False if there is no room for the packet. */
  reply(call: number, kind: number, flags: number, packet: Packet): boolean {
    const message = this.wasm.ownerOpenReply(call, packet.length);
    if (message === 0) return false;
    this.fill(message, packet);
    this.wasm.ownerReply(call, kind, flags);
    return true;
  }
}
