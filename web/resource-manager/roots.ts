// What schedulers hold. These objects only write to the ledger and ask for a decision, which makes them
// safe to use from inside any callback.

import { GrainmillError } from '../base/error.js';
import { FALL_TICKS } from './demand.js';
import { type Ledger, type Member, type Slot, subscriptionLevels } from './ledger.js';
import type { ExecutionResource, VirtualProcessorRoot } from './types.js';

export function refuse(member: Member, problem: string): never {
  throw new GrainmillError('INVALID_OPERATION', `Scheduler ${member.id} ${problem}.`);
}

function checkHeld(member: Member, slot: Slot): void {
  if (!member.slots.has(slot)) {
    refuse(member, 'used a root or subscription after remove() or shutdown(). Drop it once it is given back');
  }
}

export function createResource(ledger: Ledger, member: Member, slot: Slot): ExecutionResource {
  return {
    get hardwareThread() {
      return slot.thread;
    },
    get subscriptionLevel() {
      checkHeld(member, slot);
      return subscriptionLevels(ledger.members)(slot.thread);
    },
    remove() {
      checkHeld(member, slot);
      member.slots.delete(slot);
      if (slot.root && !slot.asked) member.refusals++;
      ledger.changed();
    },
  };
}

export function createRoot(ledger: Ledger, member: Member, slot: Slot): VirtualProcessorRoot {
  const set = (flag: 'active' | 'fixed', value: boolean) => {
    checkHeld(member, slot);
    if (!slot[flag] === !value) return;
    slot[flag] = value;
    if (slot.active) slot.cooling = FALL_TICKS;
    ledger.changed();
  };
  const root: Omit<VirtualProcessorRoot, keyof ExecutionResource> = {
    id: ledger.nextRootId(),
    borrowed: slot.role === 'loan',
    get fixed() {
      return !!slot.fixed;
    },
    set fixed(value) {
      set('fixed', value);
    },
    activate: () => set('active', true),
    deactivate: () => set('active', false),
  };
  // Spreading would freeze the getters' values.
  const resource = Object.getOwnPropertyDescriptors(createResource(ledger, member, slot));
  return Object.defineProperties(root, resource) as VirtualProcessorRoot;
}
