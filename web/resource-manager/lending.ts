// Lends idle hardware threads to schedulers with unmet demand. One thread has one borrower at a time.

import { demandOf } from './demand.js';
import {
  type Ledger,
  type Member,
  recallCost,
  roomOf,
  slotsOf,
  subscriptionLevels,
  tally,
  threadsOf,
} from './ledger.js';
import { apportion, threadsFor } from './shares.js';

/** An owner with work for all its roots keeps them all, even those whose threads are still starting. */
function threadsInUse(member: Member): number[] {
  const owned = slotsOf(member, 'owned');
  const saturated = demandOf(member) >= owned.length;
  return [
    ...threadsOf([...owned.filter((slot) => saturated || slot.cooling), ...slotsOf(member, 'subscribed')]),
  ];
}

function claimOf(member: Member, total: number) {
  const { policy } = member;
  const owned = Math.max(member.share, slotsOf(member, 'owned').length);
  const wanted = Math.max(0, Math.min(demandOf(member), policy.maxConcurrency) - owned);
  const weight = threadsFor(wanted, policy, total);
  // Unreturned roots lower the limit but not the weight, or each recall would bring on the next.
  const reach = threadsOf(slotsOf(member, 'loan')).size + threadsFor(roomOf(member), policy, total);
  return { member, wanted, weight, limit: Math.min(weight, reach), threads: 0, held: new Set<number>() };
}

export function planLoans({ members, threads }: Ledger): void {
  const free = new Set(threads);
  for (const thread of members.flatMap(threadsInUse)) free.delete(thread);
  for (const slot of members.flatMap((member) => slotsOf(member, 'loan'))) {
    if (!free.has(slot.thread)) slot.role = 'recalled';
  }

  const claims = members.map((member) => claimOf(member, threads.length));
  apportion(claims, free.size);

  for (const { member, wanted, threads: quota, held } of claims) {
    let kept = 0;
    for (const slot of slotsOf(member, 'loan').sort((a, b) => recallCost(b) - recallCost(a))) {
      if (kept < wanted && (held.has(slot.thread) || held.size < quota)) {
        kept++;
        held.add(slot.thread);
        free.delete(slot.thread);
      } else slot.role = 'recalled';
    }
  }

  // A thread on which a recalled root still runs is lent last, but it is lent: that root may never return.
  const level = subscriptionLevels(members);
  const quietestFirst = [...free].sort((a, b) => level(a) - level(b));
  for (const { member, wanted, threads: quota, held } of claims) {
    const loans = slotsOf(member, 'loan');
    const depthOf = tally(loans.map((slot) => slot.thread));
    const lent = [...quietestFirst.splice(0, quota - held.size), ...held];
    let missing = Math.min(wanted - loans.length, roomOf(member));
    for (let depth = 0; depth < member.policy.targetOversubscriptionFactor; depth++) {
      for (const thread of lent) {
        if (depthOf(thread) <= depth && missing-- > 0) member.slots.add({ thread, role: 'loan' });
      }
    }
  }
}
