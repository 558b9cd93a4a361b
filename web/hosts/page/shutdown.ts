import { within } from '../../platform/countdown.js';
import type { Unfinished } from '../../protocol/diagnostic.js';
import type { Answers } from '../control.js';
import type { Cluster, ClusterSnapshot } from '../pool/cluster.js';
import { nameGrains } from '../pool/page-endpoint.js';
import type { PoolWorker } from '../pool/pool-worker.js';

/** Deactivation gets what is left of the grace period, and goes on until no grain has left for this long. */
const QUIET_MS = 500;
/** Or for this long, while state is being written. */
const WRITING_MS = 5000;
const POLL_MS = 2;
/** The longest wait for a worker that is in a long turn. */
const ANSWER_MS = 100;

/** Resolves when a snapshot passes the test, or after `ms`. */
async function until(
  cluster: Cluster,
  ms: number,
  test: (snapshot: ClusterSnapshot) => boolean,
): Promise<void> {
  const { timers, pacing } = cluster.endpoint.platform;
  const ending = new AbortController();
  const poll = async () => {
    while (!cluster.endpoint.isClosed && !test(await cluster.inspect()))
      await pacing.sleep(POLL_MS, ending.signal);
  };
  await within(
    timers,
    ms,
    poll().catch(() => {}),
    () => ending.abort(),
  );
}

/** A worker answers only between turns. One that is lost gives undefined, and one that is stuck null. */
function askAll<Question extends keyof Answers>(cluster: Cluster, question: Question) {
  const { workers, platform } = cluster.endpoint;
  const answerOf = (worker: PoolWorker) => worker.ask(question).catch(() => undefined);
  return Promise.all(
    [...workers].map((worker) => within(platform.timers, ANSWER_MS, answerOf(worker), () => null)),
  );
}

/** Resolves when the workers have recorded and reported the turns so far. */
export async function catchUp(cluster: Cluster): Promise<void> {
  await askAll(cluster, 'report');
  cluster.readTrace?.();
}

async function deactivate(cluster: Cluster, deadline: number): Promise<void> {
  const { endpoint } = cluster;
  const { timers } = endpoint.platform;
  let left = Infinity;
  let progressAt = timers.now();
  const isDone = ({ schedulers }: ClusterSnapshot) => {
    const count = schedulers
      .flatMap((each) => each.processors)
      .reduce((sum, each) => sum + each.activations, 0);
    if (count < left) [left, progressAt] = [count, timers.now()];
    return count === 0;
  };
  endpoint.setStage('deactivating');
  let answers: (Unfinished | null | undefined)[] = [];
  const isWriting = () => answers.some((answer) => answer?.isWriting);
  for (let waitMs = QUIET_MS; waitMs > 0 && !endpoint.isClosed; ) {
    // A grain whose write has just ended needs a moment more to leave.
    const wasWriting = isWriting();
    await until(cluster, waitMs, isDone);
    answers = await askAll(cluster, 'unfinished');
    if (left === 0) return;
    const quietMs = timers.now() - progressAt;
    waitMs = (wasWriting || isWriting()) && quietMs < WRITING_MS ? ANSWER_MS : QUIET_MS - quietMs;
    // The count includes a grain whose memory waits for another try at `onActivate`. That one never leaves.
    if (answers.some((answer) => answer !== undefined))
      waitMs = Math.max(waitMs, Math.min(deadline - timers.now(), QUIET_MS));
  }
  const grains = answers.flatMap((answer) => answer?.grains ?? []);
  const who = [nameGrains(grains), answers.includes(null) && 'the grains of a worker that is in a long turn'];
  if (endpoint.isClosed || !who.some(Boolean)) return;
  const message =
    `The runtime stopped before the deactivation of ${who.filter(Boolean).join(' and ')} had ended, so their ` +
    'last writes may be missing. Raise graceMs.';
  endpoint.report({ kind: 'stuck-request', message, grains });
}

export function close(cluster: Cluster): void {
  const { caller, observers, loop, ending } = cluster.endpoint;
  if (ending.signal.aborted) return;
  caller.isStopping = true;
  ending.abort(null);
  observers.disposeOwned();
  cluster.close();
  caller.close();
  loop.stop();
}

export async function shutDown(cluster: Cluster, graceMs: number): Promise<void> {
  const { endpoint } = cluster;
  const { timers } = endpoint.platform;
  const deadline = timers.now() + graceMs;
  endpoint.caller.isStopping = true;
  endpoint.caller.lines?.flush();
  endpoint.setStage('draining');
  await until(
    cluster,
    graceMs,
    ({ schedulers }) =>
      endpoint.caller.unsettled === 0 && schedulers.every((each) => each.arrived === each.completed),
  );
  endpoint.caller.abandonAll();
  // Without isolation the cancellations are posted in a microtask, and must reach the worker first.
  await undefined;
  await deactivate(cluster, deadline);
  cluster.readTrace?.();
  close(cluster);
}
