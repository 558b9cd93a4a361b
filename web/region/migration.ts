import { M_ID } from '../../core-as/layout.js';
import type { Migration } from '../activation/host.js';
import type { Turns } from '../activation/turns.js';
import type { SendingGrain } from '../calls/transport.js';
import { decode, decodeCopy, type Encoded, type Importer } from '../codec/index.js';
import { OUT_OF_BAND } from '../protocol/header.js';
import type { RegionMailbox } from './region-mailbox.js';

/** A grain that has just arrived is not moved for balance until it has had this long. */
const SETTLING_MS = 20;
/** A grain follows its callers once their pull has added up to this, within this many quanta. A call pulls by 0 to 4. */
const ENOUGH_PULL = 48;
const PULL_QUANTA = 50;
/** A run that takes more of the time between two calls may overlap with the caller's own work. */
const BRIEF_SHARE = 1 / 4;
/** After this many failed activations the state is given up, or the grain would never answer again. */
const MOST_ATTEMPTS = 2;

// The message holds the id of the worker that it left, and then the state or the id of its payload. The two
// numbers have a fixed size, so that the second can be replaced in place. The message's id counts failed activations.
const FROM = 0;
const BODY = 8;

/** The dispatcher, as a grain that moves sees it. */
export interface Mover {
  /** Loaded only if a grain type is movable. */
  readonly migrationClass: typeof RegionMigration | undefined;
  /** The running group is another worker's now. */
  handedOver(): void;
  couldNotMove(): void;
  noteArrived(grain: SendingGrain, fromWorkerId: number): void;
}

/** A movable grain's state on its way between workers. It hangs on the grain's entry until `drop`. */
export class RegionMigration implements Migration {
  /** On the clock of `pacing`. */
  settledAt = 0;
  /** The worker's busy time at the end of the grain's latest run, and that run's length. */
  ranUntil = 0;
  ranMs = 0;
  /** The worker that it is leaving for, or 0 for any. */
  toward = 0;
  /** The worker that most of its recent calls came from, by how much, and since when. */
  #drawnBy = 0;
  #pull = 0;
  #pullSince = 0;
  /** At its latest call from there. */
  #calledAt = 0;
  #idleCount = 0;
  readonly #mailbox: RegionMailbox;
  readonly #mover: Mover;

  constructor(mailbox: RegionMailbox, mover: Mover) {
    this.#mailbox = mailbox;
    this.#mover = mover;
  }

  get #message(): number {
    return this.#mailbox.core.migrationStateOf(this.#mailbox.entry);
  }

  get hasArrived(): boolean {
    return this.#message !== 0;
  }

  get isRetry(): boolean {
    return this.#mailbox.core.idOf(this.#message) > 0;
  }

  /**
   * At the start of a run. Gives the worker that the grain should move to, or 0. That is one whose grains keep calling
   * it while the two workers only take turns: `wasIdle` says that this one had run out of work, and so must the other
   * have since its last call.
   */
  noteRun({ now, settings }: Turns, wasIdle: boolean): number {
    const { thread, core, entry } = this.#mailbox;
    const call = core.peekFresh(entry);
    if (call === 0) return 0;
    const caller = core.callerOf(call);
    const isNear = caller === thread.workerId;
    if (this.#pull <= 0 && isNear) return 0;
    if (this.#pull <= 0 || now - this.#pullSince > PULL_QUANTA * Math.max(settings.quantumMs, 1)) {
      this.#drawnBy = caller;
      this.#pull = 0;
      this.#pullSince = now;
    }
    const before = this.#idleCount;
    this.#idleCount = core.idleCountOf(this.#drawnBy);
    const takesTurns =
      wasIdle && before !== this.#idleCount && this.ranMs <= (now - this.#calledAt) * BRIEF_SHARE;
    this.#calledAt = now;
    this.#pull +=
      (takesTurns && !isNear && caller === this.#drawnBy && core.wasm.workerPullOf(entry, caller)) || -2;
    return this.#pull >= ENOUGH_PULL && now >= this.settledAt ? caller : 0;
  }

  /** A call from its own worker that starts without a run. */
  noteNearCall(): void {
    if (this.#pull > 0) this.#pull -= 2;
  }

  #settle(): void {
    this.toward = this.#pull = 0;
    this.settledAt = this.#mailbox.thread.platform.pacing.now() + SETTLING_MS;
  }

  handOver(state: Encoded): boolean {
    const { thread, core, entry } = this.#mailbox;
    const { outOfBand } = thread;
    const payloadId = outOfBand.isNeededFor(state) ? outOfBand.hold(state) : undefined;
    const bytes = new Uint8Array(BODY + (payloadId === undefined ? state.length : 8));
    const view = new DataView(bytes.buffer);
    view.setFloat64(FROM, thread.workerId);
    if (payloadId === undefined) bytes.set(state.bytes.subarray(0, state.length), BODY);
    else view.setFloat64(BODY, payloadId);
    if (
      core.handOver(
        entry,
        payloadId === undefined ? 0 : OUT_OF_BAND,
        { bytes, length: bytes.length },
        this.toward,
      )
    ) {
      this.#mover.handedOver();
      return true;
    }
    if (payloadId !== undefined) outOfBand.drop(payloadId);
    this.#settle();
    this.#mover.couldNotMove();
    return false;
  }

  read(importer: Importer, use: (state: unknown) => void): Promise<void> | undefined {
    const { thread, core } = this.#mailbox;
    const { codec, outOfBand } = thread;
    const message = this.#message;
    const at = core.payloadOf(message);
    const arrive = (state: unknown) => {
      use(state);
      this.#settle();
      // A recalled worker may be given the processor that its grain has just moved to.
      const from = core.view.getFloat64(at + FROM);
      if (from !== thread.workerId && !this.isRetry) this.#mover.noteArrived(this.#mailbox, from);
    };
    if (core.flagsOf(message) !== OUT_OF_BAND) {
      arrive(decode(core, at + BODY, codec, importer));
      return undefined;
    }
    const payloadId = core.view.getFloat64(at + BODY);
    return new Promise<void>((resolve) => {
      if (outOfBand.fetch(payloadId, resolve)) resolve();
    }).then(() => {
      thread.checkNotFenced();
      const contents = outOfBand.open(payloadId);
      // A payload is fetched only once, and another activation may need it.
      core.view.setFloat64(at + BODY, outOfBand.holdAgain(contents));
      arrive(decodeCopy(contents, codec, importer));
    });
  }

  keepForRetry(): boolean {
    const { core } = this.#mailbox;
    core.set(this.#message + M_ID, core.idOf(this.#message) + 1);
    if (core.idOf(this.#message) < MOST_ATTEMPTS) return true;
    this.drop();
    return false;
  }

  drop(): void {
    const { thread, core, entry } = this.#mailbox;
    const { outOfBand } = thread;
    const message = this.#message;
    if (message === 0) return;
    if (core.flagsOf(message) === OUT_OF_BAND)
      outOfBand.drop(core.view.getFloat64(core.payloadOf(message) + BODY));
    core.wasm.ownerDropMigrationState(entry);
  }
}
