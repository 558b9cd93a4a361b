import type { SchedulerPolicy } from './types.js';

export interface Claim {
  readonly weight: number;
  readonly limit: number;
  /** What it starts with, and then what it is dealt. */
  threads: number;
}

/** Deals what is left of `total` in proportion to weight (Sainte-Laguë); the earliest claim wins a tie. */
export function apportion(claims: readonly Claim[], total: number): void {
  const priority = (claim: Claim) => claim.weight / (claim.threads + 0.5);
  for (let left = claims.reduce((rest, claim) => rest - claim.threads, total); left > 0; left--) {
    let best: Claim | undefined;
    for (const claim of claims) {
      if (claim.threads < claim.limit && (!best || priority(claim) > priority(best))) best = claim;
    }
    if (!best) return;
    best.threads++;
  }
}

/** How many of `total` hardware threads it takes to carry `roots` roots. */
export const threadsFor = (roots: number, policy: SchedulerPolicy, total: number): number =>
  Math.min(total, Math.ceil(roots / policy.targetOversubscriptionFactor));

/** Sets how many roots each scheduler should own. They come oldest first. */
export function dealShares(members: readonly { policy: SchedulerPolicy; share: number }[], total: number) {
  const claims = members.map((member) => {
    const { policy } = member;
    const limit = threadsFor(policy.maxConcurrency, policy, total);
    return { member, weight: limit, limit, threads: threadsFor(policy.minConcurrency, policy, total) };
  });
  apportion(claims, total);
  for (const { member, threads } of claims) {
    const { minConcurrency, maxConcurrency, targetOversubscriptionFactor } = member.policy;
    member.share = Math.max(minConcurrency, Math.min(maxConcurrency, threads * targetOversubscriptionFactor));
  }
}
