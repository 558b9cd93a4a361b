import type { Mill } from '../mill/mill.js';
import { defaultSettings, GRAIN_SCHEDULERS, POLICY_FIELDS, type PolicyField } from '../mill/settings.js';
import { byId, element } from '../ui/dom.js';

const MOST_THREADS = 16;

const FIELDS: Record<PolicyField, { label: string; most: number }> = {
  minConcurrency: { label: 'minimum', most: MOST_THREADS },
  maxConcurrency: { label: 'maximum', most: MOST_THREADS },
  targetOversubscriptionFactor: { label: 'processors per thread', most: 3 },
};

/** Edits a draft, which only Apply hands to the mill. The returned function applies the defaults. */
export function mountPolicies(mill: Mill): () => void {
  let draft = structuredClone(defaultSettings);
  let applied = JSON.stringify(draft);
  const controls = new Map<HTMLSelectElement, () => number>();

  function show(): void {
    for (const [select, read] of controls) select.value = String(read());
    byId('policy-status').textContent = JSON.stringify(draft) === applied ? '' : 'Not applied yet';
  }

  function apply(): void {
    applied = JSON.stringify(draft);
    mill.restart(draft);
    show();
  }

  function bind(select: HTMLSelectElement, most: number, read: () => number, write: (n: number) => void) {
    select.append(...Array.from({ length: most }, (_, index) => new Option(String(index + 1))));
    select.addEventListener('change', () => {
      write(Number(select.value));
      show();
    });
    controls.set(select, read);
  }

  function policyCell(name: (typeof GRAIN_SCHEDULERS)[number], field: PolicyField): HTMLElement {
    const { label, most } = FIELDS[field];
    const select = element('select', '');
    select.setAttribute('aria-label', `${name} ${label}`);
    const write = (value: number) => {
      const policy = draft.schedulers[name];
      policy[field] = value;
      // The bound that was not touched gives way.
      if (policy.minConcurrency > policy.maxConcurrency)
        policy.minConcurrency = policy.maxConcurrency = value;
    };
    bind(select, most, () => draft.schedulers[name][field], write);
    return element('td', '', select);
  }

  const writeThreads = (value: number) => {
    draft.hardwareThreads = value;
  };
  bind(byId('threads'), MOST_THREADS, () => draft.hardwareThreads, writeThreads);
  byId('reported-threads').textContent = String(navigator.hardwareConcurrency);
  for (const name of GRAIN_SCHEDULERS) {
    const cells = POLICY_FIELDS.map((field) => policyCell(name, field));
    byId('policies').append(element('tr', name, element('th', 'swatch', name), ...cells));
  }
  byId('apply').addEventListener('click', apply);
  show();

  return () => {
    draft = structuredClone(defaultSettings);
    apply();
  };
}
