import type { Happening } from '../mill/custom-scheduler.js';
import type { Mill } from '../mill/mill.js';
import { byId, log } from '../ui/dom.js';
import { mountLanes } from './lanes.js';
import { mountPolicies } from './policies.js';
import { mountStatistics } from './statistics.js';

const VERBS: Record<Happening, string> = {
  add: 'gets',
  remove: 'returns',
  busy: 'sees others on',
  idle: 'is alone on',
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
  const company = byId('company');
  mill.dealt.on((happening, scheduler, thread) => {
    const story = `${scheduler} ${VERBS[happening]} thread ${thread}`;
    // Who else is at work on a thread changes many times a second, and is no decision.
    if (happening === 'busy' || happening === 'idle') company.textContent = `Now ${story}.`;
    else log(decisions, scheduler, happening, story);
  });
  mill.stopped.on(() => {
    for (const output of [decisions, company]) output.replaceChildren();
  });

  const claim = byId<HTMLInputElement>('claim');
  claim.addEventListener('change', () => {
    mill.isCustomAwake = claim.checked;
  });
  byId('defaults').addEventListener('click', () => {
    for (const input of byId('view-resources').querySelectorAll('input')) restoreInput(input);
    restorePolicies();
  });
}
