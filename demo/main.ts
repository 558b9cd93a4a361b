import { mountFaults } from './faults/view.js';
import { Mill } from './mill/mill.js';
import { defaultSettings } from './mill/settings.js';
import { mountPlayground } from './playground/view.js';
import { mountResources } from './resources/view.js';
import { mountTimeline } from './timeline/view.js';
import { byId, reducedMotion } from './ui/dom.js';
import { mountTabs } from './ui/tabs.js';
import { mountWorkloads } from './workloads/view.js';

const mill = new Mill();
/** These views have a runtime of their own, and the workloads rest meanwhile. */
const standalone: Record<string, () => void> = { playground: mountPlayground(), faults: mountFaults() };
const pauseButtons = document.querySelectorAll('.pause');
let isPaused = reducedMotion.matches;
let showsMill = false;
let hasStarted = false;

function update(): void {
  const isWatched = showsMill && !document.hidden;
  if (isWatched && !hasStarted) {
    hasStarted = true;
    mill.restart(defaultSettings);
  }
  mill.isRunning = isWatched && !isPaused;
  for (const button of pauseButtons) {
    button.textContent = isPaused ? 'Play' : 'Pause';
    button.classList.toggle('primary', isPaused);
  }
}

function setPaused(value: boolean): void {
  isPaused = value;
  update();
}

mountWorkloads(mill);
mountResources(mill);
mountTimeline(mill, () => setPaused(true));
mountTabs((view) => {
  showsMill = !standalone[view];
  standalone[view]?.();
  update();
});

for (const button of pauseButtons) button.addEventListener('click', () => setPaused(!isPaused));
document.addEventListener('visibilitychange', update);
reducedMotion.addEventListener('change', () => setPaused(isPaused || reducedMotion.matches));
byId('not-isolated').hidden = crossOriginIsolated;
