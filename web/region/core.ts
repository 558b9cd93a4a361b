import type { instantiate } from '../../build/core.js';
import * as L from '../../core-as/layout.js';
import { copyBytes } from '../base/bytes.js';
import type { Packet } from '../protocol/header.js';
import type { Address } from '../protocol/manifest.js';
import { type Engine, nativeEngine } from './engine.js';

type Exports = Awaited<ReturnType<typeof instantiate>>;

const WASM_PAGE = 65536;
const MOST_CLAIMED = 256;

export function createRegion(bytes: number): WebAssembly.Memory {
  const pages = Math.ceil(bytes / WASM_PAGE);
  return new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
}

/** One thread's handle on the region: what any thread may do, as a caller. */
export class Core {
  /** Only this folder calls it. core-as/index.ts says what each operation does, and who may call it. */
  readonly wasm: Exports;
  readonly bytes: Uint8Array;
  readonly view: DataView;
  readonly words: Int32Array;
  readonly units: Uint16Array;
  readonly workerId: number;
  /** How many threads, and processors, the region has room for. */
  readonly capacity: number;
  /** This thread's record. */
  readonly self: number;
  /** From a run until the loop pauses, a call may claim its grain's group, if that is on this worker and has nothing to do. */
  mayClaim = false;
  /** The entries of the groups that this worker has claimed and not yet run. */
  readonly claimed: number[] = [];
  readonly #engine: Engine;

  constructor(
    module: WebAssembly.Module,
    memory: WebAssembly.Memory,
    workerId: number,
    engine = nativeEngine,
  ) {
    const { buffer } = memory;
    // A copy, since V8 keeps the original as a dictionary, and would look up each operation by its name.
    this.wasm = { ...engine.instantiate(module, memory) } as Exports;
    this.#engine = engine;
    this.bytes = new Uint8Array(buffer);
    this.view = new DataView(buffer);
    this.words = new Int32Array(buffer);
    this.units = new Uint16Array(buffer);
    this.workerId = workerId;
    this.capacity = this.wasm.anyAttach(buffer.byteLength, workerId);
    this.self = this.wasm.anyThreadOf(workerId);
  }

  /**
   * Also for a word of another thread's that is asked for at every step. A change may then show a moment late,
   * which loses no wake-up: `park` reads atomically.
   */
  get(address: number): number {
    return this.words[address >> 2] as number;
  }

  set(address: number, value: number): void {
    this.words[address >> 2] = value;
  }

  /** In V8 a call into Wasm is several times faster than `Atomics.load`. */
  read(address: number): number {
    return this.wasm.anyRead(address);
  }

  write(address: number, value: number): void {
    Atomics.store(this.words, address >> 2, value);
  }

  fill(message: number, { bytes, length }: Packet): void {
    copyBytes(bytes, 0, length, this.bytes, message + L.M_PAYLOAD);
  }

  /** Finds or creates the grain's entry. False if there is no room. */
  resolve(address: Address, placement = address.type.placement, isSending = false): boolean {
    const { key, type } = address;
    const block = this.wasm.anyOpenKey(key.length, placement, isSending);
    if (block === 0) return false;
    const at = (block + L.K_TEXT) >> 1;
    for (let index = 0; index < key.length; index++) this.units[at + index] = key.charCodeAt(index);
    const epoch = this.get(L.ENTRY_EPOCH);
    const entry = this.wasm.anyResolve(type.index, block, key.length, placement, type.scheduler, isSending);
    if (entry < 0) return false;
    address.entry = entry;
    address.epoch = epoch;
    address.generation = this.wasm.anyResolvedGeneration();
    return true;
  }

  /** Movable grains that wait behind others must be in the run queue, where the page sees that they need a worker. */
  mayClaimFor({ placement }: Address['type']): boolean {
    return this.mayClaim && this.claimed.length < (placement === L.MOVABLE ? 1 : MOST_CLAIMED);
  }

