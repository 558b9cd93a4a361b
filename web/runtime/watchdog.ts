// Finds workers that are stuck in a turn, by a heartbeat that runs only while they have work in flight.

import { Alarm } from '../messaging/alarms.js';
import type { SchedulerSettings } from '../messaging/protocol.js';
import type { PoolWorker } from './pool-worker.js';

export interface Watched {
  /** The booted workers that have work, each with the settings that it works under. */
  busyWorkers(): [PoolWorker, SchedulerSettings][];
  /** Changes whenever the worker's loop runs. */
  beatOf(worker: PoolWorker): number;
  /** Makes a healthy worker beat. */
  ping(worker: PoolWorker): void;
  onLongTurn(worker: PoolWorker, stalledMs: number, longTurnMs: number): void;
  onTurnLimit(worker: PoolWorker, turnLimitMs: number): void;
}

interface Pulse {
  beat: number;
  /** Since the first ping that it did not answer; undefined before that ping. */
  stalledMs: number | undefined;
  isReported: boolean;
}

export class Watchdog {
  readonly #watched: Watched;
  readonly #tickMs: number;
  readonly #alarm = new Alarm(() => this.#tick());
  #pulses = new Map<PoolWorker, Pulse>();

  constructor(watched: Watched, schedulers: readonly SchedulerSettings[]) {
    const shortestMs = Math.min(
      ...schedulers.flatMap(({ longTurnMs, turnLimitMs }) => [longTurnMs, turnLimitMs]),
    );
    this.#watched = watched;
    this.#tickMs = Math.min(Math.max(shortestMs / 10, 5), 250);
  }

  /** Some worker may have got work. */
  watch(): void {
    if (!this.#alarm.isSet) this.#alarm.set(this.#tickMs);
  }

  stop(): void {
    this.#alarm.clear();
  }

  // It counts ticks and not the clock, so time in which the page was frozen or paused is left out.
  #tick(): void {
    const watched = this.#watched;
    const before = this.#pulses;
    this.#pulses = new Map();
    for (const [worker, { longTurnMs, turnLimitMs }] of watched.busyWorkers()) {
      const beat = watched.beatOf(worker);
      const pulse = before.get(worker);
      this.#pulses.set(
        worker,
        pulse?.beat === beat ? pulse : { beat, stalledMs: undefined, isReported: false },
      );
      if (pulse?.beat !== beat) continue;
      if (pulse.stalledMs === undefined) watched.ping(worker);
      pulse.stalledMs = pulse.stalledMs === undefined ? 0 : pulse.stalledMs + this.#tickMs;
      if (pulse.stalledMs >= turnLimitMs) {
        watched.onTurnLimit(worker, turnLimitMs);
      } else if (pulse.stalledMs >= longTurnMs && !pulse.isReported) {
        pulse.isReported = true;
        watched.onLongTurn(worker, pulse.stalledMs, longTurnMs);
      }
    }
    if (this.#pulses.size > 0) this.watch();
  }
}
