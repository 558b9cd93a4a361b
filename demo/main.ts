import { mountFaults } from './faults/view.js';
import { Mill } from './mill/mill.js';
import { mountPlayground } from './playground/view.js';
import { mountResources } from './resources/view.js';
import { mountTimeline } from './timeline/view.js';
import { byId, reducedMotion } from './ui/dom.js';
import { clearFailures } from './ui/failure.js';
import { mountTabs } from './ui/tabs.js';
import { mountWorkloads } from './workloads/view.js';

const mill = new Mill();
/** These views have a runtime of their own, and the workloads rest meanwhile. */
const standalone: Record<string, () => void> = { playground: mountPlayground(), faults: mountFaults() };
const pauseButtons = document.querySelectorAll('.pause');
let isPaused = reducedMotion.matches;
let shownView = '';

function update(): void {
  const isWatched = !standalone[shownView] && !document.hidden;
  if (isWatched) mill.start();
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
  shownView = view;
  clearFailures();
  standalone[view]?.();
  update();
});

for (const button of pauseButtons) button.addEventListener('click', () => setPaused(!isPaused));
byId('try-again').addEventListener('click', () => {
  clearFailures();
  byId(`tab-${shownView}`).focus();
  (standalone[shownView] ?? (() => mill.restart()))();
});
document.addEventListener('visibilitychange', update);
reducedMotion.addEventListener('change', () => setPaused(isPaused || reducedMotion.matches));
byId('not-isolated').hidden = crossOriginIsolated;
