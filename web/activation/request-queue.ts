// Which request of an activation starts next. Calls, timer ticks and stream pulls wait in one order.
//
// Calls wait in the mailbox, and the others in the line here. Each has a place, and the lower goes first.
// A call whose arguments travel out of band waits for them in its sender's lane, as do that sender's
// later calls. Nobody else waits for it.

import { Fifo } from '../base/fifo.js';
import type { Chain } from '../calls/call-chain.js';
import { madeBeforeClear } from '../calls/call-errors.js';
import { type Access, FREE, ORDINARY, READ_ONLY } from '../protocol/manifest.js';
import type { WorkItemGroup } from './host.js';
import type { Intake } from './lifecycle.js';
import type { IncomingCall, Mailbox } from './mailbox.js';
import type { Request } from './request.js';

/** Decides a call's access. It throws what `mayInterleave` throws. */
export interface Classifier {
  /** Undefined if that depends on arguments which are not here yet. */
  classify(call: IncomingCall): Access | undefined;
  isPermitted(chain: Chain | undefined): boolean;
}

interface Held {
  call: IncomingCall;
  place: number;
  isDecided: boolean;
}

/** How far behind a sender that keeps it waiting a stateless activation looks for other senders' calls. */
const MOST_PASSED = 256;

const isBefore = (a: { place: number }, b: { place: number }) => ((a.place - b.place) | 0) < 0;
const isCall = (request: Request): request is IncomingCall => request.kind === 'call';

export class RequestQueue {
  // The requests that are running.
  writers = 0;
  readers = 0;
  free = 0;
  /** Calls that have left the mailbox and have not started. */
  taken = 0;
  /** A permit has been delegated, so a call that waits may be free after all. */
  mayHoldPermit = false;
  readonly #mailbox: Mailbox;
  readonly #group: Pick<WorkItemGroup, 'schedule'>;
  /** By place. */
  #line: Fifo<Request> | undefined;
  /** Ticks and pulls that interleave, and so need no place. */
  #interleaving: Fifo<Request> | undefined;
  /** By sender, and each by place. */
  #lanes: Map<number, Fifo<Held>> | undefined;
  #picks = 0;

  constructor(mailbox: Mailbox, group: Pick<WorkItemGroup, 'schedule'>) {
    this.#mailbox = mailbox;
    this.#group = group;
  }

  count({ access }: Request, change: 1 | -1): void {
    if (access === ORDINARY) this.writers += change;
    else if (access === READ_ONLY) this.readers += change;
    else this.free += change;
  }

