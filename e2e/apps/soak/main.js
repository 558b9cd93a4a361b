import { getSchedulerId, ResourceManager, start } from 'grainmill';
import { CELLS, makeCalls, SENDERS, typeOf } from './traffic.js';
import { createWitness, FAULTS } from './witness.js';

const THREADS = 3;
/** A sender moves only between two requests, and what it has counted is lost with its worker. */
const CALLS_PER_REQUEST = 2000;
const SETTLING_MS = 60_000;
const EXPECTED_OUTCOMES = ['ok', 'aborted', 'WORKER_LOST'];

const witness = createWitness(crossOriginIsolated ? SharedArrayBuffer : ArrayBuffer);
const counts = { fromPage: 0, fromGrains: 0, outcomes: {}, moves: 0, recalls: 0, lostWorkers: 0 };
const faults = new Set();
addEventListener('error', ({ message }) => faults.add(message));
addEventListener('unhandledrejection', ({ reason }) => faults.add(String(reason)));

const starting = start({
  worker() {
    const worker = new Worker(new URL('./grains.js', import.meta.url), { type: 'module' });
    if (crossOriginIsolated) worker.postMessage({ witness });
    return worker;
  },
  memoryBytes: 8 * 2 ** 20,
  // A call that is forgotten must hang, and not pass for one that timed out.
  callTimeoutMs: Infinity,
  resourceManager: new ResourceManager({ hardwareThreads: THREADS }),
  schedulers: { default: { quantumMs: 1 } },
  onDiagnostic({ kind, message }) {
    if (kind === 'worker-lost') counts.lostWorkers++;
    if (kind === 'unhandled-error') faults.add(message);
  },
});

/** Another scheduler, which takes all the threads that it can get. */
function recall({ resourceManager }) {
  const id = getSchedulerId();
  const proxy = resourceManager.registerScheduler({
    getId: () => id,
    getPolicy: () => ({ minConcurrency: THREADS - 1 }),
    addVirtualProcessors(roots) {
      for (const root of roots) root.activate();
    },
    removeVirtualProcessors(roots) {
      for (const root of roots) root.remove();
    },
  });
  proxy.requestInitialVirtualProcessors();
  return proxy;
}

function record(from, outcomes) {
  for (const [outcome, count] of Object.entries(outcomes)) {
    counts[from] += count;
    counts.outcomes[outcome] = (counts.outcomes[outcome] ?? 0) + count;
    if (!EXPECTED_OUTCOMES.includes(outcome)) faults.add(`a call ended as: ${outcome}`);
  }
}

const unlessLost = (error) => {
  if (error.code !== 'WORKER_LOST') throw error;
  return {};
};

let rounds = 0;

/** Half of the calls come from the page, which meanwhile has threads recalled, and loses a worker. */
async function load(runtime, calls) {
  const cellAt = (cell) => runtime.grain(typeOf(cell), String(cell));
  const reserve = (size) => Atomics.add(witness.nextNumbers, 0, size) + 1;
  const fromPage = async () =>
    record('fromPage', await makeCalls({ sender: 0, count: Math.ceil(calls / 8), cellAt, reserve }));
  const countProcessors = async () => (await runtime.inspect()).schedulers[0].processors.length;

  async function disturb() {
    await fromPage();
    const before = await countProcessors();
    const rival = recall(runtime);
    await fromPage();
    counts.recalls += Math.max(before - (await countProcessors()), 0);
    // In every other round the loss meets the recall.
    if (rounds % 2 === 0) rival.shutdown();
    await Promise.all([
      fromPage(),
      cellAt((rounds * 7) % CELLS)
        .closeWorker()
        .catch(unlessLost),
    ]);
    if (rounds % 2 === 1) rival.shutdown();
    await fromPage();
  }

  const goal = counts.fromGrains + calls / 2;
  async function fromGrain(sender) {
    while (counts.fromGrains < goal)
      record(
        'fromGrains',
        await runtime.grain('Sender', String(sender)).send(CALLS_PER_REQUEST).catch(unlessLost),
      );
  }
  await Promise.all([disturb(), ...Array.from({ length: SENDERS - 1 }, (_, index) => fromGrain(index + 1))]);
}

/** Every grain must answer. The calls of a lost sender may still be served after that. */
async function rest(runtime) {
  const senders = Array.from({ length: SENDERS - 1 }, (_, index) =>
    runtime.grain('Sender', String(index + 1)),
  );
  const cells = Array.from({ length: CELLS }, (_, cell) => runtime.grain(typeOf(cell), String(cell)));
  const number = Atomics.add(witness.nextNumbers, 0, 1) + 1;
  await Promise.all([
    ...senders.map((sender) => sender.send(0)),
    ...cells.map((cell) => cell.touch(0, number, '')),
  ]);
  return runtime.inspect();
}

/** Makes at least so many calls, and resolves when all have settled. */
globalThis.soak = async (calls) => {
  const runtime = await starting;
  rounds++;
  let timer;
  const snapshot = await Promise.race([
    load(runtime, calls).then(() => rest(runtime)),
    new Promise((resolve) => {
      timer = setTimeout(resolve, SETTLING_MS);
    }),
  ]);
  clearTimeout(timer);
  if (!snapshot)
    throw new Error(`Some calls never settled. ${JSON.stringify([counts, await runtime.inspect()])}`);
  counts.moves = snapshot.schedulers[0].migrations;
  const witnessed = FAULTS.filter((_, fault) => Atomics.load(witness.faults, fault) > 0);
  return { counts, faults: [...witnessed, ...faults], regionBytes: snapshot.memory.usedBytes };
};
