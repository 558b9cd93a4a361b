import { guarded, type Member, rootsOf, slotsOf } from './ledger.js';

export const TICK_MS = 50;
/** How many ticks a fall must last before it counts, be it in demand or in one root's activity. */
export const FALL_TICKS = 4;

export const demandOf = ({ demand }: Member): number => Math.max(0, ...demand.peaks);

function readStatistics(member: Member): number | undefined {
  return guarded(member, () => {
    const statistics = member.scheduler.statistics?.();
    if (!statistics) return undefined;
    member.demand.growth += statistics.tasksArrived - statistics.tasksCompleted;
    return Math.max(0, Math.ceil(statistics.tasksRunnable ?? statistics.tasksEnqueued)) || 0;
  });
}

/**
 * Without statistics, a fully busy scheduler asks for one more. An unused loan is that one more: if it
 * ended the request, it would be recalled and lent again for ever. A scheduler with no root has no activity
 * to be judged by, so its call for one stands until it is met.
 */
function guessWaiting(member: Member): number {
  const roots = rootsOf(member);
  const rootless = roots.every((slot) => slot.role === 'recalled');
  if (rootless && (member.notified || member.demand.waiting)) return 1;
  return roots.some((slot) => slot.active) && slotsOf(member, 'owned').every((slot) => slot.active) ? 1 : 0;
}

export function sampleDemand(member: Member, tick: boolean): void {
  const { demand } = member;
  const feedback = member.policy.dynamicProgressFeedback && member.scheduler.statistics;
  // Between readings the old backlog is left out: a root activated since then has taken some of it.
  const reading = tick || member.notified || !feedback;
  if (reading) demand.waiting = (feedback ? readStatistics(member) : undefined) ?? guessWaiting(member);
  // Cleared last, as a notification from inside `statistics` is answered by that same call.
  member.notified = false;

  if (tick) {
    if (!(demand.growth > 0)) demand.peaks = [0, ...demand.peaks].slice(0, FALL_TICKS);
    demand.growth = 0;
    for (const slot of member.slots) if (slot.cooling && !slot.active) slot.cooling--;
  }
  const active = rootsOf(member).filter((slot) => slot.active).length;
  demand.peaks[0] = Math.max(demand.peaks[0] ?? 0, active + (reading ? demand.waiting : 0));
}

/** Whether the passing of time alone could change what this scheduler should hold. */
export function isUnsettled(member: Member): boolean {
  const roots = rootsOf(member);
  return (
    roots.some((slot) => slot.cooling || slot.role === 'loan') ||
    demandOf(member) > (roots.length ? member.demand.waiting : 0)
  );
}
