import type { Hosted } from '../../activation/hosted.js';
import type { Silo } from '../../activation/silo.js';
import { MAX_THREADS } from '../../protocol/header.js';
import { type Boot, listen, post } from '../control.js';
import type { WorkerPlatform } from '../platform.js';
import { WorkerClock } from './clock.js';
import type { Modules } from './modules.js';
import { createSilo } from './silos.js';

/** Nothing says which grain an uncaught error came from, so this names the one that ran last. */
function reportUncaught(silo: Silo, what: string, error: unknown): void {
  // A fenced worker's next core operation traps, which is how its loop finds out.
  if (silo.isFenced()) silo.loop.stop();
  const { latest } = silo.dispatcher.turns;
  const after = latest ? ` (its latest turn was ${latest.label}.${latest.requests.during.name})` : '';
  silo.reportError(`${what} in worker ${silo.workerId}${after}`, latest ? [latest.label] : [], error);
}

/** Makes the worker's silo, and has it do what the page says. */
function startSilo(platform: WorkerPlatform, boot: Boot, hosted: Hosted, modules: Modules): Silo {
  const { page } = platform;
  const clock = new WorkerClock(platform, boot.clock);
  const { silo, peer, fence } = createSilo(platform, boot, hosted, modules, clock);
  const tabs = modules.tabs && new modules.tabs.Tabs(silo, platform);
  silo.claims = tabs;
  platform.onUncaught((what, error) => reportUncaught(silo, what, error));
  // The page learns of this worker's end from a lock, since browsers fire no event for it.
  const holdForLife = () => {
    post(page, 'locked', null);
    return new Promise(() => {});
  };
  platform.locks?.request(boot.lock, {}, holdForLife).catch(() => {});
  // After `self.close()` the current task goes on, and would start calls that it can never finish.
  platform.onClose(() => {
    fence();
    silo.loop.stop();
    post(page, 'closing', null);
  });
  const answers = {
    nothing: () => undefined,
    unfinished: () => silo.unfinished(),
    report: () => peer?.inspect(),
  };
  listen(page, {
    batch: (batch) => peer?.accept(batch),
    pulse: (pulse) => silo.caller.queues.hear(pulse),
    ping: (question) => post(page, 'pong', answers[question]()),
    connect([workerId, port]) {
      silo.outOfBand.connect(workerId, port);
      port.start?.();
    },
    forget: (lostWorkerId) => silo.forget(lostWorkerId),
    cycles(cycles) {
      silo.caller.cycles = cycles;
    },
    stop: (stage) => silo.stop(stage),
    storage: (change) => silo.noteStorageChange(change),
    outdated: (grains) => tabs?.noteOutdated(grains),
    erasures: (erasures) => silo.noteErasures(erasures),
    changing(coming) {
      const look = async () => {
        const store = await silo.openStore();
        await modules.state?.lookAfter(platform, silo, store, coming);
      };
      // The next call that needs the storage says what is wrong with it.
      look().catch(() => {});
    },
    keys() {
      for (const listener of silo.onKeysChanged) listener();
    },
    letGo: () => tabs?.letGo(),
    tracing([isOn, reading]) {
      clock.set(reading);
      peer?.setTracing(isOn);
    },
  });
  return silo;
}

/** Any grain may have left a reminder. An app that has never stored anything loads no code to find that out. */
async function resumeReminders(silo: Silo): Promise<void> {
  if (await silo.mayHaveStorage()) await (await silo.openStore()).reminders.resume();
}

/** Runs a worker: tells the page what it hosts, and does what the page says. */
export function serve(
  platform: WorkerPlatform,
  hosted: Hosted,
  modules: Modules,
  onBoot: (silo: Silo) => void,
): void {
  const { page } = platform;
  listen(page, {
    async loadPlain() {
      try {
        modules.plain = await modules.loadPlain();
        post(page, 'plainLoaded', null);
      } catch (error) {
        post(page, 'plainLoaded', String(error));
      }
    },
    boot(boot) {
      try {
        const silo = startSilo(platform, boot, hosted, modules);
        onBoot(silo);
        // Before any call starts: the page watches only a worker that has booted.
        post(page, 'booted', null);
        silo.loop.resume();
        // Only a tab that has the database open is told when it is deleted, as its Web Locks may be too. Every worker
        // opens it, since any other may be lost.
        if (silo.types.some(({ persists, isOrigin }) => persists || isOrigin)) void silo.checkEpoch();
        // The first call that needs the storage says what is wrong with it.
        if (boot.workerId % MAX_THREADS === 1) resumeReminders(silo).catch(() => {});
      } catch (error) {
        post(page, 'booted', { error });
      }
    },
  });
  post(page, 'hosted', hosted.manifest);
}
