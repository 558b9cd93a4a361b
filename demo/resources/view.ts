import type { Happening } from '../mill/custom-scheduler.js';
import type { Mill } from '../mill/mill.js';
import { byId, log } from '../ui/dom.js';
import { mountLanes } from './lanes.js';
import { mountPolicies } from './policies.js';
import { mountStatistics } from './statistics.js';

const STORIES: Record<Happening, (scheduler: string, thread: number) => string> = {
  add: (scheduler, thread) => `${scheduler} gets thread ${thread}`,
  remove: (scheduler, thread) => `${scheduler} returns thread ${thread}`,
  busy: (scheduler, thread) => `${scheduler} sees others on thread ${thread}`,
  idle: (scheduler, thread) => `${scheduler} is alone on thread ${thread}`,
};

function restoreInput(input: HTMLInputElement): void {
  input.value = input.defaultValue;
  input.checked = input.defaultChecked;
  for (const type of ['input', 'change']) input.dispatchEvent(new Event(type));
}

export function mountResources(mill: Mill): void {
  mountLanes(mill);
  mountStatistics(mill);
  const restorePolicies = mountPolicies(mill);

  const decisions = byId('resource-log');
  mill.dealt.on((happening, scheduler, thread) => {
    log(decisions, scheduler, happening, STORIES[happening](scheduler, thread));
  });
  mill.stopped.on(() => decisions.replaceChildren());

  const claim = byId<HTMLInputElement>('claim');
  claim.addEventListener('change', () => {
    mill.isCustomAwake = claim.checked;
  });
  byId('defaults').addEventListener('click', () => {
    for (const input of byId('view-resources').querySelectorAll('input')) restoreInput(input);
    restorePolicies();
  });
}