  /** Whether the end of a request may let another start. */
  get hasWaiting(): boolean {
    return Boolean(this.#line?.length) || this.#mailbox.waiting > 0;
  }

  hasCalls(): boolean {
    const mailbox = this.#mailbox;
    return Boolean(mailbox.peekFresh() || (mailbox.waiting > 0 && mailbox.peekWaiting())) || this.taken > 0;
  }

  /** The count of clears that the oldest call in the mailbox was made under. */
  get firstClears(): number {
    return (this.#mailbox.peekWaiting() ?? this.#mailbox.peekFresh())?.clears ?? 0;
  }

  /** For a tick or a pull. */
  submit(request: Request): void {
    if (request.access === FREE) {
      this.#interleaving ??= new Fifo();
      this.#interleaving.push(request);
    } else {
      request.place = this.#mailbox.nextPlace;
      this.#enterLine(request);
    }
  }

  /** The request that starts now, which the caller must `count`. */
  next(classifier: Classifier, intake: Intake): Request | undefined {
    if (intake === 'none') return undefined;
    // Those that interleave overtake the others, but no kind may starve another.
    const pick = this.#picks++;
    if (intake !== 'all' || (pick & 1 && this.#interleaving?.length)) return this.#interleaving?.shift();
    // Mostly nothing waits, unless looking at the fresh calls has just made it so.
    if (this.#isClear)
      return (
        this.#takeFresh(classifier) ??
        (this.#lanes || this.#mailbox.waiting > 0 ? this.next(classifier, intake) : undefined)
      );
    return (
      (this.#lanes && this.#takeArrived(classifier)) ||
      (this.mayHoldPermit && this.#takeLatePermitted(classifier)) ||
      (pick & 2 && this.#takeOldest()) ||
      this.#takeFresh(classifier) ||
      this.#takeOldest() ||
      (this.#lanes && this.#takeArrived(classifier)) ||
      this.#interleaving?.shift()
    );
  }

  /** Nothing waits but fresh calls. */
  get #isClear(): boolean {
    return !this.#lanes && !this.#interleaving?.length && !this.mayHoldPermit && !this.hasWaiting;
  }

  /** For a call that is ahead of all fresh ones. */
  admitsAtOnce(access: Access): boolean {
    return this.#isClear && this.#admits(access, false);
  }

  /** Ordinary and read-only requests start strictly in order, so a reader never passes a waiting writer. */
  #admits(access: Access, isBehind: boolean): boolean {
    if (access === FREE) return true;
    if (isBehind || this.writers > 0) return false;
    return access === READ_ONLY || this.readers === 0;
  }

  #takeLatePermitted(classifier: Classifier): Request | undefined {
    for (let before = -1; before !== this.taken; ) {
      before = this.taken;
      const call = this.takePermitted(this.#mailbox, classifier);
      if (call) return call;
    }
    this.mayHoldPermit = false;
    for (const call of this.#line?.remove((each) => isCall(each) && classifier.isPermitted(each.chain)) ?? [])
      this.#enterLane(call as IncomingCall, false, this.#lanes?.get((call as IncomingCall).sender), 0);
    return undefined;
  }

  #enterLine(request: Request): void {
    this.#line ??= new Fifo();
    this.#line.insert(request, isBefore);
  }

  /** Of the waiting calls and the line, the one with the lowest place, if it is admitted. */
  #takeOldest(): Request | undefined {
    const mailbox = this.#mailbox;
    for (;;) {
      const inLine = this.#line?.peek();
      const call = mailbox.waiting > 0 ? mailbox.peekWaiting() : undefined;
      const oldest = call && (!inLine || isBefore(call, inLine)) ? call : inLine;
      if (!oldest || !this.#admits(oldest.access, false)) return undefined;
      if (oldest === call) {
        if (call.take() && !this.#holds(call, true)) return call;
      } else {
        this.#line?.shift();
        if (!isCall(oldest) || this.#releases(oldest)) return oldest;
      }
    }
  }

  /** The first fresh call that may start. Those before it now wait. */
  #takeFresh(classifier: Classifier): IncomingCall | undefined {
    const mailbox = this.#mailbox;
    for (let call = mailbox.peekFresh(); call; call = mailbox.peekFresh()) {
      let access: Access | undefined;
      try {
        access = classifier.classify(call);
      } catch (error) {
        if (call.take()) call.refuse(error);
        continue;
      }
      call.access = access ?? ORDINARY;
      // Calls that could all start still take time, so in a backlog a free one is looked for behind them.
      if (access !== undefined && !this.#admits(access, this.hasWaiting || mailbox.isBacklogged)) {
        mailbox.defer(call);
      } else if (call.take()) {
        call.place = mailbox.nextPlace;
        if (!this.#holds(call, access !== undefined)) return call;
      }
    }
    return undefined;
  }

  /** Puts a call that has just been taken in its sender's lane, if it cannot start yet. */
  #holds(call: IncomingCall, isDecided: boolean): boolean {
    const lane = this.#lanes?.get(call.sender);
    const first = lane?.peek();
    if (call.hasArguments && (!first || isBefore(call, first))) return false;
    this.#enterLane(call, isDecided, (!call.hasArguments && this.#takeBack(call, lane)) || lane);
    if (!call.hasArguments) call.fetch(() => this.#group.schedule());
    return true;
  }

  #enterLane(call: IncomingCall, isDecided: boolean, lane = new Fifo<Held>(), added = 1): void {
    this.#lanes = (this.#lanes ?? new Map()).set(call.sender, lane);
    // A permit may have ended by the time that the call starts.
    lane.insert({ call, place: call.place, isDecided: isDecided && !call.chain }, isBefore);
    this.taken += added;
  }

  /** The lane anew, if later calls of this one's sender have gone from there to the line. They must wait again. */
  #takeBack(call: IncomingCall, lane: Fifo<Held> | undefined): Fifo<Held> | undefined {
    const isLater = (other: Request) =>
      isCall(other) && other.sender === call.sender && isBefore(call, other);
    const last = this.#line?.peekLast();
    const later = (last && isBefore(call, last) ? this.#line?.remove(isLater) : []) as IncomingCall[];
    if (later.length === 0) return undefined;
    const merged = new Fifo<Held>();
    for (const each of later) merged.push({ call: each, place: each.place, isDecided: true });
    for (let held = lane?.shift(); held; held = lane?.shift()) merged.insert(held, isBefore);
    return merged;
  }

  /** For a call that was kept here. False if its caller has given up, and been told that it never ran. */
  #releases(call: IncomingCall): boolean {
    this.taken--;
    if (!call.isCancelled) return true;
    call.refuse(undefined);
    return false;
  }

  /** Empties the lanes as far as arguments have arrived, until a request may start. */
  #takeArrived(classifier: Classifier): Request | undefined {
    const lanes = this.#lanes as Map<number, Fifo<Held>>;
    for (const [sender, lane] of lanes) {
      while (lane.peek()?.call.hasArguments) {
        const { call, isDecided } = lane.shift() as Held;
        if (lane.length === 0) lanes.delete(sender);
        try {
          if (!isDecided) call.access = classifier.classify(call) as Access;
        } catch (error) {
          this.taken--;
          call.refuse(error);
          continue;
        }
        if (call.access !== FREE) this.#enterLine(call);
        const request = call.access === FREE ? this.#releases(call) && call : this.#takeOldest();
        if (request) return request;
      }
    }
    if (lanes.size === 0) this.#lanes = undefined;
    return undefined;
  }

  // A stateless grain's activations share one mailbox. Each takes from it only what it can start.

  /**
   * Takes at most one call. Returns it if it may start; otherwise it waits for its arguments, and `taken` has
   * grown. `isOpen` asks for the oldest, and `takesStuck` for one that interleaves, which among those that
   * wait could get stuck.
   */
  takeShared(
    shared: Mailbox,
    classifier: Classifier,
    isOpen: boolean,
    takesStuck: boolean,
  ): IncomingCall | undefined {
    const mayStart = (call: IncomingCall) => isOpen && this.#admits(call.access, Boolean(this.#line?.length));
    // While one call waits here for its arguments, its sender's others are left to other workers.
    const isUnblocked = (call: IncomingCall) => !this.#lanes?.has(call.sender);
    const oldest = () => {
      const call = this.#lanes ? shared.findWaiting(isUnblocked, MOST_PASSED) : shared.peekWaiting();
      return call && mayStart(call) ? call : undefined;
    };
    const fresh = () => {
      for (let call = shared.peekFresh(); call; call = shared.peekFresh()) {
        try {
          call.access = classifier.classify(call) ?? call.method.access;
        } catch (error) {
          if (call.take()) call.refuse(error);
          continue;
        }
        if (takesStuck && call.access === FREE) return call;
        if (shared.waiting === 0 && isUnblocked(call) && mayStart(call)) return call;
        shared.defer(call);
      }
      return undefined;
    };
    for (;;) {
      const call = (shared.waiting > 0 && oldest()) || fresh() || (shared.waiting > 0 && oldest());
      if (!call) return undefined;
      if (call.take()) return this.#fromShared(call);
    }
  }

  #fromShared(call: IncomingCall): IncomingCall | undefined {
    call.place = this.#mailbox.nextPlace;
    return this.#holds(call, call.hasArguments || call.access === FREE) ? undefined : call;
  }

  /** For a waiting call that carries one of this activation's permits. As `takeShared`. */
  takePermitted(shared: Mailbox, classifier: Classifier): IncomingCall | undefined {
    for (;;) {
      const call = shared.findWaiting(({ chain }) => classifier.isPermitted(chain), Infinity);
      if (!call) return undefined;
      call.access = FREE;
      if (call.take()) return this.#fromShared(call);
    }
  }

  /** For a call that has been taken, and must wait for the activation to be ready. */
  keep(call: IncomingCall, isDecided = true): void {
    this.#enterLane(call, isDecided, this.#lanes?.get(call.sender));
  }

  /** Whether a call is kept that waits only for its turn. */
  get keepsCall(): boolean {
    if (this.taken === 0) return false;
    return (
      Boolean(this.#line?.length) ||
      [...(this.#lanes?.values() ?? [])].some((lane) => lane.peek()?.call.hasArguments)
    );
  }

  /** Fails the oldest calls in the mailbox, for as long as they were made before a clear. */
  refuseErased(): void {
    for (;;) {
      const call = this.#mailbox.peekWaiting() ?? this.#mailbox.peekFresh();
      if (!call?.isErased) return;
      if (call.take()) call.refuse(madeBeforeClear(call.label));
    }
  }

  // The end of an activation.

  /** Fails the calls that wait now, or only the oldest `most`. Returns how many there were. */
  refuseCalls(error: unknown, most = Infinity): number {
    const mailbox = this.#mailbox;
    // First to the waiting list, so that a caller who reacts quickly is not failed twice.
    for (let call = mailbox.peekFresh(); call && most === Infinity; call = mailbox.peekFresh())
      mailbox.defer(call);
    this.dropLocal();
    let refused = 0;
    for (let call: IncomingCall | undefined; refused < most; refused++) {
      call = this.#takeKept() ?? this.#takeAny();
      if (!call) break;
      call.refuse(error);
    }
    return refused;
  }

  #takeKept(): IncomingCall | undefined {
    let call = this.#line?.shift() as IncomingCall | undefined;
    for (const [sender, lane] of call ? [] : (this.#lanes ?? [])) {
      call = lane.shift()?.call;
      if (lane.length === 0) this.#lanes?.delete(sender);
      break;
    }
    if (call) this.taken--;
    return call;
  }

  #takeAny(): IncomingCall | undefined {
    for (;;) {
      const call = this.#mailbox.peekWaiting() ?? this.#mailbox.peekFresh();
      if (!call || call.take()) return call;
    }
  }

  /** Forgets the ticks, the pulls and what is running, so that the next activation can take over the calls. */
  dropLocal(): void {
    this.writers = this.readers = this.free = 0;
    this.#interleaving = undefined;
    this.#line?.remove((request) => !isCall(request));
  }
}
