// The least that a host must bring: timers, tasks and a storage provider. All else is of the folders above region/.

import { describeApp } from '../activation/hosted.js';
import { Keeper } from '../activation/keeper.js';
import { PlainDispatcher } from '../activation/plain-dispatcher.js';
import { PlainTransport } from '../activation/plain-transport.js';
import { Silo } from '../activation/silo.js';
import * as live from '../live/live-run.js';
import { randomId, wallClock } from '../platform/ambient.js';
import { systemClock } from '../platform/clock.js';
import { TimerQueue } from '../platform/timer-queue.js';
import { OutputGate } from '../state/output-gate.js';
import * as tables from '../state/tables/index.js';
import { MemoryStorage } from '../storage/memory.js';
import { ReminderClock } from '../storage/reminder-clock.js';
import { Store } from '../storage/store.js';

export const settings = {
  name: 'one thread',
  id: 'one thread',
  memoryBytes: 2 ** 20,
  clears: 0,
  callTimeoutMs: 30_000,
  schedulers: [{ name: 'default', quantumMs: 2, longTurnMs: Infinity, turnLimitMs: Infinity }],
  isolated: false,
};

const ignore = () => {};

export function startSilo(app, records) {
  const reportError = (error) => void Promise.reject(error);
  const timers = new TimerQueue(systemClock, reportError);
  const taskSource = (run) => ({ request: () => setImmediate(run), close: ignore });
  const state = { Keeper, OutputGate, StateWatch: live.StateWatch };
  const storage = { Store, defaultStorage: () => new MemoryStorage(records, async () => {}) };
  const transport = new PlainTransport(timers, 1, settings.memoryBytes);
  const listener = { beginTurn: ignore, endTurn: ignore, noteGroup: ignore, idle: ignore, pause: ignore };
  const diagnostics = [];
  const silo = new Silo({
    platform: {
      timers,
      pacing: timers,
      stopwatch: systemClock,
      wallClock,
      randomId,
      taskSource,
      reportError,
    },
    workerId: 1,
    settings,
    hosted: describeApp(app),
    modules: { state, live, loadStorage: async () => [storage, state], loadTables: async () => tables },
    surroundings: {
      report: (diagnostic) => diagnostics.push(diagnostic),
      noteDue: (at) => reminderClock.noteDue(at),
      hasDatabase: async () => true,
      isFenced: () => false,
    },
    transport,
    createDispatcher: (silo) => new PlainDispatcher(silo, transport, listener),
  });
  const reminderClock = new ReminderClock(silo);
  return { silo, diagnostics, grain: (type, key) => silo.reference(type, key, undefined) };
}
