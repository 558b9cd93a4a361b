import {
  type Ledger,
  least,
  type Member,
  type Slot,
  slotsOf,
  subscriptionLevels,
  threadsOf,
} from './ledger.js';
import { createResource, refuse } from './roots.js';
import { dealShares } from './shares.js';
import type { SchedulerProxy } from './types.js';

/** The manager's own side of a first grant, which alone cannot wait for a microtask. */
export interface Decider {
  isDeciding(): boolean;
  decide(): void;
}

function setMembers(ledger: Ledger, members: readonly Member[]): void {
  ledger.members = members;
  dealShares(members, ledger.threads.length);
  ledger.changed();
}

/** Enters the scheduler in the ledger, until the proxy is shut down. */
export function join(ledger: Ledger, member: Member, decider: Decider): SchedulerProxy {
  if (ledger.members.some(({ id }) => id === member.id)) {
    refuse(member, 'is already registered. Give each scheduler its own getSchedulerId()');
  }
  setMembers(ledger, [...ledger.members, member]);

  const checkRegistered = () => {
    if (!ledger.members.includes(member)) refuse(member, 'has shut down. Register it again for a new proxy');
  };
  return {
    requestInitialVirtualProcessors() {
      checkRegistered();
      if (member.requested || decider.isDeciding()) {
        refuse(member, 'must call requestInitialVirtualProcessors() once, outside any scheduler callback');
      }
      member.requested = true;
      decider.decide();
    },
    notifyDemandChanged() {
      checkRegistered();
      member.notified = true;
      ledger.changed();
    },
    subscribeCurrentThread() {
      checkRegistered();
      const owned = [...threadsOf(slotsOf(member, 'owned'))];
      const thread = least(owned.length ? owned : ledger.threads, subscriptionLevels(ledger.members));
      const slot: Slot = { thread, role: 'subscribed', active: true };
      member.slots.add(slot);
      ledger.changed();
      return createResource(ledger, member, slot);
    },
    shutdown() {
      member.slots.clear();
      member.requested = member.granted = false;
      setMembers(
        ledger,
        ledger.members.filter((other) => other !== member),
      );
    },
  };
}
