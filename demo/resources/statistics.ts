import type { Snapshot } from 'grainmill';
import { type Mill, SAMPLE_MS } from '../mill/mill.js';
import { colourOf } from '../mill/settings.js';
import { chart, POINT_MS } from '../ui/chart.js';
import { byId, element } from '../ui/dom.js';
import { plural, whole } from '../ui/format.js';

type Counters = Snapshot['schedulers'][number];

const UNKNOWN = '–';

function createCard(host: HTMLElement, name: string) {
  const reading = () => element('li', '');
  const [completed, arrived, queued, processors] = [reading(), reading(), reading(), reading()];
  const plot = element('div', 'chart');
  const legend = element('ul', 'readings', completed, arrived, queued, processors);
  host.append(element('section', `card ${name}`, element('h3', 'swatch', name), legend, plot));
  const lines = [{ colour: colourOf(name) }, { colour: 'muted', dashed: true }, { colour: 'series-4' }];
  const history = chart(plot, lines, true);

  function show(item: HTMLElement, value: number | undefined, label: string): void {
    item.replaceChildren(element('b', '', value === undefined ? UNKNOWN : whole(value)), ` ${label}`);
  }

  function showRates([completedRate, arrivedRate]: number[]): void {
    show(completed, completedRate, 'completed/s');
    show(arrived, arrivedRate, 'arrived/s');
  }

  function showLevels(now?: Counters): void {
    show(queued, now?.enqueued, 'queued');
    show(processors, now?.processors.length, plural(now?.processors.length ?? 0, 'processor'));
  }

  showRates([]);
  return {
    showRates,
    showLevels,
    measure(now: Counters, before: Counters, seconds: number): void {
      const rates = [now.completed - before.completed, now.arrived - before.arrived].map((n) => n / seconds);
      showRates(rates);
      history.append([...rates, now.enqueued]);
    },
    clear(): void {
      showRates([]);
      showLevels();
      history.clear();
    },
  };
}

/** A chart for each scheduler that the runtime reports. Rates are measured only while the workloads run. */
export function mountStatistics(mill: Mill): void {
  const cards = new Map<string, ReturnType<typeof createCard>>();
  let last: { snapshot: Snapshot; at: number } | undefined;
  mill.toggled.on(() => {
    last = undefined;
    for (const card of cards.values()) card.showRates([]);
  });
  mill.stopped.on(() => {
    last = undefined;
    for (const card of cards.values()) card.clear();
  });
  mill.sampled.on((snapshot) => {
    const at = performance.now();
    if (last && at - last.at < POINT_MS - SAMPLE_MS / 2) return;
    for (const [index, counters] of snapshot.schedulers.entries()) {
      const card = cards.get(counters.name) ?? createCard(byId('statistics'), counters.name);
      cards.set(counters.name, card);
      card.showLevels(counters);
      const before = last?.snapshot.schedulers[index];
      if (last && before) card.measure(counters, before, (at - last.at) / 1000);
    }
    if (mill.isRunning) last = { snapshot, at };
  });
}
