import type { Snapshot } from 'grainmill';
import { type Mill, SAMPLE_MS } from '../mill/mill.js';
import { colourOf } from '../mill/settings.js';
import { chart, POINT_MS } from '../ui/chart.js';
import { byId, element } from '../ui/dom.js';
import { whole } from '../ui/format.js';

type Counters = Snapshot['schedulers'][number];

function createCard(host: HTMLElement, name: string) {
  const plot = element('div', 'chart');
  const readings = ['completed/s', 'arrived/s', 'queued', 'processors'].map((label) => {
    const value = element('b', '', '0');
    return { value, item: element('li', '', value, ` ${label}`) };
  });
  const legend = element('ul', 'readings', ...readings.map(({ item }) => item));
  host.append(element('section', `card ${name}`, element('h3', 'swatch', name), legend, plot));
  const colour = colourOf(name);
  const append = chart(plot, [{ colour }, { colour: 'muted', dashed: true }, { colour: 'series-4' }], true);

  return (now: Counters, before: Counters, seconds: number) => {
    const rate = (field: 'completed' | 'arrived') => (now[field] - before[field]) / seconds;
    const values = [rate('completed'), rate('arrived'), now.enqueued, now.processors.length];
    append(values);
    for (const [index, { value }] of readings.entries()) value.textContent = whole(values[index] ?? 0);
  };
}

/** A chart for each scheduler that the runtime reports. */
export function mountStatistics(mill: Mill): void {
  const cards = new Map<string, ReturnType<typeof createCard>>();
  let last: { snapshot: Snapshot; at: number } | undefined;
  const forget = () => {
    last = undefined;
  };
  mill.started.on(forget);
  mill.toggled.on(forget);
  mill.sampled.on((snapshot) => {
    const at = performance.now();
    if (last && at - last.at < POINT_MS - SAMPLE_MS / 2) return;
    for (const [index, counters] of snapshot.schedulers.entries()) {
      const update = cards.get(counters.name) ?? createCard(byId('statistics'), counters.name);
      cards.set(counters.name, update);
      const before = last?.snapshot.schedulers[index];
      if (last && before) update(counters, before, (at - last.at) / 1000);
    }
    last = { snapshot, at };
  });
}
