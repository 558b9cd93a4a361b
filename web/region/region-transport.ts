import { AGAIN, M_STATE, RETURNED } from '../../core-as/layout.js';
import { Outboxes, type ServingTransport } from '../calls/outboxes.js';
import {
  type CallStage,
  EMPTY,
  keep,
  MOST_RECEIVED,
  MOST_RECEIVED_BYTES,
  type Receiver,
  type SendingGrain,
} from '../calls/transport.js';
import { encode } from '../codec/index.js';
import type { Platform } from '../platform/platform.js';
import { CALL_CHANGED, NOTICE, type Packet, TIMED_OUT } from '../protocol/header.js';
import { type Address, SHARED } from '../protocol/manifest.js';
import type { Core } from './core.js';

/** The outbox of aborts that found no room. They hang on their call's block, and so have no receiver. */
const ABORTS = -1;

/** The longest that work waits for a thread while other threads have all the cores. */
const NAP_MS = 1;

/** Calls and replies through the region. */
export class RegionTransport implements ServingTransport {
  readonly core: Core;
  /** It spins only while no more threads than this are awake. */
  readonly #mostAwake: number;
  readonly outboxes: Outboxes;
  /** By handle, the aborts in the outbox. Handles are reused, so each entry checks that it is still there. */
  readonly #aborting = new Map<number, Set<Packet>>();
  #isStalled = false;
  #isWaiting = false;
  readonly #cores: number;
  /** Whether the latest wait is a nap, as core-as/parking.ts describes, and whether it ran out with no work. */
  #isNap = false;
  #hasSleptOut = false;

  constructor(platform: Platform & { isParallel: boolean; hardwareThreads: number }, core: Core) {
    this.core = core;
    this.#mostAwake = platform.isParallel ? platform.hardwareThreads : 0;
    this.#cores = platform.hardwareThreads;
    this.outboxes = new Outboxes(platform.pacing);
  }

  send(address: Address, id: number, method: number, flags: number, packet: Packet): number {
    return this.core.send(address, id, method, flags, packet);
  }

  cancel(handle: number, address: Address, timeoutMs: number): void {
    const hasStarted = this.core.wasm.anyCancel(handle) !== 0;
    if (hasStarted) {
      this.#tellServer(handle);
      return;
    }
    const owner = this.core.wakeOwner(address);
    if (owner > 0 && timeoutMs > 0)
      this.notify(owner, TIMED_OUT, address.entry, 0, encode(timeoutMs, 'timeout', {}));
  }

  hasRoomFor(bytes: number): boolean {
    return !this.core.wasm.anyIsNearlyFull() && this.core.hasRunOf(bytes);
  }

  stageOf(handle: number): CallStage {
    const state = this.core.read(handle + M_STATE);
    return state === 0 ? 'queued' : state & RETURNED ? 'answered' : 'out';
  }

  serverOf(handle: number, address: Address): number {
    const server = handle && this.core.serverOf(handle);
    return server || (address.type.placement === SHARED ? 0 : this.core.wakeOwner(address));
  }

  abort(handle: number, reason: Packet): void {
    const attach = (packet: Packet) => {
      const message = this.core.wasm.anyOpenMessage(0, 0, 0, packet.length, true);
      if (message === 0) return false;
      this.core.fill(message, packet);
      this.core.wasm.anyAbort(handle, message);
      this.#tellServer(handle);
      return true;
    };
    if (attach(reason)) return;
    const kept = keep(reason);
    this.#aborting.set(handle, (this.#aborting.get(handle) ?? new Set()).add(kept));
    this.outboxes.add(ABORTS, undefined, () => !this.#aborting.get(handle)?.has(kept) || attach(kept));
  }

  consume(handle: number, items: number): void {
    this.core.wasm.anyConsume(handle, items);
    this.#tellServer(handle);
  }

  // We change the block and then read its server; a server claims the block and then reads it.
  // So a server that is not told has seen the change.
  #tellServer(handle: number): void {
    const server = this.core.serverOf(handle);
    if (server !== 0) this.notify(server, CALL_CHANGED, handle, 0, EMPTY);
  }

  notify(to: number, kind: number, id: number, flags: number, packet: Packet, sender?: SendingGrain): void {
    this.outboxes.send(to, sender, packet, (bytes) => this.core.notify(to, kind, id, flags, bytes));
  }

  receive(receiver: Receiver): boolean {
    const core = this.core;
    this.#isStalled = false;
    let message = core.peekReply();
    let received = 0;
    for (let bytes = 0; message > 0 && received < MOST_RECEIVED && bytes < MOST_RECEIVED_BYTES; received++) {
      const kind = core.kindOf(message);
      if (!receiver.receive(kind, core.idOf(message), core.flagsOf(message), core, core.payloadOf(message))) {
        this.#isStalled = true;
        break;
      }
      if (this.#aborting.size > 0 && kind < NOTICE) this.#aborting.delete(message);
      bytes += core.lengthOf(message);
      message = core.wasm.anyNextReply();
    }
    return received > 0 || message === AGAIN;
  }

  poll(times: number): boolean {
    return Boolean(this.core.wasm.anyPoll(!this.#isStalled, times));
  }

  maySpin(): boolean {
    return this.#mostAwake > 0 && this.core.awakeThreads() <= this.#mostAwake;
  }

  park(resume: () => void): boolean {
    const core = this.core;
    if (!this.#isWaiting) this.#isNap = !this.#hasSleptOut && core.awakeThreads() > this.#cores;
    if (!core.wasm.anyPark(!this.#isStalled, this.#isNap ? this.#cores : 0)) return false;
    if (this.#isWaiting) return true;
    const woken = core.wait(this.#isNap ? NAP_MS : Infinity);
    if (!woken) return false;
    this.#isWaiting = true;
    void woken.then(() => {
      this.#isWaiting = false;
      this.#hasSleptOut = core.isParked();
      resume();
    });
    return true;
  }

  unpark(): void {
    this.core.wasm.anyUnpark();
  }
}
