// Tells schedulers what the plan changed. Any callback may remove roots or shut a scheduler down, so each
// list is drawn up just before it is sent.

import {
  guarded,
  type Ledger,
  type Member,
  rootsOf,
  type Slot,
  slotsOf,
  subscriptionLevels,
} from './ledger.js';
import { createRoot } from './roots.js';

const handles = (slots: readonly Slot[]) => slots.flatMap((slot) => slot.root ?? []);

function deliverGrants(ledger: Ledger, member: Member): void {
  const slots = rootsOf(member).filter((slot) => !slot.root);
  if (!member.requested || (member.granted && !slots.length)) return;
  member.granted = true;
  // A notification sent before the first grant could not be acted on until now.
  if (member.notified) ledger.changed();
  for (const slot of slots) slot.root = createRoot(ledger, member, slot);
  guarded(member, () => member.scheduler.addVirtualProcessors(handles(slots)));
}

function deliverRecalls(member: Member): void {
  const slots = slotsOf(member, 'recalled').filter((slot) => {
    if (slot.asked) return false;
    // An earlier callback of this decision fixed it, not knowing of the recall.
    if (slot.fixed && !slot.root?.borrowed) slot.role = 'owned';
    else slot.asked = true;
    return slot.asked;
  });
  if (slots.length) guarded(member, () => member.scheduler.removeVirtualProcessors(handles(slots)));
}

function deliverNotifications(ledger: Ledger, member: Member): void {
  if (member.policy.minConcurrency !== member.policy.maxConcurrency) return;
  const externalLevel = subscriptionLevels(ledger.members.filter((other) => other !== member));
  for (const crowded of [true, false]) {
    const slots = rootsOf(member).filter(
      (slot) => slot.crowded !== crowded && externalLevel(slot.thread) > 0 === crowded,
    );
    for (const slot of slots) slot.crowded = crowded;
    const method = crowded ? 'notifyResourcesExternallyBusy' : 'notifyResourcesExternallyIdle';
    if (slots.length) guarded(member, () => member.scheduler[method]?.(handles(slots)));
  }
}

export function deliver(ledger: Ledger): void {
  for (const member of ledger.members) deliverGrants(ledger, member);
  for (const member of ledger.members) deliverRecalls(member);
  for (const member of ledger.members) deliverNotifications(ledger, member);
}
