import type { Happening } from '../mill/custom-scheduler.js';
import type { Mill } from '../mill/mill.js';
import { defaultSettings, GRAIN_SCHEDULERS, POLICY_FIELDS, type PolicyField } from '../mill/settings.js';
import { byId, element, log } from '../ui/dom.js';
import { mountLanes } from './lanes.js';
import { mountStatistics } from './statistics.js';

const MOST_THREADS = 16;

const STORIES: Record<Happening, (scheduler: string, thread: number) => string> = {
  add: (scheduler, thread) => `${scheduler} gets thread ${thread}`,
  remove: (scheduler, thread) => `${scheduler} returns thread ${thread}`,
  busy: (scheduler, thread) => `${scheduler} sees others on thread ${thread}`,
  idle: (scheduler, thread) => `${scheduler} is alone on thread ${thread}`,
};

const FIELDS: Record<PolicyField, { label: string; most: number }> = {
  minConcurrency: { label: 'minimum', most: MOST_THREADS },
  maxConcurrency: { label: 'maximum', most: MOST_THREADS },
  targetOversubscriptionFactor: { label: 'processors per thread', most: 3 },
};

function fill(select: HTMLSelectElement, most: number, value: number): HTMLSelectElement {
  select.append(...Array.from({ length: most }, (_, index) => new Option(String(index + 1))));
  select.value = String(value);
  return select;
}

function mountPolicies(mill: Mill): void {
  const settings = structuredClone(defaultSettings);
  const restart = () => mill.restart(structuredClone(settings));

  const threads = fill(byId('threads'), MOST_THREADS, settings.hardwareThreads);
  byId('reported-threads').textContent = String(navigator.hardwareConcurrency);
  threads.addEventListener('change', () => {
    settings.hardwareThreads = Number(threads.value);
    restart();
  });

  for (const name of GRAIN_SCHEDULERS) {
    const policy = settings.schedulers[name];
    const selects = POLICY_FIELDS.map((field) => {
      const select = fill(element('select', ''), FIELDS[field].most, policy[field]);
      select.setAttribute('aria-label', `${name} ${FIELDS[field].label}`);
      select.addEventListener('change', () => {
        policy[field] = Number(select.value);
        // The bound that was not touched gives way.
        if (policy.minConcurrency > policy.maxConcurrency) {
          policy.minConcurrency = policy.maxConcurrency = policy[field];
        }
        for (const other of selects) other.select.value = String(policy[other.field]);
        restart();
      });
      return { field, select };
    });
    const cells = selects.map(({ select }) => element('td', '', select));
    byId('policies').append(element('tr', name, element('th', 'swatch', name), ...cells));
  }
}

export function mountResources(mill: Mill): void {
  mountLanes(mill);
  mountStatistics(mill);
  mountPolicies(mill);
  mill.dealt.on((happening, scheduler, thread) => {
    log(byId('resource-log'), scheduler, happening, STORIES[happening](scheduler, thread));
  });
  const claim = byId<HTMLInputElement>('claim');
  const readClaim = () => {
    mill.custom.isActive = claim.checked;
  };
  claim.addEventListener('change', readClaim);
  readClaim();
}
