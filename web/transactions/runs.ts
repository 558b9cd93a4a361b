// A transaction's caller must be told the truth, even if the reply is lost or comes too late. So the commit stores
// the result in a receipt. A caller that is in doubt bars the run: in one step it finds that receipt, or makes sure
// that the run can never commit. Only then does it send the call again, or report a timeout.

import { GrainmillError } from '../base/error.js';
import type { Call } from '../calls/call.js';
import { NOT_STARTED } from '../calls/call-errors.js';
import type { Caller } from '../calls/caller.js';
import type { Target } from '../calls/reference.js';
import { type Copy, decodeCopy, type Encoded } from '../codec/index.js';
import { within } from '../platform/countdown.js';
import type { Platform } from '../platform/platform.js';
import { Timer } from '../platform/timer-queue.js';
import { type RerunCause, rerunCauseOf, type Ticket } from '../protocol/ticket.js';
import { lineName, madeAt, RECEIPT_LIFE_MS } from './receipt-names.js';

/** A call that has been cancelled is mostly answered within this time. If not, its run is barred. */
const ANSWER_MS = 100;
/** How long a caller in doubt tries to reach the storage. */
const ASKING_MS = 30_000;
/** Code that ends its worker would else do so for ever. */
const MOST_LOSSES = 10;
const MOST_STALE_RUNS = 50;
const WAITED_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 1000;

/** How a caller's thread reaches the receipts of its transactions. */
export interface ReceiptDesk {
  /** The encoded result if that run has committed. Otherwise it never will, once this has resolved. */
  bar(target: Target, line: string, serial: number): Promise<Copy | undefined>;
  /** The caller has these results. */
  forget(receipts: [target: Target, line: string][]): void;
}

/** Where the transactions of one line keep their receipt, each over the one before. */
export class ReceiptSlot {
  readonly #platform: Platform;
  readonly #desk: ReceiptDesk;
  readonly #target: Target;
  #name: string | undefined;
  #serial = 0;
  #isWritten = false;

  constructor(platform: Platform, desk: ReceiptDesk, target: Target) {
    this.#platform = platform;
    this.#desk = desk;
    this.#target = target;
  }