  /** The call's block, or NO_ROOM, NO_ENTRY or MAILBOX_FULL. */
  send(address: Address, id: number, method: number, flags: number, packet: Packet): number {
    const { wasm } = this;
    const call = wasm.anyOpenMessage(id, method, flags, packet.length, false);
    if (call === 0) return L.NO_ROOM;
    this.fill(call, packet);
    this.units[(call + L.M_SENDER) >> 1] = address.sender ?? 0;
    const most = address.type.exempt?.[method] ? 2 ** 31 - 1 : address.type.maxQueuedCalls;
    const isKnown = address.epoch === this.get(L.ENTRY_EPOCH);
    const mayClaim = this.mayClaimFor(address.type);
    let answer = !isKnown ? L.STALE : wasm.anySend(address.entry, address.generation, call, most, mayClaim);
    while (answer === L.STALE) {
      if (!this.resolve(address, address.type.placement, true)) {
        wasm.anyDiscard(call);
        return L.NO_ENTRY;
      }
      answer = wasm.anySend(address.entry, address.generation, call, most, mayClaim);
    }
    if (answer === L.CLAIMED) this.claimed.push(address.entry);
    return answer >= 0 ? call : answer;
  }

  /** False if there is no room now. */
  notify(to: number, kind: number, id: number, flags: number, packet: Packet): boolean {
    const notice = this.wasm.anyOpenNotice(to, kind, id, flags, packet.length);
    if (notice === 0) return false;
    this.fill(notice, packet);
    this.wasm.anyNotify(notice);
    return true;
  }

  /** Has the mailbox's owner look at it. Returns that worker's id, or 0. */
  wakeOwner(address: Address): number {
    const owner = this.wasm.anyWakeOwner(address.entry, address.generation, address.epoch ?? -1);
    return owner === L.STALE && this.resolve(address) ? this.wakeOwner(address) : Math.max(owner, 0);
  }

  /** Whether the heap has room for this many bytes in one piece. */
  hasRunOf(bytes: number): boolean {
    return this.wasm.anyFindRun(((L.M_PAYLOAD + bytes) >> 12) + 1) >= 0;
  }

  /** Also true for a thread that is fenced. */
  hasReplies(): boolean {
    const { self } = this;
    return (this.get(self + L.T_HEAD) | this.get(self + L.T_INBOX) | this.get(self + L.T_GUARD)) !== 0;
  }

  /** This thread's oldest reply or notice, left in place; or 0, or AGAIN. */
  peekReply(): number {
    // Each step of a worker begins here, so a fenced one traps even if there is none.
    return this.hasReplies() ? this.wasm.anyPeekReply() : 0;
  }

  /** The id of the worker that has started the call and not yet answered, or 0. */
  serverOf(call: number): number {
    return this.read(call + L.M_STATE) >>> L.SERVER_SHIFT;
  }

  typeOf(entry: number): number {
    return this.get(entry + L.E_TYPE) & 0xffff;
  }

  /** Unit by unit, since a text decoder would replace lone surrogates. */
  keyOf(entry: number): string {
    const key = this.get(entry + L.E_KEY);
    const start = (key + L.K_TEXT) >> 1;
    const end = start + (this.units[(key + L.K_LENGTH) >> 1] as number);
    // Joining unit by unit is quicker, but from 13 units on engines keep every intermediate string.
    if (end - start > 12) return Reflect.apply(String.fromCharCode, null, this.units.subarray(start, end));
    let text = '';
    for (let at = start; at < end; at++) text += String.fromCharCode(this.units[at] as number);
    return text;
  }

  kindOf(message: number): number {
    return this.bytes[message + L.M_KIND] as number;
  }

  flagsOf(message: number): number {
    return this.bytes[message + L.M_FLAGS] as number;
  }

  idOf(message: number): number {
    return this.get(message + L.M_ID);
  }

  callerOf(message: number): number {
    return this.get(message + L.M_CALLER);
  }

  payloadOf(message: number): number {
    return (this.get(message + L.M_OVERFLOW) || message) + L.M_PAYLOAD;
  }

  lengthOf(message: number): number {
    return this.get((this.get(message + L.M_OVERFLOW) || message) + L.M_LENGTH);
  }

  /** Whether someone interrupted this thread since it last asked. */
  takeInterrupt(): boolean {
    const address = this.self + L.T_INTERRUPT;
    return this.get(address) !== 0 && Atomics.exchange(this.words, address >> 2, 0) !== 0;
  }

  awakeThreads(): number {
    return this.read(L.AWAKE_THREADS);
  }

  /** False once someone has brought it work. */
  isParked(): boolean {
    return this.read(this.self + L.T_SIGNAL) === L.PARKED;
  }

  /** After `park`. Undefined if the thread was woken meanwhile. */
  wait(mostMs = Infinity): Promise<unknown> | undefined {
    return this.#engine.wait(this.words, (this.self + L.T_SIGNAL) >> 2, L.PARKED, mostMs);
  }
}
