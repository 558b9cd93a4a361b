// Brings owned roots into line with the shares, and spreads them over the hardware threads.
//
// A root that is on the wrong thread is renumbered, not replaced. Replacing it would move work for the sake
// of bookkeeping, and where minimum equals maximum it would have to break one of the two.

import {
  type Ledger,
  least,
  type Member,
  recallCost,
  roomOf,
  type Slot,
  slotsOf,
  tally,
  threadsOf,
} from './ledger.js';
import { threadsFor } from './shares.js';

const ownedThreads = (member: Member) => threadsOf(slotsOf(member, 'owned'));
const countOwners = ({ members }: Ledger) => tally(members.flatMap((member) => [...ownedThreads(member)]));

function shrink(ledger: Ledger, member: Member): void {
  const owned = slotsOf(member, 'owned');
  if (owned.length <= member.share) return;
  const owners = countOwners(ledger);
  const cheapestFirst = owned
    .filter((slot) => !slot.fixed)
    .sort(
      (a, b) => recallCost(a) - recallCost(b) || owners(b.thread) - owners(a.thread) || b.thread - a.thread,
    );
  for (const slot of cheapestFirst.slice(0, owned.length - member.share)) slot.role = 'recalled';
}

/** Grants what is missing, and packs the roots on as many threads as the policy's factor asks. */
function seat(ledger: Ledger, member: Member): void {
  const owned = slotsOf(member, 'owned');
  const missing = Math.max(0, Math.min(member.share - owned.length, roomOf(member)));
  const count = owned.length + missing;
  const width = threadsFor(count, member.policy, ledger.threads.length);
  const held = threadsOf(owned);
  if (!missing && held.size === width) return;

  const owners = countOwners(ledger);
  const before = tally(owned.map((slot) => slot.thread));
  const threads = [...ledger.threads]
    .sort((a, b) => before(b) - before(a) || owners(a) - owners(b))
    .slice(0, width);
  const depth = Math.max(member.policy.targetOversubscriptionFactor, Math.ceil(count / width));
  const seats = threads.map((thread) => ({
    thread,
    slots: owned.filter((slot) => slot.thread === thread).slice(0, depth),
  }));
  const seated = new Set(seats.flatMap(({ slots }) => slots));
  const fresh = Array.from({ length: missing }, (): Slot => ({ thread: 0, role: 'owned' }));
  for (const slot of [...owned, ...fresh]) {
    if (seated.has(slot)) continue;
    const { thread, slots } = least(seats, (seat) => seat.slots.length);
    slot.thread = thread;
    slots.push(slot);
    member.slots.add(slot);
  }
}

/** Ends sharing that is no longer needed: afterwards no thread has two owners more than another. */
function spread(ledger: Ledger): void {
  for (;;) {
    const owners = countOwners(ledger);
    const from = least(ledger.threads, (thread) => -owners(thread));
    const to = least(ledger.threads, owners);
    if (owners(from) - owners(to) < 2) return;
    const movers = ledger.members
      .filter((member) => ownedThreads(member).has(from) && !ownedThreads(member).has(to))
      .map((member) => slotsOf(member, 'owned').filter((slot) => slot.thread === from));
    for (const slot of least(movers, (slots) => slots.filter(({ fixed }) => fixed).length)) slot.thread = to;
  }
}

export function planOwnership(ledger: Ledger): void {
  for (const member of ledger.members) shrink(ledger, member);
  for (const member of ledger.members) seat(ledger, member);
  spread(ledger);
}