  /** For a run that is about to be sent. */
  next(): [line: string, serial: number] {
    const now = this.#platform.wallClock();
    if (this.#name && now - madeAt(this.#name) > RECEIPT_LIFE_MS / 4) this.#desk.forget(this.takeWritten());
    this.#name ??= lineName(now, this.#platform.randomId());
    return [this.#name, ++this.#serial];
  }

  noteCommitted(): void {
    this.#isWritten = true;
  }

  /** For the latest run. The record that bars it must outlast it, so later runs get another. */
  bar(): () => Promise<Copy | undefined> {
    const [name, serial] = [this.#name as string, this.#serial];
    this.takeWritten();
    return async () => {
      if (this.#platform.wallClock() - madeAt(name) > RECEIPT_LIFE_MS / 2) throw new Error('it is too old');
      const result = await this.#desk.bar(this.#target, name, serial);
      if (result) this.#desk.forget([[this.#target, name]]);
      return result;
    };
  }

  /** Begins anew, and gives the receipt that is no longer needed, if there may be one. */
  takeWritten(): [Target, string][] {
    const written: [Target, string][] = this.#isWritten && this.#name ? [[this.#target, this.#name]] : [];
    this.#name = undefined;
    this.#isWritten = false;
    return written;
  }
}

const codeOf = (error: unknown) => (error instanceof GrainmillError ? error.code : undefined);
const isLoss = (error: unknown) => /^(WORKER_LOST|DISCONNECTED)$/.test(codeOf(error) ?? '');

/** Sends one call as often as it takes, and settles it with its true outcome. */
export class Runs {
  readonly #caller: Caller;
  readonly #slot: ReceiptSlot;
  readonly #call: Call;
  readonly #encoded: Encoded;
  readonly #onEnd: () => void;
  readonly #ticket: Ticket;
  #stage: 'out' | 'asking' | 'between' | 'ended' = 'between';
  /** It has timed out or been aborted, which stands unless it turns out to have committed. */
  #abandoned: { error: unknown } | undefined;
  #timer: Timer | undefined;
  /** By the grain that was waited for. */
  readonly #longWaits = new Map<string, number>();
  #losses = 0;
  #staleRuns = 0;

  constructor(caller: Caller, slot: ReceiptSlot, call: Call, encoded: Encoded, onEnd: () => void) {
    const { platform } = caller.thread;
    this.#caller = caller;
    this.#slot = slot;
    this.#call = call;
    this.#encoded = encoded;
    this.#onEnd = onEnd;
    this.#ticket = { id: '', run: 0, since: platform.wallClock(), patience: 0 };
    call.extend().intercept = (hasFailed, outcome) => this.#intercept(hasFailed, outcome);
  }

  send(): void {
    const call = this.#call;
    if (this.#stage !== 'between') return;
    let foreign: unknown[] | undefined;
    try {
      // Sending may move them, and the method may change them.
      foreign = this.#encoded.foreign && structuredClone(this.#encoded.foreign);
    } catch (cause) {
      const message = `${call.label} is a transaction, which may run twice, so it cannot take a port or a stream. Pass the data.`;
      this.#end(true, new GrainmillError('NOT_COPYABLE', message, { cause }));
      return;
    }
    const extras = call.extend();
    const receipt = this.#slot.next();
    this.#ticket.id ||= receipt.join(' ');
    this.#ticket.run++;
    extras.envelope = { ...extras.envelope, ticket: { ...this.#ticket, receipt } };
    extras.startedAt = call.payloadId = undefined;
    call.hasStarted = false;
    this.#stage = 'out';
    this.#caller.resume(call, { ...this.#encoded, foreign, transfers: undefined });
  }

  #intercept(hasFailed: boolean, outcome: unknown): boolean {
    const stage = this.#stage;
    if (stage === 'ended') return false;
    const rerun = rerunCauseOf(outcome);
    if (!hasFailed) {
      this.#slot.noteCommitted();
      this.#end(false, outcome);
    } else if (stage === 'between' || (this.#caller.isStopping && codeOf(outcome) === 'STOPPED')) {
      // After a stop nobody is left to ask.
      this.#end(true, outcome);
    } else if (stage === 'asking') {
      // A late reply of the run that is being barred says no more than the receipt will.
      if (!rerun && !isLoss(outcome) && outcome !== NOT_STARTED) this.#abandoned ??= { error: outcome };
    } else if (this.#call.handle !== 0) {
      // It is still out, so this is no reply: it has been cancelled.
      this.#abandoned ??= { error: outcome };
      this.#after(ANSWER_MS, () => void this.#ask());
    } else if (isLoss(outcome)) {
      void this.#ask();
    } else if (codeOf(outcome) === 'STATE_CLEARED') {
      // Calls fail as a clear begins, but it may never be stored.
      this.#abandoned ??= { error: outcome };
      void this.#ask();
    } else if (rerun) {
      this.#again(rerun, (outcome as { awaited?: string }).awaited);
    } else {
      this.#end(true, (this.#abandoned ?? { error: outcome }).error);
    }
    return true;
  }

  #after(ms: number, ring: () => void): void {
    this.#timer?.clear();
    this.#timer = new Timer(this.#caller.thread.platform.timers, ring);
    this.#timer.set(ms);
  }

  /** For a run that is known not to have committed. */
  #again(cause: RerunCause, awaited = ''): void {
    const { label } = this.#call;
    this.#stage = 'between';
    if (cause === 'waited') {
      this.#ticket.patience = (this.#longWaits.get(awaited) ?? 0) + 1;
      this.#longWaits.set(awaited, this.#ticket.patience);
    }
    const failures = cause === 'lost' ? this.#losses++ : cause === 'stale' ? this.#staleRuns++ : 0;
    if (this.#abandoned) {
      this.#end(true, this.#abandoned.error);
    } else if (this.#losses > MOST_LOSSES) {
      const message = `${label} was given up, and has stored nothing: it lost a worker or a tab ${this.#losses} times. The worker-lost diagnostics say why.`;
      this.#end(true, new GrainmillError('TIMEOUT', message));
    } else if (this.#staleRuns > MOST_STALE_RUNS) {
      const message = `${label} was given up, and has stored nothing: others kept writing what it had read. A grain that several tabs write needs the scope 'origin'.`;
      this.#end(true, new GrainmillError('STATE_CONFLICT', message));
    } else if (cause === 'waited') {
      // The grains that it has undone are activated again, and may need the root as the one that it waited for did.
      this.#after(WAITED_PAUSE_MS, () => this.send());
    } else if (failures === 0) {
      queueMicrotask(() => this.send());
    } else {
      // Two tabs that keep spoiling each other's runs must fall out of step.
      const jitter = 1 + Number(this.#caller.thread.platform.randomId().at(-1)) / 10;
      this.#after(Math.min(2 ** failures, LONGEST_PAUSE_MS) * jitter, () => this.send());
    }
  }

  async #ask(): Promise<void> {
    const { platform, codec } = this.#caller.thread;
    const bar = this.#slot.bar();
    const isAsking = () => this.#stage === 'asking';
    let cause: unknown;
    this.#stage = 'asking';
    this.#timer?.clear();
    const insist = async () => {
      for (let pauseMs = 1; isAsking(); pauseMs = Math.min(pauseMs * 4, LONGEST_PAUSE_MS)) {
        try {
          return { result: await bar() };
        } catch (error) {
          cause = error;
          if (codeOf(error) !== 'STOPPED') await platform.timers.sleep(pauseMs);
          else if (isAsking()) this.#end(true, error);
        }
      }
      return undefined;
    };
    try {
      const found = await within(platform.timers, ASKING_MS, insist(), () => undefined);
      if (!isAsking()) return;
      const message = `${this.#call.label} gave no answer, and the storage could not be asked whether it had committed. Read the grain to find out.`;
      if (!found) throw new GrainmillError('STORAGE_FAILED', message, { cause });
      if (found.result) this.#end(false, decodeCopy(found.result, codec, this.#call));
      else this.#again('lost');
    } catch (error) {
      this.#end(true, error);
    }
  }

  #end(hasFailed: boolean, outcome: unknown): void {
    this.#stage = 'ended';
    this.#timer?.clear();
    // First, so that the held calls go ahead of any that the calling code makes when it resumes.
    this.#onEnd();
    this.#caller.settle(this.#call, hasFailed, outcome);
  }
}
