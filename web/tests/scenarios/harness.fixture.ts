// Runs a scenario in one thread, over many seeds, with and without isolation.
//
// The clock is fake, and moves by itself. So a scenario simply awaits a timeout or a `sleep`, which takes
// no real time, and one seed is one run.

import { test, vi } from 'vitest';
import { compileCore } from '../../region/load.js';
import { simulateServer } from '../../testing/serve-in-process.js';
import { simulate, siteOf } from '../../testing/simulate.js';
import { sleep, thread } from './helpers.fixture.js';
import { nextRealTask, VirtualTime } from './virtual-time.fixture.js';

const { setTimeout, clearTimeout } = globalThis;

// Or the fake clock would run on while the first runtime waits for it.
await compileCore();

const DEFAULT_SEEDS = 6;
const FAKE_LIMIT_MS = 120_000;
/** For a run that never comes to rest. */
const REAL_LIMIT_MS = 60_000;

function seedsFor(count: number): number[] {
  const { GRAINMILL_SEED, SEED_FACTOR } = process.env;
  if (GRAINMILL_SEED) return [Number(GRAINMILL_SEED)];
  const length = Math.ceil(count * Number(SEED_FACTOR || 1));
  if (!(length > 0)) throw new Error(`SEED_FACTOR must be above 0, not ${SEED_FACTOR}.`);
  return Array.from({ length }, () => Math.floor(Math.random() * 2 ** 31));
}

/** Asks every 2 ms of the fake clock until the answer is truthy, and returns it. */
export async function until(condition, timeoutMs = 10_000) {
  const timeout = new Error(`Still not true after ${timeoutMs} ms: ${condition}`);
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const answer = await condition();
    if (answer) return answer;
    if (Date.now() > deadline) throw timeout;
    await sleep(2);
  }
}

let runs = 0;

function createContext(seed: number, isolated: boolean, time: VirtualTime, defer) {
  let starts = 0;
  const t = {
    seed,
    isolated,
    /** Unique to this run, and the default name of its runtimes. */
    name: `scenario-${String(++runs).padStart(8, '0')}`,
    /** From every runtime, except the `not-isolated` that each gives without isolation. */
    diagnostics: [],
    /** What is stored under that name. */
    get records() {
      return siteOf(t.name).records;
    },
    /** By runtime, what `simulate` gave. */
    simulations: new Map(),
    /** Runs after the scenario, pass or fail, the latest first. */
    defer,
    /** From now on only timers take time, so that a duration can be checked exactly. */
    makeWorkInstant() {
      time.isWorkInstant = true;
    },

    /** As `startInProcess`. With `logsDiagnostics`, the runtime gets no `onDiagnostic`. */
    async start(app, options = {}, { logsDiagnostics = false, ...conditions } = {}) {
      const onDiagnostic = (diagnostic) => {
        if (isolated || diagnostic.kind !== 'not-isolated') t.diagnostics.push(diagnostic);
        options.onDiagnostic?.(diagnostic);
      };
      const simulation = await simulate(
        app,
        seed + starts++,
        { name: t.name, ...options, ...(!logsDiagnostics && { onDiagnostic }) },
        { isolated, ...conditions },
      );
      const { runtime, scheduler, closeWorker } = simulation;
      t.simulations.set(runtime, simulation);
      time.follow(scheduler);
      thread.close = closeWorker;
      defer(() => runtime.stop({ graceMs: 0 }));
      return runtime;
    },

    /** As `serveInProcess`, with the simulated `engine` added. */
    serve(served, options = {}) {
      const onDiagnostic = (diagnostic) => t.diagnostics.push(diagnostic);
      const { server, engine } = simulateServer(served, { seed: seed + starts++, onDiagnostic, ...options });
      time.follow(engine.machine.scheduler);
      defer(() => server.stop());
      return { ...server, engine };
    },
  };
  return t;
}

/** Returns what went wrong, the first failure first. */
async function runOnce(body, seed: number, isolated: boolean, limitMs: number) {
  const failures = [];
  const cleanUps = [];
  const time = new VirtualTime();
  const t = createContext(seed, isolated, time, (cleanUp) => cleanUps.unshift(cleanUp));
  let interrupt = () => {};
  const fail = (error) => {
    failures.push(error);
    interrupt();
  };
  async function attempt(step) {
    const timer = setTimeout(() => fail(new Error('It never comes to rest.')), REAL_LIMIT_MS);
    const work = new Promise((resolve, reject) => {
      interrupt = resolve;
      Promise.resolve().then(step).then(resolve, reject);
    });
    await time.run(work, limitMs).catch(fail);
    clearTimeout(timer);
  }

  process.on('unhandledRejection', fail);
  vi.useFakeTimers({
    now: 0,
    toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date'],
  });
  thread.burn = (ms) => time.spend(ms);
  await attempt(() => body(t));
  for (const cleanUp of [...cleanUps]) await attempt(cleanUp);
  await nextRealTask();
  vi.useRealTimers();
  process.off('unhandledRejection', fail);
  return { failures, diagnostics: t.diagnostics };
}

/** `seeds` is the number of runs in each mode. `needs` says why it cannot run without isolation. */
export function scenario(
  title: string,
  body,
  { seeds = DEFAULT_SEEDS, needs = '', limitMs = FAKE_LIMIT_MS } = {},
): void {
  for (const isolated of needs ? [true] : [true, false]) {
    const mode = isolated ? 'isolated' : 'not isolated';
    test(`${title} (${mode})`, { timeout: 0 }, async () => {
      for (const seed of seedsFor(seeds)) {
        const { failures, diagnostics } = await runOnce(body, seed, isolated, limitMs);
        if (failures.length === 0) continue;
        const lines = [
          `Failed when ${mode}. Repeat with GRAINMILL_SEED=${seed}`,
          ...diagnostics.slice(0, 10).map(({ kind, message }) => `Diagnostic ${kind}: ${message}`),
        ];
        throw new Error(lines.join('\n'), { cause: failures[0] });
      }
    });
  }
}
